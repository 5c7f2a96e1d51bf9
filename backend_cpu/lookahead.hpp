// Memory that a runner will need soon, for a kernel to fetch while it computes.
#pragma once

#include <utility>

#include "backend_cpu/runner.hpp"

namespace regio::cpu {

/// `rows` stretches of `length` floats, `stride` apart.
inline Lookahead lookahead_of(const float* first, int64_t length, int64_t stride, int64_t rows) {
  constexpr int64_t kFloats = Lookahead::kBytes / sizeof(float);
  if (stride >= 0 && stride <= length + kFloats) length += stride * (std::exchange(rows, 1) - 1);
  const int64_t per_row = (length + kFloats - 1) / kFloats;
  return {reinterpret_cast<uintptr_t>(first), rows * per_row, per_row, per_row,
          (stride - per_row * kFloats) * int64_t{sizeof(float)}};
}

/// What `operand` touches over `span`, as far as two strides can say it. Nothing if that would flood the cache.
Lookahead lookahead_of(const Context& context, const Strided& operand, const Span& span);

}  // namespace regio::cpu
