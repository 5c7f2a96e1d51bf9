// The right-hand side of a GEMM: the factor that the micro-kernel loads as vectors, from panels of a few vectors'
// width.
#pragma once

#include "backend_cpu/product/gemm.hpp"
#include "backend_cpu/weight_decoder.hpp"

namespace regio::cpu {

class Rhs {
 public:
  /// Where the panels come from.
  enum class Source : uint8_t {
    InPlace,         ///< The buffer, which lies as well as a packing would.
    Packed,          ///< The buffer, packed block by block.
    Prepacked,       ///< A packing of a whole constant, which the weight store keeps.
    Decoded,         ///< An encoded constant, decoded and packed block by block.
    PrepackedCodes,  ///< A packing of its codes, which the store keeps, decoded block by block.
  };

  /// How many tiles pass over a panel.
  enum class Reads : uint8_t {
    Often,
    Seldom,  ///< So few that packing it would not pay.
    Once,    ///< By another packer, which needs no whole vectors, and takes `packing_of` only while it prepacks.
  };

  /// A panel has `width` columns.
  Rhs(const GemmLoops& loops, const Setting& setting, int64_t width, Reads reads);

  Source source() const { return source_; }
  bool is_in_place() const { return source_ == Source::InPlace; }
  /// Whether each task works to get its panels, so that tasks with the same columns repeat that work.
  bool packs_when_run() const { return source_ != Source::InPlace && source_ != Source::Prepacked; }
  std::vector<BufferId> bypassed_constants() const;

  Panels panels_for(const Context& context, const Span& span, int thread) const;
  /// For the prepacked sources: the packing of the whole, and the panels of a span in it.
  SharedWeight packing_of(const Buffer& buffer) const;
  Panels panels_in(const Tensor& packing, const Span& span) const;
  /// What `panels_for`, or the kernels after it, will read.
  Lookahead lookahead_for(const Context& context, const Span& span) const;

 private:
  bool reads_buffer() const { return source_ == Source::InPlace || source_ == Source::Packed; }
  int64_t panel_count() const { return ceil_div(step_.sizes[column_loop_], width_); }
  Source choose_source(const Buffer& buffer, const WeightStore& weights, Reads reads) const;
  bool is_worth_prepacking(DType type, const WeightStore& weights) const;
  /// Whether all the codes of a column have one scale and one zero point.
  bool has_one_scale_per_column() const;
  /// Whether the other loops never reach from one column's elements into the next one's.
  bool stays_in_column() const;

  /// Names the order of a packing of the whole.
  std::string packing_name() const;
  int64_t whole_packing_size() const;
  Tensor pack_floats(const Tensor& factor) const;
  Tensor pack_codes(const Tensor& codes) const;
  void decode_prepacked(const Span& span, float* panels, int64_t panel_stride) const;

  /// The panels of `span` in a packing that holds the taps of `packed`, but for their data.
  Panels layout_of(const Span& packed, const Span& span) const;
  int64_t first_panel(const Span& span) const;
  /// Where the first panel of `span` has its first tap in a packing of the whole.
  int64_t prepacked_offset(const Span& span) const;

  const ReduceStep& step_;
  const Strided& factor_;
  const Kernels& kernels_;
  Span whole_;
  int column_loop_;
  LoopSet batch_;
  int64_t width_;
  int64_t size_;
  Panels whole_layout_;  ///< Of panels that hold all taps.
  std::optional<WeightDecoder> decoder_;
  Source source_;
  Tensor prepacked_;
};

}  // namespace regio::cpu
