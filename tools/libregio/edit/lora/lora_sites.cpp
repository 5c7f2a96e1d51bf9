// Finds where each weight is read, so that one adapter can serve all those places.
#include <algorithm>

#include "core/parts.hpp"
#include "tools/libregio/edit/lora/lora.hpp"
#include "tools/libregio/edit/lora/module_path.hpp"
#include "tools/libregio/session/joined_names.hpp"

namespace regio {
namespace {

/// A decoder with a past gives no output, but must have the adapters too.
std::vector<std::string> results_of(const Graph& graph) {
  std::vector<std::string> names = output_names(graph);
  if (kSeveralFilesPart.is_built) names.emplace_back(kCachedLogits);
  return names;
}

class SiteFinder {
 public:
  explicit SiteFinder(const Graph& graph) : index_(graph), needed_(index_.needed_for(results_of(graph))) {}

  std::vector<LoraSite> find() {
    for (const Node* node : index_.nodes()) {
      for (const Layer& layer : layers_at(index_, *node)) {
        // The matrices of an adapter that was saved unmerged are no layers to adapt.
        if (needed_.contains(layer.result) && !layer.weight.name.ends_with(".lora_A") &&
            !layer.weight.name.ends_with(".lora_B")) {
          add(layer);
        }
      }
    }
    for (const Node* node : index_.nodes()) {
      for (size_t slot = 0; slot < node->inputs.size(); ++slot) add_other_reader(*node, slot);
    }
    for (LoraSite& site : sites_)
      site.weight.shared = shared_.contains(site.weight.name) || index_.is_output(site.weight.name);
    return std::move(sites_);
  }

 private:
  void add(const Layer& layer) {
    const std::string& weight = layer.weight.name;
    LoraSite site{layer, "", weight, stated_module(index_, layer)};
    if (site.module.empty()) site.module = scopes_.of(*index_.producer(site.node));
    if (const int use = ++uses_[weight]; use > 1) site.own_name += text(".{}", use);
    while (!index_.readers(site.own_name + ".lora_A").empty()) site.own_name += ".next";
    const size_t first = first_of_weight_.try_emplace(weight, first_of_copies(site)).first->second;
    first_of_module_[site.module].push_back(first);
    operands_.emplace(site.node, site.slot);
    sites_.push_back(std::move(site));

    LoraSite& added = sites_.back();
    const LoraSite& leader = sites_[first];
    rename_adapter(added, leader.own_name, added.stores_inputs_first() != leader.stores_inputs_first());
    if (without_call_number(added.module) == leader.module) added.module = leader.module;
  }

  /// An exporter may store a module's weight once for each call, or for each branch. Gives the number of the first
  /// site of such a copy, or that which `site` will have.
  size_t first_of_copies(const LoraSite& site) {
    const Tensor& weight = *index_.initializer(site.weight.name);
    if (site.module.empty() && index_.is_outer_result(site.node)) return sites_.size();
    for (const std::string& module : {site.module, without_call_number(site.module)}) {
      for (const size_t first : first_of_module_[module]) {
        if (are_identical(*index_.initializer(sites_[first].weight.name), weight)) return first;
      }
    }
    return sites_.size();
  }

  /// `name` lies on the way from a weight.
  bool is_dequantised(const std::string& name) const {
    const Node* node = index_.producer(name);
    while (node != nullptr && role_of(*node, 0) != OperandRole::Rounded) node = index_.producer(node->inputs[0]);
    return node != nullptr && node->op == "DequantizeLinear";
  }

  /// A node that reads a layer's weight in another way must see the same change.
  void add_other_reader(const Node& node, size_t slot) {
    const std::optional<WeightPath> weight = index_.weight_behind(node.inputs[slot]);
    if (!weight || !uses_.contains(weight->name) || node.outputs.empty()) return;
    const std::string& result = node.outputs[0];
    const OperandRole role = role_of(node, slot);
    const bool passes_on = slot == 0 && index_.weight_behind(result);
    const bool is_needed = std::ranges::any_of(node.outputs, [&](const auto& name) { return needed_.contains(name); });
    if (operands_.contains({result, slot}) || role == OperandRole::Form || !is_needed) return;
    if (passes_on && !index_.is_output(result)) return;
    if (passes_on || role == OperandRole::Table || (weight->quantised && !is_dequantised(node.inputs[slot])) ||
        result.empty()) {
      shared_.insert(weight->name);
      return;
    }
    const int64_t rows = weight->shape[0];
    add({result, slot, "", result, "", *weight, rows, element_count(weight->shape) / rows});
  }

  const GraphIndex index_;
  const Names needed_;
  const Scopes scopes_{index_};
  std::vector<LoraSite> sites_;
  std::map<std::string, int> uses_;
  std::map<std::string, size_t> first_of_weight_;
  std::map<std::string, std::vector<size_t>> first_of_module_;
  std::set<std::pair<std::string, size_t>> operands_;  ///< Of the sites, by node and slot.
  Names shared_;                                       ///< The weights with a reader that is no site.
};

}  // namespace

std::vector<LoraSite> lora_sites(const Graph& graph) {
  require_built<kLoraPart>();
  return SiteFinder(graph).find();
}

}  // namespace regio
