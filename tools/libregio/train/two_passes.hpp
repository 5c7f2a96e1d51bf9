// A loss that mixes examples, on a batch that is cut (Gao et al., arXiv 2101.06983). A first pass gives the model's
// results for each micro-batch, and the loss is taken on all of them. Its gradient at those results then seeds a second
// pass over each micro-batch, forward and backward.
#pragma once

#include "tools/libregio/loss/objective.hpp"

namespace regio {

/// Each view has a few widths, or each of its lengths where padding matters.
constexpr size_t kPlansOfViews = 160;

/// The names of the results that the loss reads of the model.
std::vector<std::string> result_names(const Objective& objective, const Graph& graph);
/// Whether they have their examples first, and the loss reads no weight beside them.
bool reads_results_only(const Objective& objective, const Recipe& recipe, const Graph& graph, const ModelFacts& facts);

struct FirstPass {
  Session& session;
  const Objective& objective;
  MicroBatching batching;
  Precision precision = Precision::Float32;
  Mode mode = Mode::Eval;
  RandomKey key;

  /// The batch as one, with the results among its inputs, so that the objective does not lower the model.
  /// Without `cancelled`, it only compiles the plans, and the results are zeros.
  Minibatch run(Groups batch, const CancelCheck* cancelled) const;
};

/// The Groups of the second pass: one for each view of each group, with its rows of the `gradients` at the results.
std::vector<Minibatch> seeded_groups(Groups batch, std::span<const Tensor> gradients);
/// Nothing, unless the feeds are those of such a group.
std::vector<Seed> second_pass_seeds(const Trace& trace, const Objective& objective);

}  // namespace regio
