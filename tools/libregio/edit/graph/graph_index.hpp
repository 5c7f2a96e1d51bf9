// Who writes and who reads each name of a graph, and in which role.
#pragma once

#include <set>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "core/ir/graph.hpp"
#include "geometry/rules/roles.hpp"

namespace regio {

using Names = std::set<std::string>;

/// Null for a custom operator and for a function of the model.
const Operands* operands_of(const Node& node);
OperandRole role_of(const Node& node, size_t slot);
/// Whether the node's first operand has one of these roles. False for null.
bool first_role_is(const Node* node, std::initializer_list<OperandRole> roles);
/// Whether the result holds the values of the first operand, in any shape, order or type, rounded or not.
bool is_view(const Node* node);
/// Whether the node has a role of this kind, and is given an operand for it.
bool has_operand(const Node& node, OperandRole role);
/// The name of an input, or "" where it is omitted.
const std::string& input_of(const Node& node, size_t slot);
const std::string& input_of(const Node& node, OperandRole role);
int64_t int_attribute(const Node& node, std::string_view name, int64_t otherwise);
double float_attribute(const Node& node, std::string_view name, double otherwise);
/// For a node that picks one of its subgraphs: the names that could give its output `name`. Otherwise none.
std::vector<std::string> alternatives_for(const Node& node, const std::string& name);

/// Where a node's operand comes from, when it is an initializer that is at most converted or transposed on the way.
struct WeightPath {
  std::string name;
  Shape shape;  ///< As the node sees it.
  bool transposed = false;
  bool shared = false;          ///< Something else reads it too.
  bool quantised = false;       ///< It is integers, or is rounded on the way.
  DType type = DType::Float32;  ///< The float type in which the node gets it, or computes with its integers.

  bool is_editable() const { return !shared && !quantised; }
};

/// It refers to the graph, which must not change while it is in use.
class GraphIndex {
 public:
  explicit GraphIndex(const Graph& graph);

  /// Every node in order, those of a subgraph before the node that holds it.
  const std::vector<const Node*>& nodes() const { return nodes_; }
  const Graph& graph() const { return graph_; }

  const Node* producer(const std::string& name) const;
  /// Whether a node of the graph itself, not of a subgraph, gives it.
  bool is_outer_result(const std::string& name) const;
  const std::vector<const Node*>& readers(const std::string& name) const;
  const Tensor* initializer(const std::string& name) const;
  /// Whether its elements depend on those of an input.
  bool is_activation(const std::string& name) const { return activations_.contains(name); }
  /// Of the graph, or of a subgraph.
  bool is_output(const std::string& name) const { return outputs_.contains(name); }
  /// Whether one operand of one node is its only use.
  bool is_read_once(const std::string& name) const;
  std::optional<WeightPath> weight_behind(const std::string& name) const;
  /// The initializer, or the value of a Constant node, that `name` is a view of. Null if there is none.
  const Tensor* stored_behind(std::string name) const;

  /// `wanted`, and the names whose elements they are computed from, without looking behind those of `given`.
  Names needed_for(const std::vector<std::string>& wanted, const Names& given = {}) const;
  /// `sources`, and the names whose elements are computed from theirs.
  Names computed_from(Names sources) const;

 private:
  void add(const Graph& graph);

  const Graph& graph_;
  std::vector<const Node*> nodes_;
  std::unordered_map<std::string, const Node*> producers_;
  std::unordered_map<std::string, std::vector<const Node*>> readers_;
  std::unordered_set<std::string> activations_;
  std::unordered_set<std::string> outputs_;
};

/// The names whose elements, not just whose shapes, a node reads. Those that its subgraphs read are among them.
std::vector<std::string> elements_read(const Node& node);

}  // namespace regio
