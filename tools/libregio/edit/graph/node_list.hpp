#pragma once

#include "core/text.hpp"
#include "tools/libregio/edit/graph/tuned_network.hpp"

namespace regio {

/// Nodes on their way into a graph. Their outputs and constants get numbered names after one stem.
class NodeList {
 public:
  NodeList(TunedNetwork& tuned, std::string stem) : tuned_(tuned), stem_(std::move(stem)) {}

  int64_t opset() const { return tuned_.network.opsets[""]; }
  std::string new_name() { return tuned_.unused_name(text("{}.{}", stem_, ++count_)); }

  std::string add(std::string op, std::vector<std::string> inputs, Attributes attributes = {}) {
    std::string output = new_name();
    nodes.push_back(make_node(std::move(op), std::move(inputs), output, std::move(attributes)));
    return output;
  }

  /// A node, not an initializer, so that it is never taken for a weight.
  std::string constant(const Tensor& tensor) { return add("Constant", {}, {{"value", tensor}}); }
  std::string extents(const Shape& shape) { return constant(Tensor::of<int64_t>({std::ssize(shape)}, shape)); }
  std::string reshape(const std::string& x, const Shape& shape) { return add("Reshape", {x, extents(shape)}); }
  std::string to_float(const std::string& x) {
    return add("Cast", {x}, {{"to", static_cast<int64_t>(DType::Float32)}});
  }

  /// Puts the nodes in place of the one whose first output is `output`, which the last of them then gives.
  void replace(const std::string& output) {
    nodes.back().outputs[0] = output;
    tuned_.splice(output, nodes);
  }

  std::vector<Node> nodes;

 private:
  TunedNetwork& tuned_;
  std::string stem_;
  int count_ = 0;
};

}  // namespace regio
