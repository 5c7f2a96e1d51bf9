#include "backend_cpu/packing.hpp"

#include <cstring>

#include "core/memory.hpp"

namespace regio::cpu {

namespace {

/// The taps of a run at which `start + tap * stride` lies in [0, size).
std::pair<int64_t, int64_t> taps_inside(int64_t start, int64_t stride, int64_t run, int64_t size) {
  const auto inside = [&](int64_t tap) { return start + tap * stride >= 0 && start + tap * stride < size; };
  int64_t first = 0;
  while (first < run && !inside(first)) ++first;
  while (run > first && !inside(run - 1)) --run;
  return {first, run};
}

/// A `kHeight` of 0 stands for any other.
template <int64_t kHeight>
void pack_rows_of(const float* factor, const Taps& taps, int64_t rows, int64_t any_height, float* tiles) {
  const int64_t height = kHeight != 0 ? kHeight : any_height;
  const int64_t tile_floats = taps.count * taps.run * height;
  for (int64_t segment = 0; segment < taps.count; ++segment) {
    const float* from = factor + taps.segments[segment].a;
    for (int64_t tap = 0; tap < taps.run; ++tap, from += taps.a_step, tiles += height) {
      for (int64_t line = 0; line < rows + 16; line += 16) __builtin_prefetch(from + 8 * taps.a_step + line);
      float* to = tiles;
      int64_t row = 0;
      for (; row + height <= rows; row += height, to += tile_floats)
        std::memcpy(to, from + row, height * sizeof(float));
      for (; row < rows; ++row) *to++ = from[row];
    }
  }
}

}  // namespace

void pack_rows(const float* factor, const Taps& taps, int64_t rows, int64_t height, float* tiles) {
  (height == 6 ? pack_rows_of<6> : height == 8 ? pack_rows_of<8> : pack_rows_of<0>)(factor, taps, rows, height, tiles);
}

void pack_panels(const Kernels& kernels, const ReduceStep& step, std::span<const float> factor, const Span& span,
                 int64_t width, float* panels, int64_t panel_stride) {
  const Strided& b = step.factors.back();
  const int last = span.loops - 1;
  const int64_t columns = span.length(step.target_loops - 1);
  const int64_t column_stride = b.strides[step.target_loops - 1];
  const int64_t across = (columns - 1) * column_stride;
  const int64_t run_stride = b.strides[last];
  Point point = span.begin;
  do {
    const int64_t start = offset_of(b, point);
    const auto [first, end] = taps_inside(start + std::min<int64_t>(across, 0), run_stride, span.length(last),
                                          std::ssize(factor) - std::abs(across));
    const int64_t run = end - first;
    const float* source = factor.data() + (run > 0 ? start + first * run_stride : 0);
    float* target = panels + first * width;
    if (column_stride == 1) kernels.pack({source, run_stride, target, width, run, columns}, panel_stride);
    for (int64_t column = 0; column_stride != 1 && column < columns; column += width, target += panel_stride) {
      const Block block{source + column * column_stride,  column_stride, target, width, run,
                        std::min(width, columns - column)};
      if (run_stride == 1) kernels.transpose(block);
      for (int64_t tap = 0; run_stride != 1 && tap < run; ++tap) {
        for (int64_t j = 0; j < block.columns; ++j)
          target[tap * width + j] = block.source[tap * run_stride + j * column_stride];
      }
    }
    panels += span.length(last) * width;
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
