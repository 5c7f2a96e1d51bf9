// Giving a classifier's last layer other classes, or adding one.
#pragma once

#include "tools/libregio/edit/graph/tuned_network.hpp"

namespace regio {

/// Gives the value of a constant of the graph, such as a dequantised weight.
using ConstantOf = std::function<Tensor(const std::string& name)>;

struct EditedHead {
  std::string output;  ///< The graph's output that has the new classes.
  Names weights;
};

/// Applies the edit and records it. With `old_values`, a resized head keeps its classes and the new ones follow.
EditedHead edit_head(TunedNetwork& tuned, const HeadEdit& edit, uint64_t seed, const ConstantOf& old_values = {});

}  // namespace regio
