#include "core/ir/graph.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace regio {

std::string node_label(const Node& node) {
  const auto named = std::ranges::find_if_not(node.outputs, &std::string::empty);
  return text("node \"{}\" ({})", node.name.empty() && named != node.outputs.end() ? *named : node.name, node.op);
}

std::vector<const Graph*> subgraphs_of(const Node& node) {
  std::vector<const Graph*> graphs;
  for (const auto& [name, attribute] : node.attributes) {
    if (const auto* graph = std::get_if<std::shared_ptr<const Graph>>(&attribute)) graphs.push_back(graph->get());
  }
  return graphs;
}

void visit_nested(const Node& root, const std::function<void(const Node&)>& visit) {
  for (std::vector<const Node*> pending{&root}; !pending.empty();) {
    const Node& node = *pending.back();
    pending.pop_back();
    visit(node);
    for (const Graph* graph : subgraphs_of(node)) {
      for (const Node& inner : graph->nodes) pending.push_back(&inner);
    }
  }
}

}  // namespace regio
