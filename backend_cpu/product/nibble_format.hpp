// What the GEMM formats for 4-bit weights share: the walks over both factors. The codes are read where they lie, and
// never become floats in memory.
#pragma once

#include <utility>

#include "backend_cpu/product/epilogue.hpp"
#include "backend_cpu/product/gemm.hpp"
#include "backend_cpu/taps.hpp"
#include "backend_cpu/weight_decoder.hpp"

namespace regio::cpu {

/// The longest row of a weight, so that what is prepared for it fits a thread's scratch memory.
constexpr int64_t kMostNibbleTaps = 16 << 10;

/// A product whose taps, taken as one loop, step through the weight along a row or from row to row.
struct NibbleProduct {
  const ReduceStep& step;
  const Strided& lhs;
  const Strided& rhs;
  const Encoding& encoding;
  LoopSet rows = 0;
  LoopSet columns = 0;
  bool is_transposed = false;  ///< Whether the taps go from row to row, as an input gradient's do.
  int64_t taps = 1;
  int tap_loop_count = 0;
  std::array<int, kMaxLoops> tap_loops{};  ///< The weight's innermost first.
};

/// Hands out consecutive parts of a thread's scratch memory, each aligned to a cache line.
class ScratchCursor {
 public:
  explicit ScratchCursor(float* start) : next_(start) {}
  float* take(int64_t floats) { return std::exchange(next_, next_ + round_up(floats, kLineFloats)); }

 private:
  float* next_;
};

class NibbleFormat : public GemmFormat {
 public:
  NibbleFormat(const NibbleProduct& product, const Setting& setting);

  /// Its taps are two loops: the groups, and the taps of each. So blocks hold whole groups.
  const GemmLoops& loops() const final { return loops_; }
  std::vector<BufferId> bypassed_constants() const final { return {product_.rhs.buffer}; }

 protected:
  int64_t first_group(const Span& span) const { return span.begin[product_.step.target_loops]; }
  int64_t group_count(const Span& span) const { return span.length(product_.step.target_loops); }
  int64_t offset_at(const Strided& operand, const Point& point) const {
    return offset_before_taps(operand, point, product_.step.target_loops);
  }

  /// Some groups of the LHS's row at `point`, with zeros past its end. Uses `spare` unless they lie side by side.
  const float* row_at(const Context& context, const Point& point, int64_t first, int64_t groups, float* spare) const;
  /// Rows of the weight. Scales and zero points that are not floats are widened into `scratch`.
  NibbleColumns weight_rows(int64_t first, int64_t count, ScratchCursor& scratch) const;

  NibbleProduct product_;
  const Kernels& kernels_;
  const NibbleKernels& nibbles_;
  Epilogue epilogue_;
  GemmLoops loops_;
  /// The last loops of the columns, as far as they step evenly through both the weight and the target.
  LoopSet run_loops_ = 0;
  int64_t column_stride_;  ///< Of the target, in such a run.

 private:
  const float* floats_of(const Tensor& parameters, int64_t first, int64_t count, ScratchCursor& scratch) const;

  WeightDecoder decoder_;
  float common_zero_point_ = 0;
};

/// For a few rows, each of which streams the codes through a dot kernel.
std::unique_ptr<GemmFormat> nibble_dot_format(const NibbleProduct& product, const Setting& setting, bool rounds);
/// For rows that may be rounded to bytes, and zero points that are codes.
std::unique_ptr<GemmFormat> nibble_tile_format(const NibbleProduct& product, const Setting& setting);

}  // namespace regio::cpu
