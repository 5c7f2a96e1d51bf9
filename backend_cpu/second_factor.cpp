#include "backend_cpu/second_factor.hpp"

#include "backend_cpu/packing.hpp"
#include "backend_cpu/taps.hpp"

namespace regio::cpu {

SecondFactor::SecondFactor(const ReduceStep& step, const Setting& setting, LoopSet rows, int64_t width,
                           bool read_seldom)
    : step_(step),
      kernels_(setting.kernels),
      whole_(Span::of(step.sizes)),
      column_loop_(step.target_loops - 1),
      batch_(loop_range(0, column_loop_) & ~rows),
      width_(width),
      size_(setting.plan.buffers[step.factors.back().buffer].size) {
  const Buffer& buffer = setting.plan.buffers[step.factors.back().buffer];
  const Strides& strides = step.factors.back().strides;
  if (buffer.storage == Storage::Constant && setting.packed != nullptr) prepack(buffer, *setting.packed);
  const bool is_panel = std::abs(strides.back()) <= 2 * width || read_seldom;
  in_place_ = !prepacked_ && strides[column_loop_] == 1 && step.sizes[column_loop_] % kernels_.lanes == 0 && is_panel;
}

void SecondFactor::prepack(const Buffer& constant, PackedConstants& packed) {
  const Strided& b = step_.factors.back();
  const int64_t panel_floats = layout_of(whole_, whole_).panel_stride;
  const int64_t floats = checked_mul(whole_.points(batch_) * panel_count(), panel_floats);
  if (floats > 16 * constant.size + kPackFloats) return;  // a broadcast or a window, which packing would blow up
  Shape pattern{b.offset, width_};
  for (int loop = 0; loop < whole_.loops; ++loop) {
    if (loop >= column_loop_ || (batch_ & loop_bit(loop)) != 0)
      pattern.insert(pattern.end(), {loop < step_.target_loops, step_.sizes[loop], b.strides[loop]});
  }
  prepacked_ = packed.find_or_pack(constant, pattern, floats,
                                   [&](float* panels) { pack_whole(constant.constant.values<const float>(), panels); });
}

bool SecondFactor::stays_in_column() const {
  const Strided& b = step_.factors.back();
  Box column = whole_box(step_.sizes);
  column.end[column_loop_] = 1;
  return bounds_in(column, b.offset, b.strides).lie_in(0, b.strides[column_loop_]);
}

void SecondFactor::pack_whole(std::span<const float> factor, float* panels) const {
  const Strided& b = step_.factors.back();
  const int64_t panel_floats = layout_of(whole_, whole_).panel_stride;
  // Where neither the columns nor the last taps are contiguous, but a column's elements lie together, as in a filter,
  // each panel's columns are transposed first.
  const int64_t column_stride = b.strides[column_loop_];
  const bool transposes = column_stride > 1 && b.strides.back() != 1 && stays_in_column() &&
                          std::ssize(factor) == column_stride * step_.sizes[column_loop_] &&
                          column_stride <= 2 * whole_.points(batch_) * panel_floats / width_;
  ReduceStep turned{.target_loops = step_.target_loops, .factors = {b}};
  for (int64_t& stride : turned.factors.back().strides) stride *= width_;
  turned.factors.back().strides[column_loop_] = 1;
  const Tensor columns(DType::Float32, {transposes ? column_stride * width_ : 0});
  for (int64_t first = 0, count = 0; first < step_.sizes[column_loop_]; first += count) {
    count = std::min(transposes ? width_ : INT64_MAX, step_.sizes[column_loop_] - first);
    Span part = whole_;
    part.begin[column_loop_] = first;
    part.end[column_loop_] = first + count;
    turned.factors.back().offset = b.offset * width_ - first;
    if (transposes) {
      kernels_.transpose({&factor[first * column_stride], column_stride, columns.values<float>().data(), width_,
                          column_stride, count});
    }
    Blocks each(part);
    each.fit(batch_, 1);
    for (int64_t product = 0; product < each.count(); ++product) {
      const Span span = each[product];
      pack_panels(kernels_, transposes ? turned : step_, transposes ? columns.values<const float>() : factor, span,
                  width_, panels + first_panel(span) * panel_floats, panel_floats);
    }
  }
}

Panels SecondFactor::layout_of(const Span& packed, const Span& span) const {
  Panels panels{.panel_stride = width_};
  for (int loop = span.loops; loop-- > step_.target_loops; panels.panel_stride *= packed.length(loop)) {
    panels.strides[loop] = panels.panel_stride;
    panels.origin += span.begin[loop] * panels.panel_stride;
  }
  return panels;
}

int64_t SecondFactor::first_panel(const Span& span) const {
  int64_t batch = 0;
  for (int loop = 0; loop < column_loop_; ++loop) {
    if ((batch_ & loop_bit(loop)) != 0) batch = batch * step_.sizes[loop] + span.begin[loop];
  }
  return batch * panel_count() + span.begin[column_loop_] / width_;
}

Panels SecondFactor::panels_for(const Context& context, const Span& span, int thread) const {
  const Strided& b = step_.factors.back();
  if (in_place_) {
    Panels panels{context.floats(b.buffer), -offset_before_taps(b, span.begin, step_.target_loops), width_};
    std::ranges::copy(b.strides, panels.strides.begin());
    return panels;
  }
  Panels panels = layout_of(prepacked_ ? whole_ : span, span);
  if (prepacked_) {
    panels.data = prepacked_.get() + first_panel(span) * panels.panel_stride;
    panels.origin = 0;
  } else {
    panels.data = context.pack_space(thread);
    pack_panels(kernels_, step_, {context.floats(b.buffer), size_}, span, width_, context.pack_space(thread),
                panels.panel_stride);
  }
  return panels;
}

Lookahead SecondFactor::lookahead_for(const Context& context, const Span& span) const {
  if (!prepacked_) return lookahead_of(context, step_.factors.back(), span);
  const Panels panels = layout_of(whole_, span);
  return lookahead_of(prepacked_.get() + first_panel(span) * panels.panel_stride + panels.origin,
                      span.points(loop_range(step_.target_loops, span.loops)) * width_, panels.panel_stride,
                      ceil_div(span.length(column_loop_), width_));
}

}  // namespace regio::cpu
