// A product with a weight, as heads and adapters see it: the same whether it is float, quantised, fused or custom.
#pragma once

#include "tools/libregio/edit/graph/graph_index.hpp"

namespace regio {

/// The weight counts as a matrix of `outputs` by `inputs`.
struct Layer {
  std::string node;    ///< The first output of the node that reads the weight.
  size_t slot = 1;     ///< The operand that the weight is.
  std::string input;   ///< What is multiplied. Integers, if the node has an operand for their scale.
  std::string result;  ///< The product. Integers, likewise.
  /// MatMul, Gemm or Conv where the result is that of the input and the weight, and a bias. Otherwise empty.
  std::string plain;
  WeightPath weight;
  int64_t outputs = 0;
  int64_t inputs = 0;
  bool inputs_first = false;  ///< The node sees the matrix as `inputs` by `outputs`.

  bool convolves() const { return plain == "Conv"; }
  /// The stored tensor, which the node may see transposed, is `inputs` by `outputs`.
  bool stores_inputs_first() const { return inputs_first != weight.transposed; }
};

/// One for each weight of the node that is a matrix or a stack of them. Where the operands have no stated roles, each
/// stored float matrix counts.
std::vector<Layer> layers_at(const GraphIndex& index, const Node& node);

}  // namespace regio
