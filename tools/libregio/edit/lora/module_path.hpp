// Which PyTorch module a node comes from. Exporters lose the names of many weights, but leave traces of their modules.
#pragma once

#include "tools/libregio/edit/graph/layer.hpp"

namespace regio {

/// The module whose `forward` made the node, such as "model.layers.0.mlp.up_proj". Empty where the file does not tell.
std::string scope_of(const Node& node);
/// A layer's module as the node's metadata, or the name of its weight or its bias, states it. That is surer than a
/// node's name. Empty where none does.
std::string stated_module(const GraphIndex& index, const Layer& layer);
/// TorchScript's exporter calls the second call of a module "a_1". Gives "a" for that, and other paths as they are.
std::string without_call_number(const std::string& path);

}  // namespace regio
