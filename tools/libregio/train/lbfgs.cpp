#include "tools/libregio/train/lbfgs.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace regio {
namespace {

constexpr size_t kHistory = (kLbfgsPoints - 5) / 2;
/// Armijo's condition: a step must gain this share of what its slope promises.
constexpr double kSufficientGain = 1e-4;
constexpr int kMostBacktracks = 12;
/// A hundred times the rounding error of a float32 sum.
constexpr double kSettledGain = 1e-5;

struct Correction {
  Point step;
  Point change;      ///< Of the gradient.
  double curvature;  ///< Their product.
};

/// The gradient times the estimate of the inverse Hessian, which is `scale` before any correction.
Point newton_step(Point gradient, const std::vector<Correction>& history, double scale) {
  std::vector<double> shares(history.size());
  for (size_t k = history.size(); k-- > 0;) {
    shares[k] = dot(history[k].step, gradient) / history[k].curvature;
    add_scaled(gradient, -shares[k], history[k].change);
  }
  for (float& value : gradient) value *= static_cast<float>(scale);
  for (size_t k = 0; k < history.size(); ++k)
    add_scaled(gradient, shares[k] - dot(history[k].change, gradient) / history[k].curvature, history[k].step);
  return gradient;
}

}  // namespace

double dot(const Point& a, const Point& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0, std::plus(), std::multiplies<double>());
}

void add_scaled(Point& target, double factor, std::span<const float> source) {
  const auto scale = static_cast<float>(factor);
  for (size_t k = 0; k < target.size(); ++k) target[k] += scale * source[k];
}

void minimise(const Differentiable& function, Point& x, int most_iterations, double least_curvature) {
  Point gradient(x.size());
  double value = function(x, gradient);
  double scale = std::abs(value) / dot(gradient, gradient);  // to where the tangent reaches zero
  if (least_curvature > 0) scale = std::min(scale, 1 / least_curvature);
  std::vector<Correction> history;
  for (int iteration = 0; iteration < most_iterations && std::isfinite(scale); ++iteration) {
    const Point uphill = newton_step(gradient, history, scale);
    const double slope = dot(uphill, gradient);
    Point next;
    Point next_gradient(x.size());
    double gain = 0;
    double length = 1;
    for (int backtracks = 0;; ++backtracks, length /= 4) {
      if (!(slope > 0) || backtracks > kMostBacktracks) return;
      next = x;
      add_scaled(next, -length, uphill);
      gain = value - function(next, next_gradient);
      if (std::isfinite(gain) && gain >= kSufficientGain * length * slope) break;
    }
    value -= gain;
    std::swap(x, next);
    std::swap(gradient, next_gradient);
    if (gain <= kSettledGain * std::abs(value) && !history.empty()) return;

    // Both point backwards, which leaves the estimate the same.
    add_scaled(next, -1, x);
    add_scaled(next_gradient, -1, gradient);
    const double curvature = dot(next, next_gradient);
    if (!(curvature > 0)) continue;
    scale = curvature / dot(next_gradient, next_gradient);
    if (history.size() == kHistory) history.erase(history.begin());
    history.push_back({std::move(next), std::move(next_gradient), curvature});
  }
}

}  // namespace regio
