// Cutting a batch into parts that are computed one after another.
#pragma once

#include "core/graph.hpp"

namespace regio {

/// A copy of these entries of the first axis.
Tensor take_rows(const Tensor& tensor, std::span<const int64_t> rows);

/// Examples [begin, end) of a batch of `rows`, as a micro-batch of `padded_rows`.
struct RowRange {
  int64_t rows = 0;
  int64_t begin = 0;
  int64_t end = 0;
  int64_t padded_rows = 0;

  /// Pads with the first example, whose results are as finite as its own. A tensor without a batch axis stays whole.
  Tensors of_inputs(const Tensors& inputs) const;
  /// Pads with zeros, so that the added examples count for nothing.
  Tensor of_weights(const Tensor& weights) const;
};
/// How a batch is cut.
struct Split {
  int64_t micro_batch = 0;   ///< 0 for a batch that is computed whole.
  bool fixed = false;        ///< The file takes no other number of rows.
  bool accumulates = false;  ///< Gradients go through their sums even where one micro-batch holds the batch.

  /// The last is shorter, unless the file's batch is fixed.
  std::vector<RowRange> ranges(int64_t rows) const;
  bool sums_gradients(int64_t rows) const { return accumulates || (micro_batch > 0 && rows > micro_batch); }
};
/// The split that a file's own batch size asks for.
Split split_for(const Graph& graph);

}  // namespace regio
