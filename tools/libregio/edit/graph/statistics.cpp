#include "tools/libregio/edit/graph/statistics.hpp"

namespace regio {
namespace {

bool is_only_statistic(const GraphIndex& index, const std::string& name) {
  for (const Node* reader : index.readers(name)) {
    for (size_t slot = 0; slot < reader->inputs.size(); ++slot) {
      if (reader->inputs[slot] == name && role_of(*reader, slot) != OperandRole::Statistic) return false;
    }
  }
  return true;
}

}  // namespace

Names separate_statistics(TunedNetwork& tuned) {
  const Graph before = tuned.network.graph;
  const GraphIndex index(before);
  std::map<std::string, std::string> own_names;  // a layer that runs twice keeps one set
  Names statistics;
  for (const Node* node : index.nodes()) {
    if (!has_operand(*node, OperandRole::Statistic)) continue;
    Node edited = *node;
    for (size_t slot = 0; slot < node->inputs.size(); ++slot) {
      const std::string& name = node->inputs[slot];
      const std::optional<WeightPath> path = index.weight_behind(name);
      if (role_of(*node, slot) != OperandRole::Statistic || !path || path->quantised) continue;
      const auto [own, is_new] = own_names.try_emplace(name, name);
      if (is_new && (path->name != name || !is_only_statistic(index, name))) {
        own->second = tuned.unused_name(name);
        tuned.set_weight(own->second, before.initializers.at(path->name).cast(path->type).clone());
      }
      edited.inputs[slot] = own->second;
      statistics.insert(own->second);
    }
    if (edited.inputs != node->inputs) tuned.splice(node->outputs[0], {edited});
  }
  return statistics;
}

}  // namespace regio
