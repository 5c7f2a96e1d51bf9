// Pools of any rank.
#include "geometry/rules/common.hpp"
#include "geometry/rules/window.hpp"

namespace regio::rules {
namespace {

/// A node's window over every image and channel of `x`.
struct Pool {
  Pool(const Rule& r, Value x)
      : window(Window::over(r, spatial_shape(x), r.ints_attr("kernel_shape"))),
        planes(indices({x.extent(0), x.extent(1)})) {}

  Indices out() const { return join(planes, window.stops()); }
  Element tap(Value x) const { return x.padded(join(planes, window.position())); }
  Value sum(Value x) const { return reduce(Combine::Sum, out(), window.taps(), tap(x)); }

  Window window;
  Indices planes;
};

/// Turns the number of each winning tap into a position in the flattened input.
Value winner_positions(const Window& window, Value winner, bool column_major) {
  const Shape shape = winner.shape();
  const Shape image = window.image();
  const auto at = [&](int64_t axis) { return coordinate(winner.builder(), shape, axis); };
  const auto real = [](int64_t number) { return static_cast<double>(number); };
  Value position = (at(0) * real(shape[1]) + at(1)) * real(element_count(image));
  Value taps = cast(winner, DType::Int64);
  for (int64_t k = std::ssize(image) - 1; k >= 0; --k) {
    const Window::Axis& axis = window.axes()[k];
    const Value tap = apply(Op::Rem, {taps, real(axis.kernel)});
    const int64_t step = element_count(column_major ? part(image, 0, k) : part(image, k + 1, std::ssize(image)));
    position =
        position + (at(k + 2) * real(axis.stride) + tap * real(axis.dilation) - real(axis.pad_before)) * real(step);
    taps = taps / real(axis.kernel);
  }
  return position;
}

Outputs max_pool_rule(Rule& r) {
  const Value x = r.input(0, 3);
  const Pool pool(r, x);
  const Extreme top = extreme(Combine::Max, pool.out(), pool.window.taps(), pool.tap(x));
  if (!r.has_output(1)) return top.value;
  return {top.value, winner_positions(pool.window, top.winner, r.bool_attr("storage_order"))};
}

double norm_order(const Rule& r) {
  const int64_t p = r.int_attr("p", 2);
  if (p < 1) fail("p = {} must be positive", p);
  return static_cast<double>(p);
}

Outputs lp_pool_rule(Rule& r) {
  const Value x = r.float_input(0, 3);
  const double p = norm_order(r);
  return norm_root(Pool(r, x).sum(power(abs(x), p)), p);
}

Outputs global_lp_pool_rule(Rule& r) {
  const Value x = r.float_input(0, 3);
  const double p = norm_order(r);
  return norm_root(sum(power(abs(x), p), axis_range(2, x.rank()), true), p);
}

Outputs global_average_pool_rule(Rule& r) {
  const Value x = r.float_input(0, 3);
  return mean(x, axis_range(2, x.rank()), true);
}

Outputs global_max_pool_rule(Rule& r) {
  const Value x = r.input(0, 3);
  const Indices i = indices(x.shape());
  const Indices out = join(part(i, 0, 2), indices(Shape(x.rank() - 2, 1)));
  return extreme(Combine::Max, out, part(i, 2, x.rank()), x(i)).value;
}

Outputs max_unpool_rule(Rule& r) {
  const Value x = r.input(0, 3);
  r.integer_input(1);
  const Value positions = r.shaped_input(1, x.shape());
  Shape shape = Window::transposed(r, spatial_shape(x), r.ints_attr("kernel_shape")).image();
  shape.insert(shape.begin(), {x.extent(0), x.extent(1)});
  if (r.has_input(2)) shape = r.integers(2);  // MaxPool's input, in which it counted the positions
  require_count("output_shape", shape.size(), x.rank());
  const Indices i = indices(x.shape());
  return reshape(assemble({element_count(shape)}, {Piece{x(i), {Index(0)}}.indexed(0, positions(i))}), shape);
}

}  // namespace

Outputs average_pool_rule(Rule& r) {
  const Value x = r.float_input(0, 3);
  const Pool pool(r, x);
  const Value total = pool.sum(x);
  if (total.size() == 0) return total;
  // ceil_mode can push a tap beyond the declared padding; such a tap never counts.
  return total / pool.window.tap_counts(r.builder(), r.bool_attr("count_include_pad"), x.dtype());
}

RuleRows pool_rules() {
  using enum Gradient;
  static constexpr RuleInfo kRows[] = {
      {"AveragePool", 1, 1, Yes, average_pool_rule,
       "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"},
      {"GlobalAveragePool", 1, 1, Yes, global_average_pool_rule},
      {"GlobalLpPool", 1, 1, Yes, global_lp_pool_rule, "p"},
      {"GlobalMaxPool", 1, 1, Copy, global_max_pool_rule, "", "The first maximum takes the gradient."},
      {"LpPool", 1, 1, Yes, lp_pool_rule, "auto_pad ceil_mode dilations kernel_shape p pads strides"},
      {"MaxPool", 1, 1, Copy, max_pool_rule, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides",
       "The first maximum of a window takes the gradient."},
      {"MaxUnpool", 9, 3, Yes, max_unpool_rule, "kernel_shape pads strides",
       "Positions count within `output_shape`, as in ONNX Runtime and PyTorch."},
  };
  return built_rows<kRows>();
}

}  // namespace regio::rules
