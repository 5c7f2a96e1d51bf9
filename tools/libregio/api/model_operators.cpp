#include <algorithm>
#include <set>

#include "tools/libregio/api/model_state.hpp"

namespace regio {

std::vector<std::string> Model::operators() const {
  const Network& network = state_->network->network();
  std::set<std::string> names;
  const auto add = [&](const Node& node) {
    const auto defines_it = [&](const Function& function) {
      return function.name == node.op && function.domain == node.domain && function.overload == node.overload;
    };
    if (!node.op.empty() && std::ranges::none_of(network.functions, defines_it)) names.insert(node.op);
  };
  for (const Node& node : network.graph.nodes) visit_nested(node, add);
  for (const Function& function : network.functions) {
    for (const Node& node : function.body.nodes) visit_nested(node, add);
    visit_nested({.attributes = function.defaults}, add);  // a default may be a graph
  }
  return {names.begin(), names.end()};
}

}  // namespace regio
