// The losses of one output against labels, lowered like any operator.
#pragma once

#include "geometry/builder/value.hpp"
#include "tools/libregio/recipe/recipe.hpp"

namespace regio {

/// The sum of the losses of all positions, as a scalar. The scores have their examples first, and `weights` is 1 where
/// a position counts, and otherwise 0.
Value summed_loss(const LossTerm& term, Value scores, Value labels, Value weights);

/// For each position of a classifier: the class that the scores pick, and the one that the labels do.
Values picked_classes(const LossTerm& term, Value scores, Value labels);
/// The scores in float32, with three axes: all that come before the columns, the columns, and all that follow.
Value values_by_column(const LossTerm& term, Value scores);

}  // namespace regio
