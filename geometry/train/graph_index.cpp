#include "geometry/train/graph_index.hpp"

#include <algorithm>

namespace regio {
namespace {

/// The Transpose of a matrix swaps its axes unless it says otherwise.
bool swaps_axes(const Node& transpose) {
  const auto perm = transpose.attributes.find("perm");
  const auto* order = perm == transpose.attributes.end() ? nullptr : std::get_if<std::vector<int64_t>>(&perm->second);
  return order == nullptr || order->empty() || order->front() != 0;
}

}  // namespace

bool is_one_of(std::string_view word, std::string_view words) {
  while (!words.empty()) {
    const size_t end = std::min(words.find(' '), words.size());
    if (words.substr(0, end) == word) return true;
    words.remove_prefix(std::min(end + 1, words.size()));
  }
  return false;
}

bool is_op(const Node* node, std::string_view ops) {
  return node != nullptr && node->domain.empty() && is_one_of(node->op, ops);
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
  if (is_op(&node, "Shape Size")) return {};
  if (is_op(&node, "CastLike")) return {input_of(node, 0)};
  std::vector<std::string> names = node.inputs;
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
  add(graph, -1);
}

void GraphIndex::add(const Graph& graph, int64_t position) {
  for (const Port& input : graph.inputs) {
    if (!graph.initializers.contains(input.name)) activations_.insert(input.name);
  }
  for (const Port& output : graph.outputs) outputs_.insert(output.name);
  for (const Node& node : graph.nodes) {
    const int64_t place = position >= 0 ? position : &node - graph.nodes.data();
    for (const Graph* inner : subgraphs_of(node)) add(*inner, place);
    nodes_.push_back({&node, place});
    for (const std::string& name : node.inputs) readers_[name].push_back(&node);
    const bool active = std::ranges::any_of(elements_read(node), [&](const auto& name) { return is_activation(name); });
    for (const std::string& name : node.outputs) {
      if (name.empty()) continue;
      // A subgraph may reuse a name. If that took a name from its readers, a walk along producers could go in circles.
      if (!readers_.contains(name)) producers_.emplace(name, &node);
      if (active) activations_.insert(name);
    }
  }
}

const Node* GraphIndex::producer(const std::string& name) const {
  const auto found = producers_.find(name);
  return found == producers_.end() ? nullptr : found->second;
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
  WeightPath path{name};
  bool permuted = false;
  while (initializer(path.name) == nullptr) {
    const Node* node = producer(path.name);
    if (!is_op(node, "Identity Cast Transpose QuantizeLinear DequantizeLinear")) return std::nullopt;
    path.editable &= is_read_once(path.name) && is_op(node, "Identity Cast Transpose");
    permuted |= node->op == "Transpose";
    path.transposed ^= node->op == "Transpose" && swaps_axes(*node);
    path.name = input_of(*node, 0);
  }
  const Tensor& weight = *initializer(path.name);
  if (permuted && weight.rank() != 2) return std::nullopt;
  path.editable &= is_read_once(path.name) && is_float(weight.dtype());
  path.shape = weight.shape();
  if (path.transposed) std::swap(path.shape[0], path.shape[1]);
  return path;
}

DType GraphIndex::operand_type(std::string name) const {
  std::optional<DType> type;
  for (const Node* node = producer(name); node != nullptr && !type; node = producer(name)) {
    const Tensor* scale = node->op == "DequantizeLinear" ? initializer(input_of(*node, 1)) : nullptr;
    if (scale != nullptr) type = scale->dtype();
    if (node->op == "Cast") type = static_cast<DType>(int_attribute(*node, "to", 1));
    name = input_of(*node, 0);
  }
  if (!type) type = initializer(name)->dtype();
  return is_float(*type) ? *type : DType::Float32;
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
  for (const Node& node : graph_.nodes) {
    if (std::ranges::none_of(elements_read(node), [&](const auto& name) { return sources.contains(name); })) continue;
    sources.insert(node.outputs.begin(), node.outputs.end());
  }
  sources.erase("");
  return sources;
}

}  // namespace regio
