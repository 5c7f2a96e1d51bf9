// Finding a classifier's last layer.
#pragma once

#include "tools/libregio/edit/graph/layer.hpp"

namespace regio {

/// The layers whose results an output is, up to a bias, views, rounding, and the step from logits to probabilities.
struct Head {
  struct Branch {
    Layer layer;
    std::string adder;  ///< The first output of a later node that adds the bias, if one does.
    size_t bias_slot = 0;
  };
  std::vector<Branch> branches;   ///< Several where an If picks one, or an ensemble takes their mean.
  std::vector<std::string> tail;  ///< The first output of each node after them.

  int64_t classes() const { return branches[0].layer.outputs; }
};

/// Where the output is known to hold probabilities, any nodes without weights may lie between it and its head.
std::optional<Head> find_head(const GraphIndex& index, const std::string& output, bool holds_probabilities);

/// A head that is one stored float matrix, with a row for each class.
struct LinearHead {
  std::string features;  ///< The value that it reads.
  std::string weight;
  std::string bias;           ///< Empty if it has none.
  bool classes_first = true;  ///< In the weight as it is stored.
  int64_t classes = 0;
  int64_t width = 0;  ///< The number of features.
};
std::optional<LinearHead> linear_head(const Graph& graph, const std::string& output);

/// Whether a softmax or a sigmoid gives the output, up to views. It needs no shapes, and so misses other spellings.
bool is_plainly_probability(const GraphIndex& index, const std::string& output);

}  // namespace regio
