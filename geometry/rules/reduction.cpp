// Reductions over axes, and running ones along an axis.
#include "geometry/rules/common.hpp"

namespace regio::rules {
namespace {

/// A node's axes and keepdims.
struct Reduction {
  explicit Reduction(const Rule& r) : keep_axes(r.bool_attr("keepdims", true)) {
    const int64_t rank = r.input(0).rank();
    axes = distinct_axes(r.integers(1, "axes").value_or(Integers{}), rank);
    if (axes.empty() && !r.bool_attr("noop_with_empty_axes")) axes = axis_range(0, rank);
  }

  Value operator()(Combine combine, Value x) const { return axes.empty() ? x : reduce(combine, x, axes, keep_axes); }
  Value sum(Value x) const { return (*this)(Combine::Sum, x); }

  Axes axes;
  bool keep_axes;
};

template <Combine kCombine>
Outputs reduce_rule(Rule& r) {
  const Value x = r.input(0);
  if (x.dtype() != DType::Bool) return Reduction(r)(kCombine, x);
  return cast(minimum(Reduction(r)(kCombine, cast(x, DType::UInt8)), 1), DType::Bool);
}

Outputs reduce_mean_rule(Rule& r) {
  const Value x = r.input(0);
  const Reduction over(r);
  if (over.axes.empty()) return x;
  if (is_float(x.dtype())) return mean(x, over.axes, over.keep_axes);
  double count = 1;
  for (const int64_t axis : over.axes) count *= static_cast<double>(x.extent(axis));
  const DType wide = x.dtype() == DType::UInt64 ? DType::UInt64 : DType::Int64;
  return cast(over.sum(cast(x, wide)) / count, x.dtype());
}

Outputs reduce_l1_rule(Rule& r) { return Reduction(r).sum(abs(r.input(0))); }
Outputs reduce_sum_square_rule(Rule& r) { return Reduction(r).sum(r.input(0) * r.input(0)); }

/// Integers take roots and logarithms in float64.
template <Value (*kFunction)(const Reduction&, Value)>
Outputs real_reduce_rule(Rule& r) {
  const Value x = r.input(0);
  return cast(kFunction(Reduction(r), is_float(x.dtype()) ? x : cast(x, DType::Float64)), x.dtype());
}

Value l2_norm(const Reduction& over, Value x) { return norm_root(over.sum(x * x), 2); }
Value log_sum(const Reduction& over, Value x) { return log(over.sum(x)); }

Value log_sum_exp(const Reduction& over, Value x) {
  if (over.axes.empty()) return x;
  const Value top = stop_gradient(reduce(Combine::Max, x, over.axes, true));
  const Value shift = select(less(abs(top), kInfinity), top, 0);
  const Value logarithm = log(over.sum(exp(x - shift)));
  return logarithm + reshape(shift, logarithm.shape());
}

template <Combine kCombine>
Outputs arg_extreme_rule(Rule& r) {
  const Value x = r.input(0, 1);
  const int64_t axis = normalized_axis(r.int_attr("axis", 0), x.rank());
  if (x.extent(axis) == 0) fail("axis {} of shape {} is empty", axis, to_string(x.shape()));
  const bool last = r.bool_attr("select_last_index");
  const Indices i = indices(x.shape());
  Indices out = with_entry(i, axis, index(1));
  if (!r.bool_attr("keepdims", true)) out.erase(out.begin() + axis);
  const Value winner = cast(extreme(kCombine, out, {i[axis]}, (last ? flip(x, axis) : x)(i)).winner, DType::Int64);
  return last ? static_cast<double>(x.extent(axis) - 1) - winner : winner;
}

/// Each pass is a window that adds eight of the sums so far, which vector kernels take for floats.
Value running_sum(Value y, int64_t axis, bool reverse) {
  constexpr int64_t kTaps = 8;
  for (int64_t distance = 1; distance < y.extent(axis); distance *= kTaps) {
    const Indices i = indices(y.shape());
    const Index tap = index(std::min(kTaps, ceil_div(y.extent(axis), distance)));
    y = reduce(Combine::Sum, i, {tap}, y.padded(with_entry(i, axis, i[axis] + tap * (reverse ? distance : -distance))));
  }
  return y;
}

/// Each round multiplies the reach of every entry, so the rounds grow with the logarithm of the axis.
template <Op kOp>
Outputs cumulative_rule(Rule& r) {
  Value y = r.input(0, 1);
  const int64_t axis = normalized_axis(r.integer(1), y.rank());
  const int64_t extent = y.extent(axis);
  const bool reverse = r.bool_attr("reverse");
  const auto shifted = [&](int64_t distance) {
    const Value fill = full(r.builder(), with_entry(y.shape(), axis, distance), kOp == Op::Mul ? 1 : 0, y.dtype());
    const Value kept = slice(y, axis, reverse ? distance : 0, extent - distance);
    return concat(reverse ? Values{kept, fill} : Values{fill, kept}, axis);
  };
  if (r.bool_attr("exclusive") && extent > 0) y = shifted(1);
  if (kOp == Op::Add && y.dtype() == DType::Float32) {
    return with_gradient(running_sum(y, axis, reverse), {y},
                         [=](Value dy) { return Values{running_sum(dy, axis, !reverse)}; });
  }
  for (int64_t distance = 1; distance < extent; distance *= 2) y = apply(kOp, {y, shifted(distance)});
  return y;
}

}  // namespace

RuleRows reduction_rules() {
  using enum Gradient;
  static constexpr const char* kReducedAxes = "axes keepdims noop_with_empty_axes";
  static constexpr RuleInfo kRows[] = {
      {"ArgMax", 1, 1, Discrete, arg_extreme_rule<Combine::Max>, "axis keepdims select_last_index"},
      {"ArgMin", 1, 1, Discrete, arg_extreme_rule<Combine::Min>, "axis keepdims select_last_index"},
      {"CumProd", 26, 2, Yes, cumulative_rule<Op::Mul>, "exclusive reverse"},
      {"CumSum", 11, 2, Yes, cumulative_rule<Op::Add>, "exclusive reverse"},
      {"ReduceL1", 1, 2, Yes, reduce_l1_rule, kReducedAxes},
      {"ReduceL2", 1, 2, Yes, real_reduce_rule<l2_norm>, kReducedAxes, "The gradient of a norm of 0 is 0."},
      {"ReduceLogSum", 1, 2, Yes, real_reduce_rule<log_sum>, kReducedAxes},
      {"ReduceLogSumExp", 1, 2, Yes, real_reduce_rule<log_sum_exp>, kReducedAxes},
      {"ReduceMax", 1, 2, Yes, reduce_rule<Combine::Max>, kReducedAxes, "Ties share the gradient evenly."},
      {"ReduceMean", 1, 2, Yes, reduce_mean_rule, kReducedAxes},
      {"ReduceMin", 1, 2, Yes, reduce_rule<Combine::Min>, kReducedAxes, "Ties share the gradient evenly."},
      {"ReduceProd", 1, 2, Yes, reduce_rule<Combine::Product>, kReducedAxes},
      {"ReduceSum", 1, 2, Yes, reduce_rule<Combine::Sum>, kReducedAxes},
      {"ReduceSumSquare", 1, 2, Yes, reduce_sum_square_rule, kReducedAxes},
  };
  return built_rows<kRows>();
}

}  // namespace regio::rules
