#include "backend_cpu/product/nibble_format.hpp"

#include <bit>

namespace regio::cpu {

NibbleFormat::NibbleFormat(const NibbleProduct& product, const Setting& setting)
    : product_(product),
      kernels_(setting.kernels),
      nibbles_(*kernels_.nibbles),
      epilogue_(product.step, setting, std::nullopt),
      loops_(product.step, product.rows, product.columns),
      column_stride_(product.step.target.strides[loops_.column_loop()]),
      decoder_(product.encoding, kernels_) {
  const ReduceStep& step = product.step;
  const int groups = step.target_loops;
  loops_.whole.loops = groups + 2;
  loops_.whole.end[groups] = ceil_div(product.taps, kGroupTaps);
  loops_.whole.end[groups + 1] = kGroupTaps;
  loops_.taps = loop_range(groups, groups + 2);

  const int64_t rhs_stride = product.rhs.strides[loops_.column_loop()];
  for (int64_t length = 1; run_loops_ != product.columns;) {
    const int loop = last_loop_of(product.columns & ~run_loops_);
    if (product.rhs.strides[loop] != length * rhs_stride || step.target.strides[loop] != length * column_stride_) break;
    run_loops_ |= loop_bit(loop);
    length *= step.sizes[loop];
  }
  if (product.encoding.zero_points.size() == 1) decoder_.widen(product.encoding.zero_points, 0, 1, &common_zero_point_);
}

const float* NibbleFormat::row_at(const Context& context, const Point& point, int64_t first, int64_t groups,
                                  float* spare) const {
  const Strided& lhs = product_.lhs;
  const Shape& sizes = product_.step.sizes;
  const float* row = context.floats(lhs.buffer) + offset_at(lhs, point);
  const int64_t run = sizes[product_.tap_loops[0]];
  const int64_t stride = lhs.strides[product_.tap_loops[0]];
  const int64_t begin = first * kGroupTaps;
  const int64_t end = begin + groups * kGroupTaps;
  if (stride == 1 && end <= run) return row + begin;

  float* out = spare;
  for (int64_t tap = begin; tap < std::min(end, product_.taps);) {
    const float* from = row;
    for (int64_t i = 0, rest = tap; i < product_.tap_loop_count; ++i) {
      const int loop = product_.tap_loops[i];
      from += rest % sizes[loop] * lhs.strides[loop];
      rest /= sizes[loop];
    }
    const int64_t length = std::min(run - tap % run, end - tap);
    if (stride == 1) std::copy_n(from, length, out);
    for (int64_t i = 0; stride != 1 && i < length; ++i) out[i] = from[i * stride];
    out += length;
    tap += length;
  }
  std::fill(out, spare + (end - begin), 0.0F);
  return spare;
}

const float* NibbleFormat::floats_of(const Tensor& parameters, int64_t first, int64_t count,
                                     ScratchCursor& scratch) const {
  if (parameters.dtype() == DType::Float32) return reinterpret_cast<const float*>(parameters.data()) + first;
  float* widened = scratch.take(count);
  decoder_.widen(parameters, first, count, widened);
  return widened;
}

NibbleColumns NibbleFormat::weight_rows(int64_t first, int64_t count, ScratchCursor& scratch) const {
  const Encoding& encoding = product_.encoding;
  const int64_t blocks = encoding.scales_per_row();
  NibbleColumns rows{.codes = encoding.codes.data() + first * encoding.columns / 2,
                     .code_stride_bytes = encoding.columns / 2,
                     .scales = floats_of(encoding.scales, first * blocks, count * blocks, scratch),
                     .scale_stride = blocks,
                     .zero_point = common_zero_point_,
                     .block_shift = std::countr_zero(static_cast<uint64_t>(encoding.block_columns / kGroupTaps)),
                     .groups = ceil_div(product_.taps, kGroupTaps),
                     .count = count};
  if (encoding.zero_points.size() > 1) {
    const int64_t stride = rows.zero_point_stride = encoding.zero_points_per_row();
    rows.zero_points = floats_of(encoding.zero_points, first * stride, count * stride, scratch);
  }
  return rows;
}

}  // namespace regio::cpu
