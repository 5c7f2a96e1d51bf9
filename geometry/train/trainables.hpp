// Which weights train.
#pragma once

#include "geometry/train/graph_index.hpp"
#include "regio/inspect.hpp"

namespace regio {

/// The weights that a trainer has added or made anew. They always train.
struct FreshWeights {
  Names head;
  Names adapters;
};

struct TrainableChoice {
  std::vector<WeightChoice> weights;  ///< Every float initializer, in the order of their names.
  /// Why nothing trains, or why a choice that was asked for is empty.
  std::optional<std::string> problem;
  /// Whether a pretrained layer before the last one changes whole, which calls for a small learning rate.
  bool changes_backbone = false;
};

/// Layers are counted back from the value named `output`.
TrainableChoice choose_trainables(const Network& network, const Trainables& asked, const FreshWeights& fresh,
                                  const std::string& output);

}  // namespace regio
