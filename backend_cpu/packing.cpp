#include "backend_cpu/packing.hpp"

#include "core/memory.hpp"

namespace regio::cpu {

void pack_panels(const Kernels& kernels, const ReduceStep& step, const float* factor, const Span& span, int64_t width,
                 float* panels, int64_t panel_stride) {
  const Strided& b = step.factors.back();
  const int last = span.loops - 1;
  const int64_t columns = span.length(step.target_loops - 1);
  const int64_t column_stride = b.strides[step.target_loops - 1];
  const int64_t run = span.length(last);
  const int64_t run_stride = b.strides[last];
  Point point = span.begin;
  do {
    const float* source = factor + offset_of(b, point);
    if (column_stride == 1) kernels.pack({source, run_stride, panels, width, run, columns}, panel_stride);
    for (int64_t column = 0; column_stride != 1 && column < columns; column += width) {
      const Block block{
          source + column * column_stride,  column_stride, panels + column / width * panel_stride, width, run,
          std::min(width, columns - column)};
      if (run_stride == 1) kernels.transpose(block);
      for (int64_t tap = 0; run_stride != 1 && tap < run; ++tap) {
        for (int64_t j = 0; j < block.columns; ++j)
          block.target[tap * width + j] = block.source[tap * run_stride + j * column_stride];
      }
    }
    panels += run * width;
  } while (span.advance(point, loop_range(step.target_loops, last)));
}

std::shared_ptr<const float> PackedConstants::find_or_pack(const Buffer& constant, const Shape& pattern, int64_t floats,
                                                           const std::function<void(float*)>& pack) {
  const std::lock_guard lock(mutex_);
  const std::pair key(static_cast<const std::byte*>(constant.constant.data()), pattern);
  if (const auto found = known_.find(key); found != known_.end() && constant.from_model) {
    if (std::shared_ptr<const float> packed = found->second.lock()) return packed;
  }
  // A shared packing holds on to its source, so that no other constant can take the address that it is known by.
  const auto owner = std::make_shared<std::pair<std::shared_ptr<std::byte>, Tensor>>(
      allocate_zeroed(checked_mul(floats, sizeof(float))), constant.from_model ? constant.constant : Tensor());
  auto* data = reinterpret_cast<float*>(owner->first.get());
  pack(data);
  std::shared_ptr<const float> packed(owner, data);
  if (constant.from_model) known_[key] = packed;
  return packed;
}

}  // namespace regio::cpu
