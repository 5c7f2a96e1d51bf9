#include "tools/libregio/edit/head/head.hpp"

#include <algorithm>

#include "tools/libregio/edit/graph/scaling.hpp"

namespace regio {
namespace {

/// Walks back from an output to the nearest layers.
class HeadSearch {
 public:
  HeadSearch(const GraphIndex& index, bool passes_anything) : index_(index), passes_anything_(passes_anything) {
    for (const Node* node : index.nodes()) {
      for (Layer& layer : layers_at(index, *node)) layers_.emplace(layer.result, std::move(layer));
    }
  }

  std::optional<Head> from(const std::string& output) {
    for (pending_ = {Step{output}}; !pending_.empty();) {
      const Step step = std::move(pending_.back());
      pending_.pop_back();
      if (seen_.insert(step.name).second && !visit(step)) return std::nullopt;
    }
    const auto agrees = [&](const Head::Branch& branch) { return branch.layer.outputs == head_.classes(); };
    if (head_.branches.empty() || !std::ranges::all_of(head_.branches, agrees)) return std::nullopt;
    return std::move(head_);
  }

 private:
  struct Step {
    std::string name;
    const Node* adder = nullptr;  ///< It adds a stored tensor to a view of this value.
    size_t bias_slot = 0;
  };

  int64_t bias_size(const Step& step) const {
    return step.adder == nullptr ? 0 : index_.stored_behind(step.adder->inputs[step.bias_slot])->size();
  }

  bool visit(const Step& step) {
    using enum OperandRole;
    if (const auto layer = layers_.find(step.name); layer != layers_.end()) return arrive(layer->second, step);
    const Node* node = index_.producer(step.name);
    if (node == nullptr || operands_of(*node) == nullptr) return false;
    const std::vector<std::string> alternatives = alternatives_for(*node, step.name);
    for (const std::string& name : alternatives) pending_.push_back({name, step.adder, step.bias_slot});
    if (!alternatives.empty()) return true;
    if (!subgraphs_of(*node).empty()) return false;
    if (has_operand(*node, ResultScale) && operands_of(*node)->plain_operator().empty()) return false;
    head_.tail.push_back(node->outputs[0]);
    // A decoder that classifies scores every token, and then picks each text's last.
    const bool picks_rows =
        role_of(*node, 0) == Table && index_.is_activation(input_of(*node, 1)) && int_attribute(*node, "axis", 0) == 0;
    if (is_view(node) || is_scaling(node) || picks_rows) {
      pending_.push_back({input_of(*node, 0), step.adder, step.bias_slot});
      return true;
    }
    return bias_size(step) <= 1 && pass_computation(*node);
  }

  bool pass_computation(const Node& node) {
    using enum OperandRole;
    Step onward;
    std::vector<std::string> activations;
    for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
      const Tensor* stored = index_.stored_behind(node.inputs[slot]);
      const OperandRole role = role_of(node, slot);
      if (index_.is_activation(node.inputs[slot]) && role != Form) {
        activations.push_back(node.inputs[slot]);
      } else if (stored != nullptr && role == Added) {
        onward = {"", &node, slot};
      } else if (stored != nullptr && stored->size() > 1 && is_float(stored->dtype()) && role != Setting &&
                 role != Statistic) {
        return false;  // it may hold a number for each class
      }
    }
    const bool is_plain = activations.size() == 1 && (onward.adder != nullptr || role_of(node, 0) == Squashed);
    if (activations.size() != 1 && bias_size(onward) > 1) return false;
    for (const std::string& name : activations) pending_.push_back({name, onward.adder, onward.bias_slot});
    return is_plain || passes_anything_;
  }

  bool arrive(const Layer& layer, const Step& step) {
    const Node& node = *index_.producer(layer.node);
    if (layer.plain.empty() || layer.slot == 0 || int_attribute(node, "group", 1) != 1) return false;
    const std::string& own_bias = input_of(node, OperandRole::Bias);
    if (!own_bias.empty()) {
      const std::optional<WeightPath> bias = index_.weight_behind(own_bias);
      if (!bias || bias->shape.empty() || element_count(bias->shape) != layer.outputs) return false;
    }
    const bool is_added_later = own_bias.empty() && bias_size(step) == layer.outputs;
    if (!is_added_later && bias_size(step) > 1) return false;
    head_.branches.push_back({layer, is_added_later ? step.adder->outputs[0] : "", step.bias_slot});
    return true;
  }

  const GraphIndex& index_;
  bool passes_anything_;
  std::unordered_map<std::string, Layer> layers_;  ///< By result.
  std::vector<Step> pending_;
  Names seen_;
  Head head_;
};

}  // namespace

std::optional<Head> find_head(const GraphIndex& index, const std::string& output, bool holds_probabilities) {
  return HeadSearch(index, holds_probabilities).from(output);
}

std::optional<LinearHead> linear_head(const Graph& graph, const std::string& output) {
  const GraphIndex index(graph);
  const std::optional<Head> head = find_head(index, output, true);
  if (!head || head->branches.size() != 1) return std::nullopt;
  const auto& [layer, adder, bias_slot] = head->branches[0];
  const Node& node = *index.producer(layer.node);
  const bool is_plain = float_attribute(node, "alpha", 1) == 1 && float_attribute(node, "beta", 1) == 1;
  if (!layer.weight.is_editable() || !index.is_outer_result(layer.node) || !is_plain) return std::nullopt;
  std::string bias = adder.empty() ? input_of(node, OperandRole::Bias) : index.producer(adder)->inputs[bias_slot];
  while (is_view(index.producer(bias))) bias = input_of(*index.producer(bias), 0);
  const Tensor* stored = index.initializer(bias);
  if (!bias.empty() && (stored == nullptr || !is_float(stored->dtype()))) return std::nullopt;
  return LinearHead{layer.input, layer.weight.name, bias, !layer.stores_inputs_first(), layer.outputs, layer.inputs};
}

bool is_plainly_probability(const GraphIndex& index, const std::string& output) {
  const Node* node = index.producer(output);
  while (node != nullptr) {
    const std::vector<std::string> alternatives = alternatives_for(*node, node->outputs[0]);
    if (!is_view(node) && alternatives.empty()) break;
    node = index.producer(alternatives.empty() ? input_of(*node, 0) : alternatives[0]);
  }
  return first_role_is(node, {OperandRole::Squashed}) && !node->op.starts_with("Log");
}

}  // namespace regio
