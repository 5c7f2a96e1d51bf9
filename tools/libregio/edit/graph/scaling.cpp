#include "tools/libregio/edit/graph/scaling.hpp"

#include <algorithm>

#include "tools/libregio/edit/graph/node_list.hpp"

namespace regio {
namespace {

/// Adapters find their layers by the names of values.
void follow_in_adapters(TunedNetwork& tuned, const Node& before, const Node& after) {
  for (LoraSite& site : tuned.adapters) {
    if (site.node != before.outputs[0]) continue;
    if (site.input == before.inputs[0]) site.input = after.inputs[0];
    site.node = site.result = after.outputs[0];
  }
}

}  // namespace

std::optional<ScaledValue> scaled_value(const GraphIndex& index, const std::string& value) {
  const Node* division = index.producer(value);
  const Node* shift = is_scaling(division) ? index.producer(division->inputs[0]) : nullptr;
  if (!is_scaling(shift)) return std::nullopt;
  const Tensor* offsets = index.initializer(shift->inputs[1]);
  const Tensor* divisors = index.initializer(division->inputs[1]);
  if (offsets == nullptr || divisors == nullptr) return std::nullopt;
  return ScaledValue{shift->inputs[0], shift->inputs[1], division->inputs[1]};
}

std::optional<DType> dense_type(const GraphIndex& index) {
  std::optional<DType> type;
  for (const Node* node : index.nodes()) {
    for (const Layer& layer : layers_at(index, *node)) {
      const bool is_dense = !layer.plain.empty() && !layer.convolves() && !layer.weight.quantised;
      if (!is_dense || type.value_or(layer.weight.type) != layer.weight.type) return std::nullopt;
      type = layer.weight.type;
    }
  }
  return type == DType::Float32 || type == DType::Float64 ? type : std::nullopt;
}

bool can_scale(const GraphIndex& index, const Scaling& place) {
  const Node* node = index.producer(place.node);
  if (!index.is_outer_result(place.node) || node->outputs[0] != place.node || !subgraphs_of(*node).empty())
    return false;
  if (place.slot) return *place.slot >= 0 && *place.slot < std::ssize(node->inputs);
  return node->outputs.size() == 1 && !node->inputs.empty() && index.readers(place.node).empty();
}

void add_scaling(TunedNetwork& tuned, const Scaling& scaling) {
  require_built<kTablesPart>();
  const Graph before = tuned.network.graph;
  const GraphIndex index(before);
  const std::optional<DType> type = dense_type(index);
  if (!type || !can_scale(index, scaling)) fail("\"{}\" is no place for a scaling", scaling.node);
  const auto store = [&](const std::string& name, const std::vector<float>& numbers) {
    tuned.set_weight(name, Tensor::of({std::ssize(numbers)}, numbers).cast(*type));
    return name;
  };
  if (const std::optional<ScaledValue> old = scaling.slot ? std::nullopt : scaled_value(index, scaling.node)) {
    store(old->offsets, scaling.offsets);
    store(old->divisors, scaling.divisors);
    return;
  }

  NodeList list(tuned, "scaled");
  const auto scaled = [&](const std::string& x) {
    const std::string offsets = store(tuned.unused_name(text("{}.offsets", kScalingPrefix)), scaling.offsets);
    const std::string divisors = store(tuned.unused_name(text("{}.divisors", kScalingPrefix)), scaling.divisors);
    return list.add("Div", {list.add("Sub", {x, offsets}), divisors});
  };
  const Node& old = *index.producer(scaling.node);
  Node node = old;
  if (scaling.slot) {
    node.inputs[*scaling.slot] = scaled(old.inputs[*scaling.slot]);
    list.nodes.push_back(node);
  } else {
    node.outputs[0] = list.new_name();
    list.nodes.push_back(node);
    scaled(node.outputs[0]);
  }
  list.replace(scaling.node);
  follow_in_adapters(tuned, old, node);
  tuned.scalings.emplace(tuned.head_edits.size(), scaling);
}

}  // namespace regio
