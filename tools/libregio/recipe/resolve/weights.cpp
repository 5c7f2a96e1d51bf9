#include "tools/libregio/recipe/resolve/weights.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "schema/tensor_stream.hpp"
#include "tools/libregio/recipe/probe/fixed_tensors.hpp"
#include "tools/libregio/session/pattern.hpp"

namespace regio {
namespace {

/// The positions of the layers on the way to the output, the last first. Quantised layers count, adapters do not.
std::vector<int64_t> layer_positions(const GraphIndex& index, const WeightUses& uses, const std::string& output,
                                     const Names& adapters) {
  const Names needed = index.needed_for({output});
  std::set<int64_t> positions;
  for (const auto& [name, use] : uses) {
    if (use.is_layer && needed.contains(name) && !adapters.contains(name)) positions.insert(use.position);
  }
  for (int64_t position = 0; position < std::ssize(index.nodes()); ++position) {
    for (const Layer& layer : layers_at(index, *index.nodes()[position])) {
      if (!uses.contains(layer.weight.name) && needed.contains(layer.node)) positions.insert(position);
    }
  }
  return {positions.rbegin(), positions.rend()};
}

/// Pairs of parameters that are one in the original model: an exporter folds the Transpose of a tied weight into a
/// copy.
std::map<std::string, std::string> find_transposed_copies(const GraphIndex& index, const WeightUses& uses) {
  std::map<std::string, std::string> copies;
  std::map<std::string, std::string> by_corners;  // a transpose keeps the first and the last element
  for (const auto& [name, use] : uses) {
    const Tensor& tensor = *index.initializer(name);
    if ((!use.is_layer && !use.is_table) || tensor.rank() != 2) continue;
    const std::string_view bytes = bytes_of(tensor);
    const size_t width = element_bytes(tensor.dtype());
    const std::string corners =
        text("{} {}{}", bytes.size(), bytes.substr(0, width), bytes.substr(bytes.size() - width));
    const auto [other, is_first] = by_corners.emplace(corners, name);
    if (is_first || !are_transposed_copies(tensor, *index.initializer(other->second))) continue;
    copies[use.is_table ? other->second : name] = use.is_table ? name : other->second;
    by_corners.erase(other);
  }
  return copies;
}

/// Both of a pair train if either was chosen and neither is frozen; the original then stands for the two.
void tie_copies(const GraphIndex& index, const WeightUses& uses,
                const std::function<bool(const std::string&)>& is_frozen, const Names& added, Resolution& result) {
  const auto choice_of = [&](const std::string& name) {
    return std::ranges::find(result.weights, name, &WeightChoice::name);
  };
  const auto is_old_matrix = [&](const WeightChoice& weight) {
    return weight.trains && weight.shape.size() == 2 && !added.contains(weight.name);
  };
  if (std::ranges::none_of(result.weights, is_old_matrix)) return;
  for (const auto& [copy_name, original_name] : find_transposed_copies(index, uses)) {
    WeightChoice& copy = *choice_of(copy_name);
    WeightChoice& original = *choice_of(original_name);
    original.trains = (original.trains || copy.trains) && !is_frozen(copy_name) && !is_frozen(original_name);
    copy.trains = false;
    copy.reason = text("a transposed copy of \"{}\", which it follows", original_name);
    if (!original.trains) continue;
    original.reason = uses.at(original_name).reason;
    result.recipe.edits.tied[copy_name] = original_name;
    result.notes.push_back(
        text("\"{}\" is a transposed copy of \"{}\", so the two train as one.", copy_name, original_name));
  }
}

std::optional<std::string> problem_with(const Resolution& result, const Trainables& asked, bool everything) {
  for (const std::string* pattern : {&asked.pattern, &asked.freeze}) {
    const auto matches = name_matcher(*pattern);
    const auto is_match = [&](const WeightChoice& weight) { return weight.uses > 0 && matches(weight.name); };
    // Under LoRA, what is frozen may be a quantised weight, which is not in the list.
    if (pattern->empty() || (pattern == &asked.freeze && !result.recipe.edits.adapters.empty())) continue;
    if (std::ranges::none_of(result.weights, is_match)) {
      return text("\"{}\" matches no float weight that the model uses; `inspect` lists them", *pattern);
    }
  }
  if (std::ranges::any_of(result.weights, &WeightChoice::trains)) return std::nullopt;
  if (!asked.freeze.empty()) return "Trainables::freeze leaves no weight to train";
  return text(
      "{}: choose weights by Trainables::pattern, add a head by TrainOptions::head_classes, or use LoRA (Lora::rank), "
      "which also suits quantised weights",
      everything ? "the model has no float weight that is used as a parameter"
                 : "the chosen part of the model has no float weight");
}

void note_choice(Resolution& result) {
  int64_t tensors = 0;
  int64_t values = 0;
  std::string filters;
  for (const WeightChoice& weight : result.weights) {
    tensors += weight.trains ? 1 : 0;
    values += weight.trains ? element_count(weight.shape) : 0;
    if (weight.reason == kSignalFilter) filters += text("{}\"{}\"", filters.empty() ? "" : ", ", weight.name);
  }
  if (!filters.empty()) {
    result.notes.push_back(
        text("Took {} for fixed signal filters, which stay; Trainables::pattern can choose them.", filters));
  }
  result.notes.push_back(text("Training {} values in {} of {} float tensors.", values, tensors, result.weights.size()));
}

}  // namespace

void choose_weights(const ReadyNetwork& network, const LoweredRoles& roles, const Trainables& asked,
                    Resolution& result) {
  Edits& edits = result.recipe.edits;
  const GraphIndex index(network.graph());
  const WeightUses uses = weight_uses(network.network(), index, roles);
  Names adapters;  // also those of an adapter file, which need not train
  for (const LoraSite& site : network.tuned().adapters) adapters.insert({site.down(), site.up()});
  Names added = edits.new_head;
  if (!edits.adapters.empty()) added.insert(adapters.begin(), adapters.end());

  const Names needed = index.needed_for(output_names(index.graph()));
  const std::vector<int64_t> layers = layer_positions(index, uses, edits.output, adapters);
  const auto last_layers = std::min<size_t>(std::max<int64_t>(asked.last_layers, asked.head ? 1 : 0), layers.size());
  const bool everything =
      asked.pattern.empty() && !asked.head && !asked.biases && asked.last_layers == 0 && edits.adapters.empty();
  const auto is_named = name_matcher(asked.pattern);
  const auto is_frozen = name_matcher(asked.freeze);

  for (const auto& [name, use] : uses) {
    const Tensor& tensor = *index.initializer(name);
    WeightChoice& weight =
        result.weights.emplace_back(WeightChoice{name, tensor.dtype(), tensor.shape(), false, use.reason});
    weight.uses = needed.contains(name) ? std::max<int64_t>(std::ssize(index.readers(name)), 1) : 0;
    const bool is_in_last_layers =
        last_layers > 0 && use.position >= layers[last_layers - 1] && !adapters.contains(name);
    const bool by_structure = use.is_parameter && (everything || (asked.biases && use.is_bias) || is_in_last_layers);
    if (!needed.contains(name)) {
      weight.reason = "no output depends on it";
    } else if (is_frozen(name)) {
      weight.reason += ", frozen";
    } else if (added.contains(name)) {
      weight.trains = true;
      weight.reason = edits.new_head.contains(name) ? "the new head" : "an adapter";
    } else {
      weight.trains = is_named(name) || by_structure;
      if (weight.trains != use.is_parameter) weight.reason += weight.trains ? ", chosen by name" : ", not chosen";
      edits.trains_body |= weight.trains && use.is_layer && !layers.empty() && use.position < layers[0];
    }
  }
  tie_copies(index, uses, is_frozen, added, result);
  for (const WeightChoice& weight : result.weights) {
    if (weight.trains) edits.trained.insert(weight.name);
  }
  result.problem = problem_with(result, asked, everything);
  note_choice(result);
}

}  // namespace regio
