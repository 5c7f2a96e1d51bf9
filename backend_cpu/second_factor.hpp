// The factor of a product that kernels load as vectors: packed once if it is constant, read where it lies if that is
// as good, or else packed block by block.
#pragma once

#include "backend_cpu/lookahead.hpp"

namespace regio::cpu {

/// The factor for one task and one block of taps.
struct Panels {
  const float* data;  ///< Of the task's first column.
  int64_t origin;     ///< The offset that the taps give to `data`.
  int64_t panel_stride;
  Point strides;
};

class SecondFactor {
 public:
  /// A panel has `width` columns. With `read_seldom`, so few tiles pass over it that packing it would not pay.
  SecondFactor(const ReduceStep& step, const Setting& setting, LoopSet rows, int64_t width, bool read_seldom);

  bool is_prepacked() const { return prepacked_ != nullptr; }
  bool is_in_place() const { return in_place_; }
  int64_t panel_count() const { return ceil_div(step_.sizes[column_loop_], width_); }

  Panels panels_for(const Context& context, const Span& span, int thread) const;
  /// What `panels_for`, or the kernels after it, will read.
  Lookahead lookahead_for(const Context& context, const Span& span) const;

 private:
  void prepack(const Buffer& constant, PackedConstants& packed);
  void pack_whole(std::span<const float> factor, float* panels) const;
  /// Whether the other loops never reach from one column's elements into the next one's.
  bool stays_in_column() const;
  /// The panels of `span` in a packing that holds the taps of `packed`, but for their data.
  Panels layout_of(const Span& packed, const Span& span) const;
  int64_t first_panel(const Span& span) const;

  const ReduceStep& step_;
  const Kernels& kernels_;
  Span whole_;
  int column_loop_;
  LoopSet batch_;
  int64_t width_;
  size_t size_;
  std::shared_ptr<const float> prepacked_;
  bool in_place_;
};

}  // namespace regio::cpu
