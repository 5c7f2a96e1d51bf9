#include "geometry/builder/softmax.hpp"

#include <limits>

#include "geometry/builder/ops.hpp"

namespace regio {
namespace {

/// What becomes of a row's maximum and of its sum of exponentials. Safety so costs a step for each row, not each
/// element.
struct PlainRows {
  static Value top(Value maximum) { return maximum; }
  static Value total(Value sum) { return sum; }
};

struct SafeRows {
  static Value top(Value largest) {
    const bool is_wide = largest.dtype() == DType::Float64;
    return maximum(largest, is_wide ? std::numeric_limits<double>::lowest() : std::numeric_limits<float>::lowest());
  }
  /// Any other row sums to 1 at least, to which this adds nothing.
  static Value total(Value sum) { return sum + 1e-30; }
};

template <class Rows>
Value softmax_by(Value x, int64_t axis, const LiveRange& live = {}) {
  const Value e = exp(x - Rows::top(with_live_range(reduce(Combine::Max, x, {axis}, true), live)));
  const Value plain = e * (1 / Rows::total(with_live_range(sum(e, {axis}, true), live)));
  const Value y =
      with_gradient(plain, {x}, [=](Value dy) { return Values{plain * (dy - sum(dy * plain, {axis}, true))}; });
  if (kBuildsAttention && y.size() != 0 && normalized_axis(axis, x.rank()) == x.rank() - 1) {
    GradientOverride known = *x.builder().gradient_override(y.id());
    known.softmax = [](Value other, const LiveRange& range) { return softmax_by<Rows>(other, -1, range); };
    x.builder().override_gradient(y, std::move(known));
  }
  return y;
}

template <class Rows>
Value log_softmax_by(Value x, int64_t axis) {
  const Value shifted = x - Rows::top(reduce(Combine::Max, x, {axis}, true));
  const Value y = shifted - log(Rows::total(sum(exp(shifted), {axis}, true)));
  return with_gradient(y, {x}, [=](Value dy) { return Values{dy - exp(y) * sum(dy, {axis}, true)}; });
}

}  // namespace

Value softmax(Value x, int64_t axis) { return softmax_by<PlainRows>(x, axis); }
Value log_softmax(Value x, int64_t axis) { return log_softmax_by<PlainRows>(x, axis); }
Value safe_softmax(Value x, int64_t axis) { return softmax_by<SafeRows>(x, axis); }
Value safe_log_softmax(Value x, int64_t axis) { return log_softmax_by<SafeRows>(x, axis); }

}  // namespace regio
