#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace regio::cli {

struct LossPoint {
  int64_t step = 0;
  double loss = 0;
};

struct LossCurve {
  std::vector<LossPoint> training;
  std::vector<LossPoint> validation;
};

/// An SVG chart. Losses that are not finite are left out, and long runs are averaged down to the chart's width.
std::string to_svg(const LossCurve& curve);

}  // namespace regio::cli
