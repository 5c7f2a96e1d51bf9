// Tells parameters from constants, which exporters store alike, by how the nodes use them.
#pragma once

#include "geometry/train/graph_index.hpp"

namespace regio {

struct WeightUse {
  bool is_parameter = false;
  bool is_bias = false;
  bool is_layer = false;  ///< The weight of a product, a convolution or a recurrent layer.
  int64_t position = -1;  ///< Of the last node that uses it so.
  std::string reason;
};

/// One entry for each float initializer of the main graph.
std::map<std::string, WeightUse> weight_uses(const Network& network, const GraphIndex& index);

}  // namespace regio
