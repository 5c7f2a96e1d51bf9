// The float nodes that a quantised layer stands for.
#pragma once

#include "tools/libregio/edit/graph/layer.hpp"
#include "tools/libregio/edit/graph/node_list.hpp"

namespace regio {

/// The layer's input as floats. `node` is the layer's, here and below.
std::string float_input(NodeList& list, const Layer& layer, const Node& node);
/// The layer's plain operator on float operands. `bias` may be empty.
std::string plain_product(NodeList& list, const Layer& layer, const Node& node, const std::string& input,
                          const std::string& weight, const std::string& bias);
/// What a node of integer operands computes before it rounds its result.
std::string unrounded_result(NodeList& list, const GraphIndex& index, const Layer& layer, const std::string& input);

}  // namespace regio
