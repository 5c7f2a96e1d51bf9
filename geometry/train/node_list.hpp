#pragma once

#include "core/text.hpp"
#include "geometry/train/tuned_network.hpp"

namespace regio {

/// Nodes on their way into a graph. Their outputs and constants get numbered names after one stem.
class NodeList {
 public:
  NodeList(TunedNetwork& tuned, std::string stem) : tuned_(tuned), stem_(std::move(stem)) {}

  std::string new_name() { return tuned_.unused_name(text("{}.{}", stem_, ++count_)); }

  std::string add(std::string op, std::vector<std::string> inputs, Attributes attributes = {}) {
    std::string output = new_name();
    nodes.push_back(make_node(std::move(op), std::move(inputs), output, std::move(attributes)));
    return output;
  }

  /// A node, not an initializer, so that it is never taken for a weight.
  std::string constant(const Tensor& tensor) { return add("Constant", {}, {{"value", tensor}}); }

  std::string reshape(const std::string& x, const Shape& shape) {
    return add("Reshape", {x, constant(Tensor::of<int64_t>({static_cast<int64_t>(shape.size())}, shape))});
  }

  std::vector<Node> nodes;

 private:
  TunedNetwork& tuned_;
  std::string stem_;
  int count_ = 0;
};

}  // namespace regio
