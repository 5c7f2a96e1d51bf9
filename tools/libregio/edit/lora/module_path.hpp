// Which PyTorch module a node comes from. Exporters lose the names of many weights, but leave traces of their modules.
#pragma once

#include "tools/libregio/edit/graph/layer.hpp"

namespace regio {

/// The module whose `forward` made the node, such as "model.layers.0.mlp.up_proj". Empty where the file does not tell.
std::string scope_of(const Node& node);

/// A node's name lacks the modules that were not called, such as a ModuleDict. The names of parameters show them, for
/// the modules around those parameters too.
class Scopes {
 public:
  explicit Scopes(const GraphIndex& index);
  /// As `scope_of`, with those modules. Empty where the file's names contradict each other.
  std::string of(const Node& node) const;

 private:
  std::map<std::string, std::string> paths_;  ///< By scope, both with a final dot.
};

/// A layer's module as the node's metadata, or the name of its weight or its bias, states it. That is surer than a
/// node's name. Empty where none does.
std::string stated_module(const GraphIndex& index, const Layer& layer);
/// TorchScript's exporter calls the second call of a module "a_1". Gives "a" for that, and other paths as they are.
std::string without_call_number(const std::string& path);

}  // namespace regio
