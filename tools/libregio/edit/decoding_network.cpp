#include "tools/libregio/edit/decoding_network.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "tools/libregio/edit/graph/joining.hpp"
#include "tools/libregio/session/joined_names.hpp"

namespace regio {
namespace {

/// Makes each softmax that the past's keys lead to add kSlotMask. False, with the graph as it was, if they also reach
/// the scores of the tokens in another way, as through an operator for attention.
bool mask_slots(Graph& graph, const std::vector<Port>& pasts) {
  Names of_keys;
  for (const Port& past : pasts) {
    if (hints::kCachedKeys.fits(past.name)) of_keys.insert(past.name);
  }
  const size_t layers = of_keys.size();
  std::vector<Node> nodes;
  for (Node node : graph.nodes) {
    if (std::ranges::any_of(elements_read(node), [&](const std::string& name) { return of_keys.contains(name); })) {
      if (node.op == "Softmax" && node.outputs.size() == 1) {
        nodes.push_back(make_node("Add", {node.inputs[0], kSlotMask}, node.outputs[0] + "/masked"));
        node.inputs[0] = nodes.back().outputs[0];
      } else {
        of_keys.insert(node.outputs.begin(), node.outputs.end());
      }
    }
    nodes.push_back(std::move(node));
  }
  if (layers == 0 || of_keys.contains(kCachedLogits) || nodes.size() != graph.nodes.size() + layers) return false;
  graph.nodes = std::move(nodes);
  return true;
}

/// The other operands of these operators only say which elements to take.
bool only_arranges(const Node& node) { return node.op == "Reshape" || node.op == "Expand" || node.op == "Slice"; }

/// Sorts what the nodes that depend on the tokens read from the others.
void find_borders(const Graph& graph, Names tokens, DecodingNetwork& found) {
  const GraphIndex index(graph);
  const Names of_tokens = index.computed_from(std::move(tokens));
  const Names of_source = index.computed_from({kEncoded});
  const Names needed = index.needed_for(output_names(graph));
  Names of_shapes;
  Names seen;
  for (const Node& node : graph.nodes) {
    const std::vector<std::string> read = elements_read(node);
    const auto is_of_shapes = [&](const std::string& name) { return of_shapes.contains(name); };
    const auto is_of_tokens = [&](const std::string& name) { return of_tokens.contains(name); };
    if (has_operand(node, OperandRole::Form) || std::ranges::any_of(read, is_of_shapes))
      of_shapes.insert(node.outputs.begin(), node.outputs.end());
    if (std::ranges::none_of(node.outputs, [&](const std::string& name) { return needed.contains(name); }) ||
        std::ranges::none_of(read, is_of_tokens)) {
      continue;
    }
    for (const std::string& name : read) {
      if (is_of_tokens(name) || !index.is_outer_result(name) || only_arranges(node) || !seen.insert(name).second)
        continue;
      if (of_source.contains(name)) {
        found.source_values.push_back(name);
      } else if (is_of_shapes(name) && !index.is_activation(name)) {
        found.shape_values.push_back(name);
      }
    }
  }
}

}  // namespace

DecodingNetwork decoding_network(const ReadyNetwork& model) {
  const std::vector<Port>& pasts = model.tuned().joining->pasts;
  const auto network = std::make_shared<Network>(model.network());
  Graph& graph = network->graph;
  DecodingNetwork found;
  Names tokens{kDecoderIds};
  if (!pasts.empty()) {
    graph.inputs.insert(graph.inputs.begin(), pasts.begin(), pasts.end());
    graph.outputs = {{kCachedLogits}};
    for (const auto& [own, name] : model.tuned().joining->sections.back().names) {
      if (own == name && hints::kPresent.fits(name)) graph.outputs.push_back({name});
    }
    for (const Port& past : pasts) tokens.insert(past.name);
    found.masks_slots = mask_slots(graph, pasts);
  }
  std::vector<Node> needed;  // each new position lowers a few of them, after a walk through all
  for (const Node* node : needed_nodes(graph, output_names(graph))) needed.push_back(*node);
  graph.nodes = std::move(needed);
  find_borders(graph, std::move(tokens), found);
  if (found.source_values.empty()) fail("the model's decoder reads nothing of its encoder");
  found.network =
      std::make_shared<const SharedNetwork>(network, model.tuned().source, model.limits(), model.custom_rules());
  return found;
}

}  // namespace regio
