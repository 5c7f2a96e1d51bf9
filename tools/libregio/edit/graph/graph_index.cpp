#include "tools/libregio/edit/graph/graph_index.hpp"

#include <algorithm>
#include <functional>

#include "geometry/rules/rule_table.hpp"

namespace regio {
namespace {

/// The Transpose of a matrix swaps its axes unless it says otherwise.
bool swaps_axes(const Node& transpose) {
  const auto perm = transpose.attributes.find("perm");
  const auto* order = perm == transpose.attributes.end() ? nullptr : std::get_if<std::vector<int64_t>>(&perm->second);
  return order == nullptr || order->empty() || order->front() != 0;
}

}  // namespace

const Operands* operands_of(const Node& node) {
  const RuleInfo* rule = find_rule(node.domain, node.op);
  return rule == nullptr ? nullptr : &rule->operands;
}

OperandRole role_of(const Node& node, size_t slot) {
  const Operands* operands = operands_of(node);
  return operands == nullptr ? OperandRole::Data : (*operands)[slot];
}

bool first_role_is(const Node* node, std::initializer_list<OperandRole> roles) {
  return node != nullptr && std::ranges::count(roles, role_of(*node, 0)) > 0;
}

bool is_view(const Node* node) {
  using enum OperandRole;
  return first_role_is(node, {Same, Reshaped, Transposed, Rounded});
}

bool has_operand(const Node& node, OperandRole role) { return !input_of(node, role).empty(); }

const std::string& input_of(const Node& node, OperandRole role) {
  const Operands* operands = operands_of(node);
  return input_of(node, operands == nullptr ? std::string::npos : operands->slot_of(role));
}

double float_attribute(const Node& node, std::string_view name, double otherwise) {
  const auto found = node.attributes.find(name);
  const auto* number = found == node.attributes.end() ? nullptr : std::get_if<float>(&found->second);
  return number != nullptr ? *number : otherwise;
}

std::vector<std::string> alternatives_for(const Node& node, const std::string& name) {
  const size_t number = std::ranges::find(node.outputs, name) - node.outputs.begin();
  std::vector<std::string> names;
  for (const Graph* branch : subgraphs_of(node)) {
    if (branch->inputs.empty() && number < branch->outputs.size()) names.push_back(branch->outputs[number].name);
  }
  return names;
}

int64_t int_attribute(const Node& node, std::string_view name, int64_t otherwise) {
  const auto found = node.attributes.find(name);
  const auto* number = found == node.attributes.end() ? nullptr : std::get_if<int64_t>(&found->second);
  return number != nullptr ? *number : otherwise;
}

const std::string& input_of(const Node& node, size_t slot) {
  static const std::string kOmitted;
  return slot < node.inputs.size() ? node.inputs[slot] : kOmitted;
}

std::vector<std::string> elements_read(const Node& node) {
  const Operands* operands = operands_of(node);
  std::vector<std::string> names = node.inputs;
  const size_t form = operands == nullptr ? names.size() : operands->slot_of(OperandRole::Form);
  if (form < names.size()) names[form].clear();
  for (const Graph* graph : subgraphs_of(node)) {
    for (const Port& output : graph->outputs) names.push_back(output.name);
    for (const Node& inner : graph->nodes) {
      for (std::string& name : elements_read(inner)) names.push_back(std::move(name));
    }
  }
  std::erase(names, "");
  return names;
}

GraphIndex::GraphIndex(const Graph& graph) : graph_(graph) {
  for (const Port& input : graph.inputs) producers_[input.name] = nullptr;
  for (const auto& [name, tensor] : graph.initializers) producers_[name] = nullptr;
  for (const Node& node : graph.nodes) {
    for (const std::string& name : node.outputs) producers_[name] = name.empty() ? nullptr : &node;
  }
  add(graph);
}

void GraphIndex::add(const Graph& graph) {
  for (const Port& input : graph.inputs) {
    if (!graph.initializers.contains(input.name)) activations_.insert(input.name);
  }
  for (const Port& output : graph.outputs) outputs_.insert(output.name);
  for (const Node& node : graph.nodes) {
    for (const Graph* inner : subgraphs_of(node)) add(*inner);
    nodes_.push_back(&node);
    for (const std::string& name : node.inputs) readers_[name].push_back(&node);
    const bool active = std::ranges::any_of(elements_read(node), [&](const auto& name) { return is_activation(name); });
    for (const std::string& name : node.outputs) {
      if (name.empty()) continue;
      // In a function, a subgraph may reuse a name. Taking it from its readers could send a walk in circles.
      if (!readers_.contains(name)) producers_.emplace(name, &node);
      if (active) activations_.insert(name);
    }
  }
}

const Node* GraphIndex::producer(const std::string& name) const {
  const auto found = producers_.find(name);
  return found == producers_.end() ? nullptr : found->second;
}

bool GraphIndex::is_outer_result(const std::string& name) const {
  const Node* node = producer(name);
  const Node* first = graph_.nodes.data();
  return node != nullptr && !std::less()(node, first) && std::less()(node, first + graph_.nodes.size());
}

const std::vector<const Node*>& GraphIndex::readers(const std::string& name) const {
  static const std::vector<const Node*> kNone;
  const auto found = readers_.find(name);
  return found == readers_.end() ? kNone : found->second;
}

const Tensor* GraphIndex::initializer(const std::string& name) const {
  const auto found = graph_.initializers.find(name);
  return found == graph_.initializers.end() ? nullptr : &found->second;
}

bool GraphIndex::is_read_once(const std::string& name) const {
  return readers(name).size() == 1 && !outputs_.contains(name);
}

std::optional<WeightPath> GraphIndex::weight_behind(const std::string& name) const {
  using enum OperandRole;
  WeightPath path{name};
  bool permuted = false;
  std::optional<DType> type;  // the conversion that is nearest to the reader decides
  while (initializer(path.name) == nullptr) {
    const Node* node = producer(path.name);
    if (!first_role_is(node, {Same, Transposed, Rounded}) || has_operand(*node, Form)) return std::nullopt;
    const OperandRole role = role_of(*node, 0);
    path.shared |= !is_read_once(path.name);
    path.quantised |= role == Rounded;
    permuted |= role == Transposed;
    path.transposed ^= role == Transposed && swaps_axes(*node);
    if (const Tensor* scale = initializer(input_of(*node, InputScale)); scale != nullptr && !type)
      type = scale->dtype();
    if (node->attributes.contains("to") && !type) type = static_cast<DType>(int_attribute(*node, "to", 1));
    path.name = input_of(*node, 0);
  }
  const Tensor& weight = *initializer(path.name);
  if (permuted && weight.rank() != 2) return std::nullopt;
  path.shared |= !is_read_once(path.name);
  path.quantised |= !is_float(weight.dtype());
  if (is_float(type.value_or(weight.dtype()))) path.type = type.value_or(weight.dtype());
  path.shape = weight.shape();
  if (path.transposed) std::swap(path.shape[0], path.shape[1]);
  return path;
}

const Tensor* GraphIndex::stored_behind(std::string name) const {
  while (is_view(producer(name))) name = input_of(*producer(name), 0);
  const Node* constant = producer(name);
  if (constant == nullptr) return initializer(name);
  const auto value = constant->attributes.find("value");
  return constant->inputs.empty() && value != constant->attributes.end() ? std::get_if<Tensor>(&value->second)
                                                                         : nullptr;
}

Names GraphIndex::needed_for(const std::vector<std::string>& wanted, const Names& given) const {
  Names needed(wanted.begin(), wanted.end());
  const auto computed = [&](const std::string& name) { return needed.contains(name) && !given.contains(name); };
  for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, computed)) continue;
    for (const std::string& name : elements_read(*node)) needed.insert(name);
  }
  return needed;
}

Names GraphIndex::computed_from(Names sources) const {
  for (const Node* node : nodes_) {
    if (std::ranges::none_of(elements_read(*node), [&](const auto& name) { return sources.contains(name); })) continue;
    sources.insert(node->outputs.begin(), node->outputs.end());
  }
  sources.erase("");
  return sources;
}

}  // namespace regio
