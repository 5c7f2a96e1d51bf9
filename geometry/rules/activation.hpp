// Activations with parameters, which recurrent layers and fused operators name too.
#pragma once

#include "geometry/rules/common.hpp"

namespace regio::rules {

inline Value leaky_relu(Value x, const Operand& slope) { return select(less(0, x), x, x * slope); }
inline Value thresholded_relu(Value x, double alpha) { return select(less(alpha, x), x, 0); }
inline Value hard_sigmoid(Value x, double alpha, double beta) { return clamp(x * alpha + beta, 0, 1); }
inline Value softsign(Value x) { return x / (1 + abs(x)); }

inline Value elu(Value x, double alpha) {
  const Value positive = less(0, x);
  // The inner select keeps an overflow of the unused branch out of the gradient.
  return select(positive, x, alpha * apply(Op::Expm1, {select(positive, 0, x)}));
}

inline Value hard_swish(Value x) { return apply(Op::HardSwish, {x}); }
/// GELU's approximation by tanh.
Value fast_gelu(Value x);
/// Unless the model runs as exported, regio may have padded its inputs, and a mask may hide a whole row of padding.
/// That row then gives zeros, since its NaN would spread to the other rows and to every gradient.
Value softmax_in_mode(const Rule& r, Value x, int64_t axis);

/// An activation that an attribute names, with the defaults of its parameters.
struct NamedActivation {
  std::string_view name;
  int parameters;  ///< How many of alpha and beta it has.
  double alpha;
  double beta;
  Value (*function)(Value x, double alpha, double beta);
};
NamedActivation named_activation(std::string_view name);

}  // namespace regio::rules
