// A classifier's last layer: finding it, giving it other classes, or adding one.
#pragma once

#include "geometry/train/tuned_network.hpp"

namespace regio {

/// What an output is computed from, last.
struct OutputEnd {
  enum class Activation : uint8_t { None, Softmax, Sigmoid };
  std::string output;
  Activation activation = Activation::None;
  std::string logits;  ///< The value before the activation, or else the output.
};
/// An empty name stands for the first output.
OutputEnd end_of_output(const GraphIndex& index, const std::string& output);

/// A product with a weight, whose result is an output up to a bias, a change of shape and an activation.
struct Head {
  std::string layer;  ///< The first output of the product's node.
  WeightPath weight;
  size_t class_axis = 0;  ///< Of the weight, as the node sees it.
  std::string biased;     ///< The first output of the node that adds the bias, if there is one.
  size_t bias_slot = 0;
  std::vector<std::string> reshapes;  ///< The first output of each Reshape that states the number of classes.

  int64_t classes() const { return weight.shape[class_axis]; }
};
std::optional<Head> find_head(const GraphIndex& index, const std::string& output);

/// Gives the value of a constant of the graph, such as a dequantised weight.
using ConstantOf = std::function<Tensor(const std::string& name)>;

struct EditedHead {
  std::string output;  ///< The graph's output that has the new classes.
  Names weights;
};
/// Applies the edit and records it. With `old_values`, a resized head keeps its classes and the new ones follow.
EditedHead edit_head(TunedNetwork& tuned, const HeadEdit& edit, uint64_t seed, const ConstantOf& old_values = {});

}  // namespace regio
