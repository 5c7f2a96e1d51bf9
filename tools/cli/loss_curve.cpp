#include "loss_curve.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace regio::cli {
namespace {

constexpr double kLeft = 64;
constexpr double kRight = 696;
constexpr double kTop = 36;
constexpr double kBottom = 356;
constexpr size_t kMostPoints = 300;

/// Runs from one round number to another.
struct Axis {
  Axis(double least, double most, double least_tick) {
    const double rough = std::max((most - least) / 5, least_tick);
    const double power = std::pow(10, std::floor(std::log10(rough)));
    tick = power * (rough > 5 * power ? 10 : rough > 2 * power ? 5 : rough > power ? 2 : 1);
    low = std::floor(least / tick) * tick;
    ticks = std::max(1, static_cast<int>(std::ceil((most - low) / tick)));
  }
  double share(double value) const { return (value - low) / (tick * ticks); }

  double tick;
  double low;
  int ticks;
};

std::vector<LossPoint> drawable(std::vector<LossPoint> points) {
  std::erase_if(points, [](const LossPoint& point) { return !std::isfinite(point.loss); });
  const size_t group = points.size() / kMostPoints + 1;
  std::vector<LossPoint> means;
  for (size_t first = 0; first < points.size(); first += group) {
    const size_t end = std::min(first + group, points.size());
    LossPoint& mean = means.emplace_back(LossPoint{points[(first + end) / 2].step, 0});
    for (size_t k = first; k < end; ++k) mean.loss += points[k].loss / static_cast<double>(end - first);
  }
  return means;
}

std::string label(double x, double y, const char* anchor, const std::string& words, const char* colour = "#444") {
  return fmt::format("<text x=\"{:.1f}\" y=\"{:.1f}\" text-anchor=\"{}\" fill=\"{}\">{}</text>\n", x, y, anchor, colour,
                     words);
}

}  // namespace

std::string to_svg(const LossCurve& curve) {
  const struct {
    const char* name;
    const char* colour;
    std::vector<LossPoint> points;
  } series[] = {{"training", "#1f6fb2", drawable(curve.training)},
                {"validation", "#c8501e", drawable(curve.validation)}};
  double last_step = 1;
  double least = 0;
  double most = 0;
  for (const auto& line : series) {
    for (const LossPoint& point : line.points) {
      last_step = std::max(last_step, static_cast<double>(point.step));
      least = std::min(least, point.loss);
      most = std::max(most, point.loss);
    }
  }
  const Axis steps(0, last_step, 1);
  const Axis losses(least, most, 1e-12);
  const auto x_of = [&](double step) { return kLeft + steps.share(step) * (kRight - kLeft); };
  const auto y_of = [&](double loss) { return kBottom - losses.share(loss) * (kBottom - kTop); };

  std::string svg =
      "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 720 400\" font-family=\"sans-serif\" font-size=\"13\">\n"
      "<title>Loss by step</title>\n<rect width=\"720\" height=\"400\" fill=\"white\"/>\n";
  for (int k = 0; k <= losses.ticks; ++k) {
    const double loss = losses.low + k * losses.tick;
    svg += fmt::format("<path d=\"M{} {:.1f}H{}\" stroke=\"#ddd\"/>\n", kLeft, y_of(loss), kRight);
    svg += label(kLeft - 8, y_of(loss) + 4, "end", fmt::format("{:.4g}", loss));
  }
  for (int k = 0; k <= steps.ticks; ++k) {
    svg += label(x_of(k * steps.tick), kBottom + 18, "middle", fmt::format("{:.0f}", k * steps.tick));
  }
  svg += label(kLeft - 8, 20, "end", "loss") + label((kLeft + kRight) / 2, 393, "middle", "step");
  double legend_x = kRight - 160;
  for (const auto& line : series) {
    if (line.points.empty()) continue;
    std::string corners;
    for (const LossPoint& point : line.points) {
      const double x = x_of(static_cast<double>(point.step));
      corners += fmt::format("{:.1f},{:.1f} ", x, y_of(point.loss));
      if (line.points.size() > 40) continue;
      svg +=
          fmt::format("<circle cx=\"{:.1f}\" cy=\"{:.1f}\" r=\"3\" fill=\"{}\"/>\n", x, y_of(point.loss), line.colour);
    }
    svg += fmt::format("<polyline points=\"{}\" fill=\"none\" stroke=\"{}\" stroke-width=\"1.5\"/>\n", corners,
                       line.colour);
    svg += label(legend_x, 20, "start", line.name, line.colour);
    legend_x += 80;
  }
  return svg + "</svg>\n";
}

}  // namespace regio::cli
