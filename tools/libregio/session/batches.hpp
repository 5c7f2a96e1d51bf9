// Where a model's inputs hold their examples, and cutting batches along those axes.
#pragma once

#include "core/ir/graph.hpp"

namespace regio {

struct BatchLayout {
  /// The batch axis of each input. One that has none serves every example.
  std::map<std::string, std::optional<int64_t>> input_axes;
  int64_t fixed_size = 0;  ///< The batch size that the file was exported for, or 0 if it takes any.

  /// A feed that is no input has its examples first.
  std::optional<int64_t> axis_of(const std::string& name, int64_t rank) const;
  /// The number of examples of the first tensor that has a batch axis, or 1.
  int64_t rows_of(const Tensors& inputs) const;
  /// Throws unless each input with a batch axis has so many. `source` says whose count that is: "the labels have".
  void require_rows(const Tensors& inputs, int64_t rows, const char* source) const;
};
/// As the shapes that the graph declares tell it.
BatchLayout declared_batch_layout(const Graph& graph);

/// Examples [begin, end) of a batch, padded to `rows`.
struct MicroBatch {
  int64_t begin = 0;
  int64_t end = 0;
  int64_t rows = 0;

  /// Pads with its first example, whose results are as finite as its own.
  Tensors of_inputs(const BatchLayout& layout, const Tensors& inputs) const;
  /// Pads with zeros, so that the added examples count for nothing.
  Tensor of_targets(const Tensor& targets) const;
};

/// How batches are cut.
struct MicroBatching {
  int64_t size = 0;     ///< 0 for batches that are computed whole.
  bool pads = false;    ///< A shorter one is padded to that size.
  bool singly = false;  ///< Each holds one example, so that no other can change its result.

  std::vector<MicroBatch> cut(int64_t rows) const;
};
/// What a file's own batch size asks for.
inline MicroBatching micro_batching_of(const BatchLayout& layout, bool singly = false) {
  return {layout.fixed_size, layout.fixed_size > 0, singly};
}

}  // namespace regio
