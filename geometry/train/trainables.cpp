#include "geometry/train/trainables.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "geometry/train/pattern.hpp"
#include "geometry/train/session.hpp"
#include "geometry/train/weight_uses.hpp"

namespace regio {
namespace {

using WeightUses = std::map<std::string, WeightUse>;

/// The positions of the layers on the way to `output`, the last first. Quantised layers count, adapters do not.
std::vector<int64_t> layer_positions(const GraphIndex& index, const WeightUses& uses, const FreshWeights& fresh,
                                     const std::string& output) {
  const Names needed = index.needed_for({output});
  std::set<int64_t> positions;
  for (const auto& [name, use] : uses) {
    if (use.is_layer && needed.contains(name) && !fresh.adapters.contains(name)) positions.insert(use.position);
  }
  for (const auto& [node, position] : index.nodes()) {
    if (!is_op(node, "MatMul Gemm Conv MatMulInteger ConvInteger") || node->outputs.empty()) continue;
    const std::optional<WeightPath> weight = index.weight_behind(input_of(*node, 1));
    if (weight && !uses.contains(weight->name) && needed.contains(node->outputs[0])) positions.insert(position);
  }
  return {positions.rbegin(), positions.rend()};
}

}  // namespace

TrainableChoice choose_trainables(const Network& network, const Trainables& asked, const FreshWeights& fresh,
                                  const std::string& output) {
  const GraphIndex index(network.graph);
  const WeightUses uses = weight_uses(network, index);
  const Names needed = index.needed_for(output_names(network.graph));
  const std::vector<int64_t> layers = layer_positions(index, uses, fresh, output);
  const auto last_layers = std::min<size_t>(std::max<int64_t>(asked.last_layers, asked.head ? 1 : 0), layers.size());
  const bool everything =
      asked.pattern.empty() && !asked.head && !asked.biases && asked.last_layers == 0 && fresh.adapters.empty();
  const auto matches = name_matcher(asked.pattern);

  TrainableChoice choice;
  bool matched = false;
  for (const auto& [name, use] : uses) {
    const Tensor& tensor = *index.initializer(name);
    WeightChoice weight{name, tensor.dtype(), tensor.shape(),
                        true, use.reason,     static_cast<int64_t>(index.readers(name).size())};
    const bool by_name = needed.contains(name) && matches(name);
    const bool by_structure =
        everything || (asked.biases && use.is_bias) || (last_layers > 0 && use.position >= layers[last_layers - 1]);
    matched |= by_name;
    if (fresh.head.contains(name) || fresh.adapters.contains(name)) {
      weight.reason = fresh.head.contains(name) ? "the new head" : "an adapter";
    } else if (!needed.contains(name)) {
      weight.trains = false;
      weight.reason = "no output depends on it";
    } else {
      weight.trains = by_name || (use.is_parameter && by_structure);
      if (weight.trains != use.is_parameter) weight.reason += weight.trains ? ", chosen by name" : ", not chosen";
      choice.changes_backbone |= weight.trains && use.is_layer && !layers.empty() && use.position < layers[0];
    }
    choice.weights.push_back(std::move(weight));
  }
  if (!asked.pattern.empty() && !matched) {
    choice.problem = text("\"{}\" matches no float weight that the model uses; `inspect` lists them", asked.pattern);
  } else if (std::ranges::none_of(choice.weights, &WeightChoice::trains)) {
    choice.problem = text("{}: choose weights by name, add a head, or use LoRA, which also suits quantised weights",
                          everything ? "the model has no float weight that is used as a parameter"
                                     : "the chosen part of the model has no float weight");
  }
  return choice;
}

}  // namespace regio
