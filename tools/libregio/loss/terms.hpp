// The kinds of objective, among which `choose_objective` picks.
#pragma once

#include "tools/libregio/loss/objective.hpp"
#include "tools/libregio/session/feeds.hpp"

namespace regio {

/// A caller's rule, as lowering calls it.
struct LossRule {
  CustomRules::mapped_type lower;
};

/// The cross-entropies, MSE and L1 of one output against the labels.
std::unique_ptr<Objective> label_objective(const Session& session, const std::string& output,
                                           const LossOptions& options, const Batch& sample);
std::unique_ptr<Objective> ctc_objective(const Session& session, const std::string& output, const LossOptions& options,
                                         const Batch& sample);
/// A loss that a graph computes from the whole batch: that of LossOptions::file, `rule` or `minimize`.
std::unique_ptr<Objective> graph_objective(const Session& session, const std::string& output,
                                           const LossOptions& options, const Batch& sample);

struct WeightedObjective {
  std::unique_ptr<Objective> objective;
  std::string labels = kLabelsArray;  ///< The data's array that it takes for its labels.
  double weight = 1;                  ///< With 0 it is only tallied.
};
/// The weighted sum of the terms' means. It reports the tally of the first that has one.
std::unique_ptr<Objective> sum_objective(std::vector<WeightedObjective> terms);

/// The data's array of this name. Throws if there is none.
const Tensor& data_array(const Batch& batch, const std::string& name);

}  // namespace regio
