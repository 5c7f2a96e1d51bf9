// A model as its file states it: named tensors and operator nodes.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "core/weight_store.hpp"

namespace regio {

struct Graph;

/// Inside a function body: stands for the caller's attribute of this name.
struct AttributeReference {
  std::string name;
};

/// Something valid that regio cannot hold, such as a string tensor. Only a node that reads it fails.
struct UnsupportedAttribute {
  std::string what;
};

using Attribute = std::variant<int64_t, float, std::string, Tensor, std::shared_ptr<const Graph>, std::vector<int64_t>,
                               std::vector<float>, std::vector<std::string>, AttributeReference, UnsupportedAttribute>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

struct Node {
  std::string name;    ///< May be empty.
  std::string domain;  ///< Empty for ONNX's default domain.
  std::string op;
  std::string overload;
  std::vector<std::string> inputs;  ///< An empty name is an omitted operand.
  std::vector<std::string> outputs;
  Attributes attributes;
  std::string module;  ///< The path of the PyTorch module that it comes from, where its metadata says so.
};

/// Such as `node "fc" (Gemm)`. A node without a name goes by that of its first output.
std::string node_label(const Node& node);

/// A fixed extent, or an unknown one (negative) that may carry a label.
struct Dimension {
  int64_t extent = -1;
  std::string label;
};

/// A graph's input or output.
struct Port {
  std::string name;
  std::optional<DType> type;                    ///< Absent when the file states none, or none that regio holds.
  std::optional<std::vector<Dimension>> shape;  ///< Absent when the rank is unknown.
  std::string unsupported;                      ///< Names the stated type when regio cannot hold it.
};

struct Graph {
  std::vector<Port> inputs;  ///< One that is also an initializer has that as its default.
  std::vector<Port> outputs;
  Tensors initializers;     ///< May be read-only pages of the model's file.
  std::vector<Node> nodes;  ///< Each comes after the nodes whose outputs it, or one of its subgraphs, reads.
  std::set<std::string> constant_nodes;  ///< Those of the initializers that the file holds as Constant nodes.
};

std::vector<const Graph*> subgraphs_of(const Node& node);
/// Visits a node, and every node of its subgraphs at any depth.
void visit_nested(const Node& root, const std::function<void(const Node&)>& visit);

/// Opset version by domain.
using Opsets = std::map<std::string, int64_t, std::less<>>;

/// An operator that the model defines by a graph of other operators.
struct Function {
  std::string domain;
  std::string name;
  std::string overload;
  Opsets opsets;
  Attributes defaults;  ///< Every attribute that it declares. One without a default is an AttributeReference.
  Graph body;
};

/// The contents of a model file.
struct Network {
  Graph graph;
  Opsets opsets;
  std::vector<Function> functions;
  std::map<std::string, std::string> metadata;
  /// Says that a tensor's elements are not needed for now: if they are pages of the file, they leave resident memory.
  /// They stay readable. May be empty.
  std::function<void(const Tensor&)> release_pages;
  WeightStore weights;  ///< Copies of a network share it.
};

}  // namespace regio
