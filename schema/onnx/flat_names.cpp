#include "schema/onnx/flat_names.hpp"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "core/text.hpp"

namespace regio {
namespace {

/// The other types hold shapes, positions and masks.
bool could_be_weight(const Tensor& tensor) { return tensor.dtype() != DType::Int64 && tensor.dtype() != DType::Bool; }

/// What a Constant node gives, if that could be a weight.
std::optional<Tensor> weight_in(const Node& node) {
  const bool is_constant = node.op == "Constant" && node.domain.empty() && node.inputs.empty();
  if (!is_constant || node.outputs.size() != 1 || node.outputs[0].empty() || node.attributes.size() != 1) return {};
  const auto& [name, value] = *node.attributes.begin();
  const auto* list = std::get_if<std::vector<float>>(&value);
  if (list != nullptr && name == "value_floats") return Tensor::of({std::ssize(*list)}, *list);
  const auto* tensor = std::get_if<Tensor>(&value);
  if (tensor != nullptr && (name == "value" || name == "sparse_value") && could_be_weight(*tensor)) return *tensor;
  return {};
}

std::vector<std::string> names_defined_in(const Graph& graph) {
  std::vector<std::string> names;
  for (const auto& [name, tensor] : graph.initializers) names.push_back(name);
  for (const Port& input : graph.inputs) {
    if (!graph.initializers.contains(input.name)) names.push_back(input.name);
  }
  for (const Node& node : graph.nodes) names.insert(names.end(), node.outputs.begin(), node.outputs.end());
  std::erase(names, "");
  return names;
}

class NameFlattener {
 public:
  NameFlattener(Graph& main, const GraphStarts& starts) : main_(main), starts_(starts) {}

  Renames run() {
    const auto has_subgraph = [](const Node& node) { return !subgraphs_of(node).empty(); };
    if (std::ranges::any_of(main_.nodes, has_subgraph)) {
      for (const std::string& name : names_defined_in(main_)) uses_[name] = 1;
    }
    flatten_nodes(main_);
    return std::move(renames_);
  }

 private:
  void flatten_nodes(Graph& graph) {
    std::vector<Node> kept;
    for (Node& node : graph.nodes) {
      for (std::string& name : node.inputs) translate(name);
      for (std::string& name : node.outputs) translate(name);
      for (auto& [name, attribute] : node.attributes) {
        if (auto* inner = std::get_if<std::shared_ptr<const Graph>>(&attribute)) *inner = flattened(**inner);
      }
      if (const std::optional<Tensor> weight = weight_in(node)) {
        main_.initializers[node.outputs[0]] = *weight;
        main_.constant_nodes.insert(node.outputs[0]);
      } else {
        kept.push_back(std::move(node));
      }
    }
    graph.nodes = std::move(kept);
  }

  std::shared_ptr<const Graph> flattened(const Graph& original) {
    Renames::Map& own = renames_.from_file[starts_.at(&original)];
    for (const std::string& name : names_defined_in(original)) {
      if (++uses_[name] > 1) renames_.to_file[own[name] = numbered(name)] = name;
    }
    scopes_.push_back(&own);
    const auto graph = std::make_shared<Graph>(original);
    // Up to IR 3, a subgraph lists its initializers among its inputs, though its node does not supply them.
    std::erase_if(graph->inputs, [&](const Port& input) { return original.initializers.contains(input.name); });
    for (Port& port : graph->inputs) translate(port.name);
    for (Port& port : graph->outputs) translate(port.name);
    graph->initializers.clear();
    for (const auto& [stored_name, tensor] : original.initializers) {
      std::string name = stored_name;
      translate(name);
      (could_be_weight(tensor) ? main_ : *graph).initializers[name] = tensor;
    }
    flatten_nodes(*graph);
    scopes_.pop_back();
    return graph;
  }

  std::string numbered(const std::string& name) {
    for (;; ++uses_[name]) {
      std::string candidate = text("{}#{}", name, uses_[name]);
      if (uses_.emplace(candidate, 1).second) return candidate;
    }
  }

  void translate(std::string& name) const {
    for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
      if (const auto found = (*scope)->find(name); found != (*scope)->end()) {
        name = found->second;
        return;
      }
    }
  }

  Graph& main_;
  const GraphStarts& starts_;
  Renames renames_;
  std::unordered_map<std::string, int64_t> uses_;
  std::vector<const Renames::Map*> scopes_;
};

}  // namespace

Renames flatten_names(Graph& graph, const GraphStarts& starts) { return NameFlattener(graph, starts).run(); }

}  // namespace regio
