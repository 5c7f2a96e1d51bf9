// Activations with parameters, which recurrent layers name too.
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

}  // namespace regio::rules
