#include "geometry/train/tuned_network.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace regio {

void TunedNetwork::set_weight(const std::string& name, Tensor tensor) {
  // Old files list their initializers among the inputs, with a shape.
  for (Port& port : network.graph.inputs) {
    if (port.name == name) port.shape.reset();
  }
  network.graph.initializers[name] = std::move(tensor);
  changed_weights.insert(name);
}

void TunedNetwork::splice(const std::string& output, std::vector<Node> nodes) {
  std::vector<Node>& all = network.graph.nodes;
  auto place =
      std::ranges::find_if(all, [&](const Node& node) { return !node.outputs.empty() && node.outputs[0] == output; });
  if (place != all.end()) place = all.erase(place);
  for (Node& node : nodes) {
    changed_nodes.insert(node.outputs[0]);
    place = all.insert(place, std::move(node)) + 1;
  }
}

std::string TunedNetwork::unused_name(const std::string& stem) const {
  const Graph& graph = network.graph;
  const auto used = [&](const std::string& name) {
    return graph.initializers.contains(name) || std::ranges::count(graph.inputs, name, &Port::name) > 0 ||
           std::ranges::any_of(graph.nodes, [&](const Node& node) { return std::ranges::count(node.outputs, name); });
  };
  std::string name = stem;
  for (int number = 2; used(name); ++number) name = text("{}_{}", stem, number);
  return name;
}

Node make_node(std::string op, std::vector<std::string> inputs, const std::string& output, Attributes attributes) {
  return {.name = "regio/" + output,
          .op = std::move(op),
          .inputs = std::move(inputs),
          .outputs = {output},
          .attributes = std::move(attributes)};
}

}  // namespace regio
