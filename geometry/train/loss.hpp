// The losses, lowered like any operator.
#pragma once

#include "geometry/train/objective.hpp"

namespace regio {

/// The weighted sum of the losses of all positions, as a scalar. `targets` and `weights` are those of Targets.
Value summed_loss(const Objective& objective, Value scores, Value targets, Value weights);

/// For each position of a classifier: the class that the scores pick, and the one that the labels do.
Values picked_classes(const Objective& objective, Value scores, Value targets);

}  // namespace regio
