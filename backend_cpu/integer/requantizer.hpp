#pragma once

#include "backend_cpu/product/epilogue.hpp"
#include "backend_cpu/tile/dataflow.hpp"

namespace regio::cpu {

/// What follows an integer product. Leading functions of its epilogue that scale and shift each column, clamp, and
/// round to bytes become one pass over the 32-bit sums. The rest runs as a tile program.
class Requantizer {
 public:
  /// `rows` are the loops that a block of sums may span, beside the last target loop.
  Requantizer(const ReduceStep& step, const Setting& setting, LoopSet rows);

  /// The pass for the columns of `span`, without its sums and its result. Fills a scale and a bias for each column.
  Requantization prepare(const Context& context, const Span& span, float* scales, float* biases) const;
  /// Takes the sums of `span` to their results.
  void finish(const Context& context, const Span& span, Requantization pass, int thread) const;

 private:
  /// A function of the sums and of operands that do not vary along the rows.
  struct Stage {
    Op op;
    const Strided* operand = nullptr;
    const Strided* high = nullptr;  ///< For Clamp.
  };
  struct Codes {
    float zero_point;
    float low;
    float high;
  };

  void match(const TileProgram& program, const Setting& setting);
  std::optional<Stage> stage_of(const TileProgram& program, int line, int input) const;
  const Strided* loaded(const TileProgram& program, int line, LoopSet fixed) const;
  std::optional<Codes> codes_of(const TileProgram& program, const Rounding& rounding, const Setting& setting) const;
  void keep_rest(const TileProgram& program, int first, int last);

  const ReduceStep& step_;
  const Kernels& kernels_;
  LoopSet rows_;
  bool gives_integers_;
  std::vector<Stage> stages_;
  bool clamps_ = false;
  std::optional<Codes> codes_;  ///< If the pass rounds.
  bool gives_bytes_ = false;
  BufferId result_;  ///< It lies as the target does.
  ReduceStep with_rest_;
  std::optional<Epilogue> rest_;
};

}  // namespace regio::cpu
