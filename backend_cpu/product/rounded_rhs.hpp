// The RHS of a GEMM as 16-bit codes. Each block of taps is rounded by itself, from the floats that `Rhs` gives.
#pragma once

#include "backend_cpu/kernels/rounded/kernels.hpp"
#include "backend_cpu/product/rhs.hpp"
#include "backend_cpu/taps.hpp"

namespace regio::cpu {

/// The taps of a span that any of its product's rows take, numbered in order. Those of a row that lie outside its cell
/// count as zeros.
struct TakenTaps {
  TakenTaps(const GemmLoops& loops, const Span& span);

  /// Lists where the taps of `piece` lie in a factor (`a`), and among these (`b`).
  Taps list(const Span& piece, const int64_t* strides, TapList& list) const;
  /// The same, as an offset for each of these.
  void list_each(const Span& piece, const int64_t* strides, int64_t* offsets) const;

  int first_loop;
  Span box;
  Point places{};  ///< How far each loop moves among them.
  int64_t count = 1;
  int64_t word_count;  ///< In whole steps.
};

/// A panel holds the scales of its columns, and then their words.
class RoundedRhs {
 public:
  RoundedRhs(const GemmLoops& loops, const Setting& setting);

  int64_t width() const { return width_; }
  /// The most in a block.
  int64_t panel_count() const { return kBlockFloats / panel_floats_; }
  bool is_prepacked() const { return prepacked_.size() > 0; }
  std::vector<BufferId> bypassed_constants() const { return floats_.bypassed_constants(); }

  /// Unless they are prepacked, the panels go to `space`.
  Panels panels_for(const GemmPass& pass, const TakenTaps& taps, float* space) const;
  Lookahead lookahead_for(const Context& context, const Span& span) const;

 private:
  /// `floats_of(part)` gives the floats of one panel.
  template <class FloatsOf>
  void round_block(const Span& span, const TakenTaps& taps, float* panels, const FloatsOf& floats_of) const;
  Tensor round_whole(const Tensor& float_packing) const;
  const float* prepacked_at(const Span& span) const;

  const GemmLoops& loops_;
  const RoundedKernels& kernels_;
  int64_t width_;
  Rhs floats_;
  Blocks blocks_;  ///< Of the whole, each with all columns.
  int64_t panel_floats_;
  Tensor prepacked_;
};

}  // namespace regio::cpu
