// The one driver of matrix products and dense convolutions. It owns the loop nest and the threads; a format owns the
// packers, the micro-kernel and the way from sums to results.
//
//   for each task, which is some rows and columns of one product of the batch:
//     for each block of taps:
//       pack_rhs
//       for each strip of rows: multiply
#pragma once

#include "backend_cpu/lookahead.hpp"
#include "backend_cpu/product/partition.hpp"

namespace regio::cpu {

/// A block of the RHS stays in the second-level cache while all rows pass over it.
constexpr int64_t kBlockFloats = 96 << 10;

/// The rows of a strip whose results are still in the first-level cache when an epilogue runs over them.
inline int64_t cached_strip_rows(int64_t columns, int64_t tile_rows) {
  return std::max<int64_t>(8192 / (columns * tile_rows), 2) * tile_rows;
}

/// Where the RHS of one task and one block of taps lies, as panels of a few vectors' width.
struct Panels {
  const float* data;  ///< Of the task's first column.
  int64_t origin;     ///< The offset that the taps give to `data`.
  int64_t panel_stride;
  Point strides;
};

/// What the kernels fetch as they go: the next rows of the LHS, the next block of the RHS, and its first rows.
using Lookaheads = std::array<Lookahead, 3>;

/// The first of them that has anything left.
inline Lookahead* most_urgent(Lookaheads& ahead) { return &ahead[ahead[0].left > 0 ? 0 : ahead[1].left > 0 ? 1 : 2]; }

/// A task at one block of taps.
struct GemmPass {
  const Context* context;
  int thread;
  Span span;
  bool has_first_taps;
  bool has_last_taps;
  Panels panels;  ///< For `pack_rhs` to set.
  Lookaheads ahead;
};

class GemmFormat {
 public:
  virtual ~GemmFormat() = default;
  /// Such as "int16".
  virtual const char* name() const = 0;
  virtual const GemmLoops& loops() const = 0;
  virtual Blocking blocking() const = 0;
  /// The most rows in a strip of so many columns.
  virtual int64_t strip_rows(int64_t columns) const = 0;

  /// What it leaves in the thread's `pack_space` lasts for the pass.
  virtual void pack_rhs(GemmPass& pass) const = 0;
  /// Packs the rows of `strip`, a part of the pass's span, and takes them across its columns. With the last taps it
  /// finishes the results.
  virtual void multiply(GemmPass& pass, const Span& strip) const = 0;

  /// What `pack_rhs`, or the kernels after it, will read for a span.
  virtual Lookahead rhs_lookahead(const Context& /*context*/, const Span& /*span*/) const { return {}; }
  /// What `multiply` will read first of the LHS.
  virtual Lookahead lhs_lookahead(const Context& /*context*/, const Span& /*strip*/) const { return {}; }
  /// As for a StepRunner.
  virtual std::vector<BufferId> bypassed_constants() const = 0;
  virtual bool has_weights() const { return false; }
};

// For floats whose columns are as GemmLoops finds them. The first two give null unless they suit, and pay.
std::unique_ptr<GemmFormat> streamed_format(const ReduceStep& step, const Setting& setting);
std::unique_ptr<GemmFormat> rounded_format(const ReduceStep& step, const Setting& setting);
std::unique_ptr<GemmFormat> float_format(const ReduceStep& step, const Setting& setting);

/// Null without a format.
std::unique_ptr<StepRunner> gemm_runner(std::unique_ptr<GemmFormat> format, const Setting& setting);

}  // namespace regio::cpu
