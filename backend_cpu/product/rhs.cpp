#include "backend_cpu/product/rhs.hpp"

#include "backend_cpu/product/packing.hpp"
#include "backend_cpu/taps.hpp"
#include "core/convert.hpp"

namespace regio::cpu {

Rhs::Rhs(const GemmLoops& loops, const Setting& setting, int64_t width, Reads reads)
    : step_(loops.step),
      factor_(step_.factors.back()),
      kernels_(setting.kernels),
      whole_(loops.whole),
      column_loop_(loops.column_loop()),
      batch_(loops.batch),
      width_(width),
      size_(setting.plan.buffers[factor_.buffer].size),
      whole_layout_(layout_of(whole_, whole_)) {
  const Buffer& buffer = setting.plan.buffers[factor_.buffer];
  if (const Encoding* encoding = kept_encoding(buffer)) decoder_.emplace(*encoding, kernels_);
  source_ = choose_source(buffer, setting.weights, reads);
  const bool keeps_packing =
      source_ == Source::PrepackedCodes || (source_ == Source::Prepacked && reads != Reads::Once);
  if (keeps_packing) prepacked_ = setting.weights.borrow(*packing_of(buffer));
}

SharedWeight Rhs::packing_of(const Buffer& buffer) const {
  const SharedWeight plain = decoder_ ? stored_weight(decoder_->encoding().codes) : buffer.weight;
  return derived_weight({plain}, packing_name(), [this, plain](const WeightStore& store) {
    return decoder_ ? pack_codes(store.borrow(*plain)) : pack_floats(store.borrow(*plain));
  });
}

std::vector<BufferId> Rhs::bypassed_constants() const {
  if (reads_buffer()) return {};
  return {factor_.buffer};
}

Rhs::Source Rhs::choose_source(const Buffer& buffer, const WeightStore& weights, Reads reads) const {
  const bool has_contiguous_columns = factor_.strides[column_loop_] == 1;
  if (decoder_) {
    const DType type = decoder_->encoding().codes.dtype();
    const bool prepacks = !is_four_bit(type) && has_one_scale_per_column() && is_worth_prepacking(type, weights);
    return prepacks ? Source::PrepackedCodes : Source::Decoded;
  }
  if (buffer.storage == Storage::Constant && is_worth_prepacking(DType::Float32, weights)) return Source::Prepacked;
  if (reads == Reads::Once) return has_contiguous_columns ? Source::InPlace : Source::Packed;
  const bool has_whole_vectors = has_contiguous_columns && step_.sizes[column_loop_] % kernels_.lanes == 0;
  const bool has_close_taps = std::abs(factor_.strides.back()) <= 2 * width_;
  return has_whole_vectors && (has_close_taps || reads == Reads::Seldom) ? Source::InPlace : Source::Packed;
}

bool Rhs::is_worth_prepacking(DType type, const WeightStore& weights) const {
  // A broadcast or a window reads each element many times, and a packing would hold them all.
  const bool blows_up = whole_packing_size() > 16 * size_ + kPackFloats;
  return !blows_up && weights.affords(packed_bytes(type, whole_packing_size()));
}

bool Rhs::has_one_scale_per_column() const {
  const Encoding& encoding = decoder_->encoding();
  if (encoding.scales.size() <= 1) return true;
  if (encoding.scales.size() != encoding.scales_per_row()) return false;
  // All rows of the codes have the same scales, so only moves within a row count.
  Strides within_row = factor_.strides;
  for (int64_t& stride : within_row) stride = stride % encoding.columns == 0 ? 0 : stride;
  Box points = whole_box(step_.sizes);
  const int64_t start = factor_.offset % encoding.columns;
  if (!bounds_in(points, start, within_row).lie_in(0, encoding.columns)) return false;
  points.end[column_loop_] = 1;
  const Bounds first_column = bounds_in(points, start, within_row);
  const int64_t block = encoding.block_columns;
  return first_column.least / block == first_column.most / block && within_row[column_loop_] % block == 0;
}

bool Rhs::stays_in_column() const {
  Box column = whole_box(step_.sizes);
  column.end[column_loop_] = 1;
  return bounds_in(column, factor_.offset, factor_.strides).lie_in(0, factor_.strides[column_loop_]);
}

std::string Rhs::packing_name() const {
  std::string name = text("panels of {} from {}", width_, factor_.offset);
  for (int loop = 0; loop < whole_.loops; ++loop) {
    if (loop < column_loop_ && (batch_ & loop_bit(loop)) == 0) continue;
    name += text(" {} {}*{}", loop < step_.target_loops ? "for" : "over", step_.sizes[loop], factor_.strides[loop]);
  }
  return name;
}

int64_t Rhs::whole_packing_size() const {
  return checked_mul(whole_.points(batch_) * panel_count(), whole_layout_.panel_stride);
}

Tensor Rhs::pack_floats(const Tensor& constant) const {
  const std::span<const float> factor = constant.values<const float>();
  Tensor packing(DType::Float32, {whole_packing_size()});
  const auto pack = [&](const ReduceStep& step, std::span<const float> source, const Span& columns) {
    Blocks products(columns);
    products.fit(batch_, 1);
    for (int64_t product = 0; product < products.count(); ++product) {
      const Span span = products[product];
      pack_panels(kernels_, step, source, span, width_, &packing.values<float>()[prepacked_offset(span)],
                  whole_layout_.panel_stride);
    }
  };
  // Where neither the columns nor the last taps are contiguous, but a column's elements lie together, as in a filter,
  // each panel's columns are transposed first.
  const int64_t columns = step_.sizes[column_loop_];
  const int64_t column_stride = factor_.strides[column_loop_];
  const bool is_strided = column_stride > 1 && factor_.strides.back() != 1;
  const bool columns_lie_together = stays_in_column() && size_ == column_stride * columns;
  const bool reads_most = column_stride <= 2 * whole_.points(batch_) * whole_layout_.panel_stride / width_;
  if (!is_strided || !columns_lie_together || !reads_most) {
    pack(step_, factor, whole_);
    return packing;
  }
  ReduceStep turned{.target_loops = step_.target_loops, .factors = {factor_}};
  Strided& in_panel = turned.factors.back();
  for (int64_t& stride : in_panel.strides) stride *= width_;
  in_panel.strides[column_loop_] = 1;
  const Tensor panel(DType::Float32, {column_stride * width_});
  for (int64_t first = 0; first < columns; first += width_) {
    Span part = whole_;
    part.begin[column_loop_] = first;
    part.end[column_loop_] = std::min(first + width_, columns);
    in_panel.offset = factor_.offset * width_ - first;
    kernels_.transpose({&factor[first * column_stride], column_stride, panel.values<float>().data(), width_,
                        column_stride, part.length(column_loop_)});
    pack(turned, panel.values<const float>(), part);
  }
  return packing;
}

Tensor Rhs::pack_codes(const Tensor& codes) const {
  Tensor packing(codes.dtype(), {whole_packing_size()});
  Blocks panels(whole_);
  panels.fit(batch_, 1).cut(column_loop_, width_);
  for (int64_t number = 0; number < panels.count(); ++number) {
    const Span span = panels[number];
    pack_code_panel(step_, codes, span, width_, packing.data() + packed_bytes(codes.dtype(), prepacked_offset(span)));
  }
  return packing;
}

void Rhs::decode_prepacked(const Span& span, float* panels, int64_t panel_stride) const {
  constexpr int64_t kWidest = kMostTileVectors * 16;
  int64_t codes = prepacked_offset(span);
  for (int64_t first = span.begin[column_loop_]; first < span.end[column_loop_]; first += width_) {
    decoder_->widen(prepacked_, codes, panel_stride, panels);
    if (const Encoding& encoding = decoder_->encoding(); encoding.is_scaled()) {
      float scales[kWidest] = {};
      float zero_points[kWidest] = {};
      for (int64_t j = 0; j < std::min(width_, span.end[column_loop_] - first); ++j) {
        const int64_t position = factor_.offset + (first + j) * factor_.strides[column_loop_];
        const int64_t in_row = (position % encoding.columns + encoding.columns) % encoding.columns;
        decoder_->read_parameters(in_row, 1, scales + j, zero_points + j);
      }
      decoder_->kernels().scale_columns(panels, panel_stride / width_, width_, scales, zero_points);
    }
    codes += whole_layout_.panel_stride;
    panels += panel_stride;
  }
}

Panels Rhs::layout_of(const Span& packed, const Span& span) const {
  Panels panels{.panel_stride = width_};
  for (int loop = span.loops; loop-- > step_.target_loops; panels.panel_stride *= packed.length(loop)) {
    panels.strides[loop] = panels.panel_stride;
    panels.origin += span.begin[loop] * panels.panel_stride;
  }
  return panels;
}

int64_t Rhs::first_panel(const Span& span) const {
  int64_t batch = 0;
  for (int loop = 0; loop < column_loop_; ++loop) {
    if ((batch_ & loop_bit(loop)) != 0) batch = batch * step_.sizes[loop] + span.begin[loop];
  }
  return batch * panel_count() + span.begin[column_loop_] / width_;
}

int64_t Rhs::prepacked_offset(const Span& span) const {
  return first_panel(span) * whole_layout_.panel_stride + layout_of(whole_, span).origin;
}

Panels Rhs::panels_in(const Tensor& packing, const Span& span) const {
  Panels panels = whole_layout_;
  panels.data = reinterpret_cast<const float*>(packing.data()) + first_panel(span) * whole_layout_.panel_stride;
  panels.origin = 0;
  return panels;
}

Panels Rhs::panels_for(const Context& context, const Span& span, int thread) const {
  if (source_ == Source::InPlace) {
    Panels panels{context.floats(factor_.buffer), -offset_before_taps(factor_, span.begin, step_.target_loops), width_};
    std::ranges::copy(factor_.strides, panels.strides.begin());
    return panels;
  }
  if (source_ == Source::Prepacked) return panels_in(prepacked_, span);
  Panels panels = layout_of(span, span);
  float* space = context.pack_space(thread);
  panels.data = space;
  if (source_ == Source::Packed) {
    const std::span<const float> factor(context.floats(factor_.buffer), size_);
    pack_panels(kernels_, step_, factor, span, width_, space, panels.panel_stride);
  } else if (source_ == Source::PrepackedCodes) {
    decode_prepacked(span, space, panels.panel_stride);
  } else if (decoder_) {
    decode_panels(kernels_, step_, *decoder_, span, width_, space, panels.panel_stride, context.tile_space(thread));
  }
  return panels;
}

Lookahead Rhs::lookahead_for(const Context& context, const Span& span) const {
  if (reads_buffer()) return lookahead_of(context, factor_, span);
  if (source_ == Source::Decoded) return {};
  // A lookahead counts in floats.
  const int64_t per_float = int64_t{sizeof(float)} / element_bytes(prepacked_.dtype());
  const int64_t length = span.points(loop_range(step_.target_loops, span.loops)) * width_;
  return lookahead_of(reinterpret_cast<const float*>(prepacked_.data()) + prepacked_offset(span) / per_float,
                      length / per_float, whole_layout_.panel_stride / per_float,
                      ceil_div(span.length(column_loop_), width_));
}

}  // namespace regio::cpu
