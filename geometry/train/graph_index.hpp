// Who writes and who reads each name of a graph.
#pragma once

#include <set>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "core/graph.hpp"

namespace regio {

using Names = std::set<std::string>;

/// Whether `word` is among the space-separated `words`.
bool is_one_of(std::string_view word, std::string_view words);
/// Whether the node is one of these space-separated operators of the default domain. False for null.
bool is_op(const Node* node, std::string_view ops);
int64_t int_attribute(const Node& node, std::string_view name, int64_t otherwise);
/// The name of an input, or "" where it is omitted.
const std::string& input_of(const Node& node, size_t slot);

/// Where a node's operand comes from, when it is an initializer that is at most converted or transposed on the way.
struct WeightPath {
  std::string name;
  Shape shape;  ///< As the node sees it.
  bool transposed = false;
  bool editable = true;  ///< It is a float, and nothing else reads it.
};

/// It refers to the graph, which must not change while it is in use.
class GraphIndex {
 public:
  explicit GraphIndex(const Graph& graph);

  struct Placed {
    const Node* node;
    int64_t position;  ///< Of the node of the main graph that is it, or holds it.
  };
  /// Every node in order, those of a subgraph before the node that holds it.
  const std::vector<Placed>& nodes() const { return nodes_; }
  const Graph& graph() const { return graph_; }

  const Node* producer(const std::string& name) const;
  const std::vector<const Node*>& readers(const std::string& name) const;
  const Tensor* initializer(const std::string& name) const;
  /// Whether its elements depend on those of an input.
  bool is_activation(const std::string& name) const { return activations_.contains(name); }
  /// Whether one operand of one node is its only use.
  bool is_read_once(const std::string& name) const;
  std::optional<WeightPath> weight_behind(const std::string& name) const;
  /// The float type of a value that has a weight behind it; float32 if it is an integer.
  DType operand_type(std::string name) const;

  /// `wanted`, and the names whose elements they are computed from, without looking behind those of `given`.
  Names needed_for(const std::vector<std::string>& wanted, const Names& given = {}) const;
  /// `sources`, and the names whose elements are computed from theirs.
  Names computed_from(Names sources) const;

 private:
  void add(const Graph& graph, int64_t position);

  const Graph& graph_;
  std::vector<Placed> nodes_;
  std::unordered_map<std::string, const Node*> producers_;
  std::unordered_map<std::string, std::vector<const Node*>> readers_;
  std::unordered_set<std::string> activations_;
  std::unordered_set<std::string> outputs_;
};

/// The names whose elements, not just whose shapes, a node reads. Those that its subgraphs read are among them.
std::vector<std::string> elements_read(const Node& node);

}  // namespace regio
