#include "geometry/builder/softmax.hpp"

#include <limits>

#include "geometry/builder/ops.hpp"

namespace regio {
namespace {

/// How a row's maximum and its sum of exponentials are found. Safety so costs a step for each row, not each element.
struct PlainRows {
  static Value top(Value x, int64_t axis) { return reduce(Combine::Max, x, {axis}, true); }
  static Value total(Value e, int64_t axis) { return sum(e, {axis}, true); }
};

struct SafeRows {
  static Value top(Value x, int64_t axis) {
    const bool is_wide = x.dtype() == DType::Float64;
    return maximum(PlainRows::top(x, axis),
                   is_wide ? std::numeric_limits<double>::lowest() : std::numeric_limits<float>::lowest());
  }
  /// Any other row sums to 1 at least, to which this adds nothing.
  static Value total(Value e, int64_t axis) { return PlainRows::total(e, axis) + 1e-30; }
};

template <class Rows>
Value softmax_by(Value x, int64_t axis) {
  const Value e = exp(x - Rows::top(x, axis));
  const Value y = e * (1 / Rows::total(e, axis));
  return with_gradient(y, {x}, [=](Value dy) { return Values{y * (dy - sum(dy * y, {axis}, true))}; });
}

template <class Rows>
Value log_softmax_by(Value x, int64_t axis) {
  const Value shifted = x - Rows::top(x, axis);
  const Value y = shifted - log(Rows::total(exp(shifted), axis));
  return with_gradient(y, {x}, [=](Value dy) { return Values{dy - exp(y) * sum(dy, {axis}, true)}; });
}

}  // namespace

Value softmax(Value x, int64_t axis) { return softmax_by<PlainRows>(x, axis); }
Value log_softmax(Value x, int64_t axis) { return log_softmax_by<PlainRows>(x, axis); }
Value safe_softmax(Value x, int64_t axis) { return softmax_by<SafeRows>(x, axis); }
Value safe_log_softmax(Value x, int64_t axis) { return log_softmax_by<SafeRows>(x, axis); }

}  // namespace regio
