// Stages of a chain that one Requantization does at once:
//
//   scales and shifts of each column  ->  other bytes, scaled, or a clamp  ->  divisions by a number  ->  bytes  ->  a
//   table
//
// All are optional. Scales, shifts and divisions fold into one scale and one bias for each column.
#pragma once

#include "backend_cpu/integer/byte_table.hpp"

namespace regio::cpu {

/// Kernels work in whole vectors, so they reach into a margin behind the columns.
constexpr int64_t kColumnMargin = 64;
constexpr int64_t kMostFoldedColumns = 2048;

/// The folded stages of one task.
struct Folding {
  Requantization pass;   ///< Has no block yet.
  int64_t first_column;  ///< Of its scales and biases.
  alignas(64) float scales[kMostFoldedColumns + kColumnMargin];
  float biases[kMostFoldedColumns + kColumnMargin];
};

class FoldedStages {
 public:
  /// No stages: sums become floats. `layout` is that of the results, and `rows` are the loops that a block may span
  /// beside the last of `sizes`.
  FoldedStages(const Shape& sizes, const Strided& layout, LoopSet rows, const Kernels& kernels);

  /// Advances the chain, which gives sums or bytes, over the stages that fold.
  void take(Chain& chain, const Setting& setting);
  /// Whether the stages end in bytes.
  bool quantizes() const { return codes_.has_value(); }
  bool lies_as_results(const Strided& operand) const;

  /// Folds for the columns of `span`. Returns false if that might give other results than one stage after another.
  bool fold(const Context& context, const Span& span, Folding& folding) const;
  /// The pass over a block within that span, without its source and its result.
  Requantization pass_over(const Context& context, const Span& block, const Folding& folding) const;
  /// Where the rows of a block lie in a buffer of the results' layout.
  ByteRows rows_of(const Context& context, const Strided& operand, const Span& block, int64_t size_bytes = 1) const;

 private:
  /// A function of the value, and of operands that do not vary along the rows. An addition without one adds `addend_`.
  struct Folded {
    Op op;
    const Strided* operand = nullptr;
    const Strided* high = nullptr;  ///< For Clamp.
  };
  /// Bytes, read as unsigned, times a scale and plus a bias.
  struct Addend {
    const Strided* bytes;
    uint8_t flip;
    float scale;
    float bias;
  };
  struct Codes {
    float zero_point;
    float low;
    float high;
  };

  const Strided* column_operand(const Chain& chain, int line) const;
  void take_affine(Chain& chain);
  void take_addend(Chain& chain, const Setting& setting);
  void take_clamp(Chain& chain);
  void take_divisions(Chain& chain);
  void take_quantization(Chain& chain, const Setting& setting);
  void fold_constants(const Setting& setting);
  bool is_safe_to_fold(std::byte* const* buffers, Point corner) const;
  /// Fills a scale and a bias for each of the columns that begin at `corner`.
  Requantization folded(std::byte* const* buffers, const Point& corner, int64_t columns, float* scales,
                        float* biases) const;

  const Kernels* kernels_;
  const Strided* layout_;
  int column_loop_;
  int64_t columns_;
  LoopSet rows_;
  bool is_from_bytes_ = false;
  uint8_t flip_ = 0;  ///< Of the bytes that it begins with.
  std::vector<Folded> stages_;
  std::optional<Addend> addend_;
  std::optional<Codes> codes_;
  std::vector<uint8_t> table_;
  std::optional<Requantization> constant_pass_;  ///< If every run and every product of the batch folds alike.
  std::vector<float> constant_terms_;            ///< Its scales, and then its biases.
};

}  // namespace regio::cpu
