// The primitives, point by point and in float64. It shares no code with the passes or the kernels.
#pragma once

#include "core/program.hpp"

namespace regio::test {

using Numbers = std::vector<double>;

struct Interpretation {
  std::vector<Numbers> outputs;
  /// The smallest non-zero gap that decided a comparison. Rounding may decide a tiny one differently.
  double closest_call = 1;
};

Interpretation interpret(const Program& program, const std::vector<Numbers>& inputs);

}  // namespace regio::test
