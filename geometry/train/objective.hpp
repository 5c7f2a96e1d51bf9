// What the labels mean for a model's output, settled once from the first batch.
#pragma once

#include "geometry/train/head.hpp"
#include "geometry/train/session.hpp"
#include "regio/dataset.hpp"
#include "regio/train_options.hpp"

namespace regio {

struct Objective {
  LossOptions options;  ///< Its kind is never Auto.
  std::string value;    ///< The value of the graph that the loss reads.
  /// One label for each element of the value; otherwise one class number for each run of `classes` elements.
  bool dense = false;
  bool classes_last = true;  ///< Otherwise they are on axis 1.
  int64_t classes = 1;

  /// Whether each position is of exactly one of `label_values()` classes.
  bool picks_one_class() const;
  /// A lone logit tells two classes apart.
  int64_t label_values() const { return classes == 1 ? 2 : classes; }
};

/// Lowers the model once, to see its output for the batch.
Objective choose_objective(const Session& session, const OutputEnd& end, const LossOptions& options,
                           const Batch& batch);

/// Labels as a plan takes them, with a first axis of examples.
struct Targets {
  Tensor values;     ///< Class numbers as floats, which fuse with the logits; 0 where ignored.
  Tensor weights;    ///< For each position: 1, or 0 where ignored.
  double total = 0;  ///< What the sum of the losses is divided by to give the mean.

  /// Divides the weights by the total, so that the sums of a batch's parts add up to its mean.
  void normalize();
};

/// Checks the labels. `describe` names the example at a row of the batch.
Targets make_targets(const Objective& objective, const Tensor& labels,
                     const std::function<std::string(int64_t)>& describe);
/// Throws if the sum of the totals of all batches is 0.
void require_counted_labels(double total);

}  // namespace regio
