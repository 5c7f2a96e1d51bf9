#include "tools/libregio/recipe/resolve/weights.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "schema/tensor_stream.hpp"
#include "tools/libregio/edit/graph/joining.hpp"
#include "tools/libregio/edit/lora/module_path.hpp"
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

WeightChoice& choice_of(const std::string& name, Resolution& result) {
  return *std::ranges::find(result.weights, name, &WeightChoice::name);
}

/// Both of a pair train if either was chosen and neither is frozen; the original then stands for the two.
WeightChoice& follow(const std::string& copy_name, const std::string& original_name, const char* kind,
                     const std::function<bool(const std::string&)>& is_frozen, Resolution& result) {
  WeightChoice& copy = choice_of(copy_name, result);
  WeightChoice& original = choice_of(original_name, result);
  original.trains = (original.trains || copy.trains) && !is_frozen(copy_name) && !is_frozen(original_name);
  copy.trains = false;
  copy.reason = text("{} of \"{}\", which it follows", kind, original_name);
  return original;
}

void tie_copies(const GraphIndex& index, const WeightUses& uses,
                const std::function<bool(const std::string&)>& is_frozen, const Names& added, Resolution& result) {
  const auto is_old_matrix = [&](const WeightChoice& weight) {
    return weight.trains && weight.shape.size() == 2 && !added.contains(weight.name);
  };
  if (std::ranges::none_of(result.weights, is_old_matrix)) return;
  for (const auto& [copy_name, original_name] : find_transposed_copies(index, uses)) {
    WeightChoice& original = follow(copy_name, original_name, "a transposed copy", is_frozen, result);
    if (!original.trains) continue;
    original.reason = uses.at(original_name).reason;
    result.recipe.edits.tied[copy_name] = original_name;
    result.notes.push_back(
        text("\"{}\" is a transposed copy of \"{}\", so the two train as one.", copy_name, original_name));
  }
}

/// The parameters that only this branch reads, by module, in the order of their use.
std::map<std::string, std::vector<std::string>> own_parameters(const GraphIndex& index, const WeightUses& uses,
                                                               const Graph& branch) {
  std::map<std::string, std::vector<std::string>> own;
  std::map<std::string, size_t> reads;
  for (const Node& outer : branch.nodes) {
    visit_nested(outer, [&](const Node& node) {
      for (const std::string& name : node.inputs) {
        if (uses.contains(name) && uses.at(name).is_parameter && ++reads[name] == index.readers(name).size())
          own[scope_of(node)].push_back(name);
      }
    });
  }
  return own;
}

/// A merged model may store a module's parameters once in each branch of an If. Gives the original of each copy.
std::map<std::string, std::string> find_branch_copies(const GraphIndex& index, const WeightUses& uses) {
  std::map<std::string, std::string> copies;
  for (const Node& node : index.graph().nodes) {
    const std::vector<const Graph*> branches = subgraphs_of(node);
    if (branches.size() != 2) continue;
    auto originals = own_parameters(index, uses, *branches[0]);
    std::map<std::string, std::string> found;
    bool shares_weight = false;  // biases and gains alone may merely start alike
    for (const auto& [module, names] : own_parameters(index, uses, *branches[1])) {
      for (const std::string& name : names) {
        const auto original = std::ranges::find_if(originals[module], [&](const std::string& other) {
          return are_identical(*index.initializer(name), *index.initializer(other));
        });
        if (original == originals[module].end()) continue;
        shares_weight |= uses.at(name).is_layer || uses.at(name).is_table;
        found[name] = *original;
        originals[module].erase(original);
      }
    }
    if (shares_weight) copies.merge(found);
  }
  return copies;
}

/// As `tie_copies`, which it includes, since the original of a branch may itself be a transposed copy.
void tie_branches(const GraphIndex& index, WeightUses uses, const std::function<bool(const std::string&)>& is_frozen,
                  const Names& added, const Names& adapters, Resolution& result) {
  for (const std::string& name : adapters) uses.erase(name);  // they all start with zeros
  const std::map<std::string, std::string> copies = find_branch_copies(index, uses);
  for (const auto& [copy, original] : copies) {
    follow(copy, original, "a copy", is_frozen, result);
    uses.erase(copy);
  }
  tie_copies(index, uses, is_frozen, added, result);
  std::map<std::string, std::string>& tied = result.recipe.edits.tied;
  const size_t transposed_count = tied.size();
  for (const auto& [copy, original] : copies) {
    if (tied.contains(original)) tied[copy] = tied.at(original);
    if (choice_of(original, result).trains) tied[copy] = original;
  }
  if (const size_t count = tied.size() - transposed_count; count > 0)
    result.notes.push_back(text("{} weights are stored in both branches of an If, so each pair trains as one.", count));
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

void choose_weights(const ReadyNetwork& network, const LoweredRoles& roles, const Trainables& asked, bool spares_tables,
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
  const Names of_encoder = encoder_names(index);
  const auto is_named = name_matcher(asked.pattern);
  const auto is_frozen = name_matcher(asked.freeze);

  for (const auto& [name, use] : uses) {
    const Tensor& tensor = *index.initializer(name);
    WeightChoice& weight =
        result.weights.emplace_back(WeightChoice{name, tensor.dtype(), tensor.shape(), false, use.reason});
    weight.uses = needed.contains(name) ? std::max<int64_t>(std::ssize(index.readers(name)), 1) : 0;
    const bool is_in_last_layers =
        last_layers > 0 && use.position >= layers[last_layers - 1] && !adapters.contains(name);
    const bool by_default = everything && !(spares_tables && use.is_table && !layers.empty());
    const bool is_of_kind = (by_default || (asked.biases && use.is_bias)) && !of_encoder.contains(name);
    const bool by_structure = use.is_parameter && (is_of_kind || is_in_last_layers);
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
  // A copy of the encoder's table must not thaw it.
  const auto stays = [&](const std::string& name) {
    return is_frozen(name) || (everything && of_encoder.contains(name));
  };
  if (is_built("If")) {
    tie_branches(index, uses, stays, added, adapters, result);
  } else {
    tie_copies(index, uses, stays, added, result);
  }
  for (const WeightChoice& weight : result.weights) {
    if (weight.trains) edits.trained.insert(weight.name);
  }
  result.problem = problem_with(result, asked, everything);
  note_choice(result);
}

}  // namespace regio
