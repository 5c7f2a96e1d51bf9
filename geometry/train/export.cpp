#include "geometry/train/export.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "geometry/train/learner.hpp"
#include "geometry/train/lora.hpp"
#include "schema/onnx_writer.hpp"

namespace regio {

Tensor finite_weight(const Parameter& parameter) {
  Tensor weight = peek(*parameter.weight);
  if (first_non_finite(weight) >= 0) {
    fail("weight \"{}\" is not finite, so it is not saved; try a lower learning rate", parameter.name);
  }
  return weight;
}

std::map<std::string, PendingTensor> changed_weights(const TunedNetwork& tuned,
                                                     const std::vector<Parameter>& parameters) {
  const Tensors& stored = tuned.network.graph.initializers;
  std::map<std::string, PendingTensor> weights;
  for (const std::string& name : tuned.changed_weights) weights[name] = pending(name, stored.at(name));
  for (const Parameter& parameter : parameters) {
    weights[parameter.name] = {parameter.name, stored.at(parameter.name).dtype(), parameter.weight->shape(),
                               [&parameter] { return finite_weight(parameter); }};
  }
  return weights;
}

void export_onnx(const ReadyNetwork& network, const std::vector<Parameter>& parameters, const std::string& path) {
  TunedNetwork tuned = network.tuned();
  check_onnx_destination(*tuned.source, path);
  std::map<std::string, PendingTensor> weights = changed_weights(tuned, parameters);
  for (const LoraSite& site : network.tuned().adapters) {
    if (!site.weight.editable) {
      wire_adapter(tuned, site);
      continue;
    }
    const std::string& name = site.weight.name;
    PendingTensor& weight =
        weights.try_emplace(name, pending(name, network.graph().initializers.at(name))).first->second;
    weight.fetch = [&network, &site, base = weight.fetch, down = weights.at(site.down()), up = weights.at(site.up())] {
      const Tensor plain = base();
      Tensor merged = merged_weight(site, plain, down.fetch(), up.fetch());
      network.release_pages(plain);
      return merged;
    };
    weights.erase(site.down());
    weights.erase(site.up());
  }

  OnnxEdits edits{.metadata = tuned.network.metadata};
  for (auto& [name, weight] : weights) edits.initializers.push_back(std::move(weight));
  for (const Node& node : tuned.network.graph.nodes) {
    if (!node.outputs.empty() && tuned.changed_nodes.contains(node.outputs[0])) edits.nodes.push_back(node);
  }
  if (!tuned.head_edits.empty()) edits.outputs = tuned.network.graph.outputs;
  write_onnx(*tuned.source, edits, path);
}

}  // namespace regio
