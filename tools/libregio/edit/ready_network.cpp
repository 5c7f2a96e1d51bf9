#include "tools/libregio/edit/ready_network.hpp"

#include "tools/libregio/edit/lora/lora.hpp"

namespace regio {
namespace {

std::shared_ptr<const Network> with_edits_wired(const std::shared_ptr<const TunedNetwork>& tuned) {
  if (tuned->adapters.empty() && tuned->copies.empty()) return {tuned, &tuned->network};
  TunedNetwork wired = *tuned;
  wire_adapters(wired, tuned->adapters);
  Graph& graph = wired.network.graph;
  for (const auto& [name, original] : tuned->copies) {
    graph.initializers.erase(name);
    std::erase_if(graph.inputs, [&, &copy = name](const Port& input) { return input.name == copy; });
    graph.nodes.insert(graph.nodes.begin(),
                       make_node(tuned->is_plain_copy(name) ? "Identity" : "Transpose", {original}, name));
  }
  return std::make_shared<const Network>(std::move(wired.network));
}

}  // namespace

ReadyNetwork::ReadyNetwork(const std::shared_ptr<const TunedNetwork>& tuned)
    : SharedNetwork(with_edits_wired(tuned), tuned->source, tuned->limits, tuned->custom_rules), tuned_(tuned) {}

}  // namespace regio
