#include "tools/libregio/edit/graph/tuned_network.hpp"

#include <algorithm>

#include "core/parts.hpp"
#include "core/text.hpp"
#include "core/variable.hpp"
#include "schema/tensor_stream.hpp"

namespace regio {
namespace {

bool gives(const Node& node, const std::string& output) { return !node.outputs.empty() && node.outputs[0] == output; }

/// Subgraphs are shared with other networks, so those on the way are copied. False if no node gives `output`.
bool replace_producer(Graph& graph, const std::string& output, const std::vector<Node>& nodes, Names& detached) {
  const auto place = std::ranges::find_if(graph.nodes, [&](const Node& node) { return gives(node, output); });
  if (place != graph.nodes.end()) {
    detached.insert(place->inputs.begin(), place->inputs.end());
    graph.nodes.insert(graph.nodes.erase(place), nodes.begin(), nodes.end());
    return true;
  }
  for (Node& holder : graph.nodes) {
    for (auto& [name, attribute] : holder.attributes) {
      auto* subgraph = std::get_if<std::shared_ptr<const Graph>>(&attribute);
      if (subgraph == nullptr) continue;
      auto copy = std::make_shared<Graph>(**subgraph);
      if (!replace_producer(*copy, output, nodes, detached)) continue;
      *subgraph = std::move(copy);
      return true;
    }
  }
  return false;
}

void collect_names(const Graph& graph, Names& names) {
  for (const auto& [name, tensor] : graph.initializers) names.insert(name);
  for (const Port& input : graph.inputs) names.insert(input.name);
  for (const Node& node : graph.nodes) {
    names.insert(node.outputs.begin(), node.outputs.end());
    for (const Graph* subgraph : subgraphs_of(node)) collect_names(*subgraph, names);
  }
}

}  // namespace

void TunedNetwork::set_weight(const std::string& name, Tensor tensor) {
  // Old files list their initializers among the inputs, with a shape.
  for (Port& port : network.graph.inputs) {
    if (port.name == name) port.shape.reset();
  }
  network.graph.initializers[name] = std::move(tensor);
  changed_weights.insert(name);
}

void TunedNetwork::drop_adapters(const std::function<bool(const LoraSite&)>& is_dropped) {
  if (!kLoraPart.is_built) return;
  Names unused;
  for (const LoraSite& site : adapters) unused.insert({site.down(), site.up()});
  std::erase_if(adapters, is_dropped);
  for (const LoraSite& site : adapters) {
    unused.erase(site.down());
    unused.erase(site.up());
  }
  for (const std::string& name : unused) {
    network.graph.initializers.erase(name);
    changed_weights.erase(name);
  }
}

void TunedNetwork::splice(const std::string& output, const std::vector<Node>& nodes) {
  for (const Node& node : nodes) changed_nodes.insert(node.outputs[0]);
  std::vector<Node>& all = network.graph.nodes;
  if (!replace_producer(network.graph, output, nodes, detached)) all.insert(all.end(), nodes.begin(), nodes.end());
}

std::string TunedNetwork::unused_name(const std::string& stem) {
  if (used_names.empty()) collect_names(network.graph, used_names);
  std::string name = stem;
  for (int number = 2; !used_names.insert(name).second; ++number) name = text("{}_{}", stem, number);
  return name;
}

bool are_identical(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.shape() == b.shape() && bytes_of(a) == bytes_of(b);
}

Tensor transposed(const Tensor& matrix) {
  return laid_out(matrix, {1, 0}).reshaped({matrix.shape()[1], matrix.shape()[0]});
}

Node make_node(std::string op, std::vector<std::string> inputs, const std::string& output, Attributes attributes) {
  return {.name = "regio/" + output,
          .op = std::move(op),
          .inputs = std::move(inputs),
          .outputs = {output},
          .attributes = std::move(attributes)};
}

}  // namespace regio
