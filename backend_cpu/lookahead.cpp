#include "backend_cpu/lookahead.hpp"

namespace regio::cpu {

Lookahead lookahead_of(const Context& context, const Strided& operand, const Span& span) {
  constexpr int64_t kMostBytes = 400 << 10;
  int64_t first = offset_of(operand, span.begin);
  LoopSet left = 0;
  for (int loop = 0; loop < span.loops; ++loop) {
    left |= operand.strides[loop] != 0 && span.length(loop) > 1 ? loop_bit(loop) : 0;
    first += std::min<int64_t>(operand.strides[loop], 0) * (span.length(loop) - 1);
  }
  int64_t length = 1;
  int64_t stride = 0;
  int64_t rows = 1;
  while (left != 0) {
    int nearest = -1;
    for (int loop = 0; loop < span.loops; ++loop) {
      const bool nearer = nearest < 0 || std::abs(operand.strides[loop]) < std::abs(operand.strides[nearest]);
      if ((left & loop_bit(loop)) != 0 && nearer) nearest = loop;
    }
    left &= ~loop_bit(nearest);
    const int64_t step = std::abs(operand.strides[nearest]);
    if (rows == 1 && step <= length + 8) {
      length += step * (span.length(nearest) - 1);
    } else if (rows == 1 || (step % stride == 0 && step <= stride * rows)) {
      stride = rows == 1 ? step : stride;
      rows += step / stride * (span.length(nearest) - 1);
    }
  }
  const Lookahead lookahead =
      lookahead_of(context.floats(operand.buffer) + std::max<int64_t>(first, 0), length, stride, rows);
  return lookahead.left * Lookahead::kBytes <= kMostBytes ? lookahead : Lookahead{};
}

}  // namespace regio::cpu
