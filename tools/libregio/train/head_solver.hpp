// Fitting the head to the features as they are: a convex problem, which needs no rate and no length.
#pragma once

#include "tools/libregio/train/features.hpp"

namespace regio {

/// Whether the head trains whole, and the loss needs nothing of an example but its vector of features.
bool can_solve_head(TrainStep& step, const Objective& objective, const Batch& sample);
/// The most memory that a solve takes, beside the pass that gives the features.
int64_t solver_bytes(const TrainStep& step);

struct Solution {
  std::optional<Evaluation> estimate;  ///< What cross-validation found, if it chose the penalty.
  int64_t copies = 0;                  ///< Of the examples, those with the very features of an earlier one.
};
/// Minimises the objective plus a penalty on the change of the head, which the step's stage gets if it has none.
/// After an error or a cancel, nothing has changed.
/// `also` is as for FeatureFolds.
Solution solve_head(TrainStep& step, const Objective& objective, StageRun& run, const FeatureVisitor& also,
                    const CancelCheck& cancelled);

}  // namespace regio
