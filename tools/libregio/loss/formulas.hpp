// The losses of one output against labels, lowered like any operator.
#pragma once

#include "geometry/builder/value.hpp"
#include "regio/train_options.hpp"

namespace regio {

/// What the labels mean for scores whose examples come first.
struct LabelFormat {
  LossOptions options;  ///< Its kind is never Auto.
  /// One label for each score; otherwise one class number for each run of `classes` scores.
  bool dense = false;
  int64_t class_axis = -1;  ///< The last, unless it is given.
  int64_t classes = 1;

  bool is_regression() const { return options.kind == Loss::MeanSquaredError || options.kind == Loss::L1; }
  /// Whether each position is of exactly one of `label_values()` classes.
  bool picks_one_class() const { return !is_regression() && (!dense || classes == 1); }
  /// A lone logit tells two classes apart.
  int64_t label_values() const { return classes == 1 ? 2 : classes; }
};

/// The sum of the losses of all positions, as a scalar. `weights` is 1 where a position counts, and otherwise 0.
Value summed_loss(const LabelFormat& format, Value scores, Value labels, Value weights);

/// For each position of a classifier: the class that the scores pick, and the one that the labels do.
Values picked_classes(const LabelFormat& format, Value scores, Value labels);

}  // namespace regio
