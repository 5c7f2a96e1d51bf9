#pragma once

#include "backend_cpu/integer/folded_stages.hpp"
#include "backend_cpu/product/epilogue.hpp"

namespace regio::cpu {

/// What follows an integer product. A first pass takes the 32-bit sums to floats or to bytes, and a second may take
/// those bytes to others, as a residual connection does. The rest of the epilogue runs as a tile program.
class Requantizer {
 public:
  /// The most results in a block, with each row counted in whole vectors.
  static constexpr int64_t kMostResults = 16 << 10;

  /// A thread's working memory.
  struct Space {
    Folding passes[2];
    bool is_folded;  ///< If not, the sums become floats, and all of the epilogue runs as a tile program.
    alignas(64) int32_t sums[kMostResults];
    uint8_t codes[kMostResults];
  };

  /// `rows` are the loops that a block may span, beside the last target loop.
  Requantizer(const ReduceStep& step, const Setting& setting, LoopSet rows);

  /// Whether a kernel can take its sums to bytes, and then needs no room for them in the cache.
  bool quantizes() const { return first_.quantizes(); }
  /// Whether a tile program remains.
  bool has_rest() const { return rest_.runs_apart(); }

  /// For the columns of a task.
  void prepare(const Context& context, const Span& span, Space& space) const;
  /// What a kernel does with the sums of a block, whose rows are `width` apart in the working memory.
  Requantization first_pass(const Context& context, const Span& block, int64_t width, Space& space) const;
  /// Does what the kernel has left.
  void finish(const Context& context, const Span& block, const Requantization& first, Space& space, int thread) const;

 private:
  /// Takes the stages of both passes, and returns the step with the rest for its epilogue.
  ReduceStep take_stages(const Setting& setting);
  /// Takes the bytes of the first pass to the result.
  void finish_codes(const Context& context, const Span& block, ByteRows codes, const Space& space) const;

  const ReduceStep& step_;
  const Kernels& kernels_;
  LoopSet rows_;
  bool gives_integers_;
  FoldedStages plain_;
  FoldedStages first_;
  std::optional<FoldedStages> second_;
  const Strided* result_;  ///< Of the passes.
  bool stores_bytes_ = false;
  bool are_codes_signed_ = false;
  ReduceStep with_rest_;
  Epilogue rest_;
  Epilogue whole_;
};

}  // namespace regio::cpu
