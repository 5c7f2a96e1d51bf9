// Finding the parts of a detector as Ultralytics exports it. Its output is [batch, 4 + classes, anchors]: the centre
// and size of a box in the input's pixels, and a probability for each class. The anchors are the cells of a few grids.
#pragma once

#include "regio/dataset.hpp"
#include "tools/libregio/edit/graph/layer.hpp"

namespace regio {

/// The rows of that output before the classes.
constexpr int64_t kBoxRows = 4;

inline bool are_boxes(const Tensor& labels) {
  return labels.rank() == 3 && labels.shape()[2] == kBoxColumns && is_float(labels.dtype());
}

struct Detector {
  /// The last convolution on each grid, and the value in which their results lie one grid after another.
  struct Branch {
    std::vector<Layer> layers;
    std::string joined;
  };
  std::string boxes;           ///< The first rows of the output.
  std::string exported_boxes;  ///< Those before any correction that a fine-tune has added.
  std::string ungated_boxes;   ///< Those with the latest correction at every anchor.
  std::string logits;          ///< The other rows, before their sigmoid.
  Branch of_boxes;             ///< Its first rows score the distances from an anchor to each side of its box, in bins.
  Branch of_classes;

  int64_t classes() const { return of_classes.layers[0].outputs; }
};

std::optional<Detector> find_detector(const GraphIndex& index, const std::string& output);

/// The names that turn a detector's distances into boxes, such as its anchors. Empty for any other model.
Names box_decoding(const GraphIndex& index);

/// The convolution that `name` comes from, through the first operand of each node that depends on the input.
std::optional<Layer> convolution_before(const GraphIndex& index, std::string name);

}  // namespace regio
