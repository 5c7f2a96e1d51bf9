// L-BFGS (Nocedal and Wright, Numerical Optimization, section 7.2), with backtracking.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace regio {

using Point = std::vector<float>;
/// Gives the value at `x`, and writes the gradient there.
using Differentiable = std::function<double(const Point& x, Point& gradient)>;

/// How many points `minimise` holds at once, with `x`.
constexpr int64_t kLbfgsPoints = 13;

double dot(const Point& a, const Point& b);
void add_scaled(Point& target, double factor, std::span<const float> source);

/// Moves `x` downhill until the value settles. It never goes where the value is higher or not finite.
/// `least_curvature` may be 0; otherwise it bounds the first step.
void minimise(const Differentiable& function, Point& x, int most_iterations, double least_curvature);

}  // namespace regio
