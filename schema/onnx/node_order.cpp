#include "schema/onnx/node_order.hpp"

#include <string_view>
#include <unordered_map>

#include "core/text.hpp"

namespace regio {
namespace {

/// The node that defines each name, or one of these.
using Producers = std::unordered_map<std::string_view, int64_t>;
constexpr int64_t kGiven = -1;
constexpr int64_t kOuter = -2;

Producers producers_of(const Graph& graph) {
  Producers producers;
  for (const Port& input : graph.inputs) {
    if (!producers.emplace(input.name, kGiven).second) fail("input \"{}\" is declared twice", input.name);
  }
  for (const auto& [name, tensor] : graph.initializers) producers.emplace(name, kGiven);
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const std::string& name : graph.nodes[i].outputs) {
      if (!name.empty() && !producers.emplace(name, i).second) {
        fail("{} defines \"{}\" a second time", node_label(graph.nodes[i]), name);
      }
    }
  }
  return producers;
}

}  // namespace

OuterReads sort_nodes(Graph& graph, const std::map<size_t, OuterReads>& subgraph_reads) {
  Producers producers = producers_of(graph);
  OuterReads outer;
  enum class Visit : uint8_t { Waiting, Open, Placed };
  std::vector<Visit> visits(graph.nodes.size(), Visit::Waiting);
  std::vector<size_t> order;
  struct Frame {
    size_t node;
    size_t next_read;  ///< Counts its inputs, and then what its subgraphs read.
  };
  std::vector<Frame> stack;  // not recursion: a chain may be a million nodes long

  for (size_t root = 0; root < graph.nodes.size(); ++root) {
    if (visits[root] == Visit::Waiting) stack.push_back({root, 0});
    while (!stack.empty()) {
      const size_t at = stack.back().node;
      const size_t read = stack.back().next_read++;
      const Node& node = graph.nodes[at];
      const auto nested = subgraph_reads.find(at);
      visits[at] = Visit::Open;
      if (read == node.inputs.size() + (nested == subgraph_reads.end() ? 0 : nested->second.size())) {
        visits[at] = Visit::Placed;
        order.push_back(at);
        stack.pop_back();
        continue;
      }
      const OuterRead* inner = read < node.inputs.size() ? nullptr : &nested->second[read - node.inputs.size()];
      const std::string& name = inner != nullptr ? inner->name : node.inputs[read];
      if (name.empty()) continue;
      const auto [entry, is_new] = producers.emplace(name, kOuter);
      const int64_t producer = entry->second;
      if (is_new) outer.push_back({name, inner != nullptr ? inner->reader : node_label(node)});
      if (producer < 0 || visits[producer] == Visit::Placed) continue;
      if (visits[producer] == Visit::Open) {
        fail("the graph has a cycle: {} reads \"{}\", which depends on that node", node_label(node), name);
      }
      stack.push_back({static_cast<size_t>(producer), 0});
    }
  }
  for (const Port& output : graph.outputs) {
    if (producers.emplace(output.name, kOuter).second) outer.push_back({output.name, "the list of outputs"});
  }

  std::vector<Node> sorted;
  sorted.reserve(order.size());
  for (const size_t at : order) sorted.push_back(std::move(graph.nodes[at]));
  graph.nodes = std::move(sorted);
  return outer;
}

}  // namespace regio
