// Which PyTorch module a node comes from. Exporters lose the names of many weights, but leave traces of their modules.
#pragma once

#include "tools/libregio/edit/graph/layer.hpp"

namespace regio {

/// The module whose `forward` made the node, such as "model.layers.0.mlp.up_proj". Empty where the file does not tell.
std::string scope_of(const Node& node);
/// The same for a layer, where the names of its weight and its bias may tell more.
std::string module_of(const GraphIndex& index, const Layer& layer);
/// TorchScript's exporter calls the second call of a module "a_1". Gives "a" for that, and other paths as they are.
std::string without_call_number(const std::string& path);

}  // namespace regio
