#include "tools/libregio/train/fit_facts.hpp"

#include <algorithm>

#include "core/parts.hpp"
#include "tools/libregio/train/flat_weights.hpp"
#include "tools/libregio/train/head_solver.hpp"

namespace regio {

FitFacts fit_facts(TrainStep& step, const Objective& objective, const Batch& sample, const Examples& examples,
                   const Survey& survey, int64_t held_out) {
  if (!kSolvingPart.is_built) return {.examples = examples.size()};
  const TrainState& state = step.state();
  const auto holds_ids = [](const auto& input) {
    return input.second.dtype() == DType::Int64 || input.second.dtype() == DType::Int32;
  };
  return {.examples = examples.size(),
          .held_out = held_out,
          .is_first = !state.is_trained,
          .has_given_weights = state.given_weights.has_value(),
          .augments = examples.augments(),
          .labelled = examples.size() - std::ranges::count(survey.classes, -1),
          .lacks_classes = !survey.class_counts.empty() && std::ssize(survey.class_counts) < objective.class_count(),
          .has_lengths = !examples.shortest_and_longest().empty(),
          .takes_tokens = std::ranges::all_of(sample.inputs, holds_ids),
          .head_is_solvable = can_solve_head(step, objective, sample),
          .changes_features = changes_features(state.recipe.edits, step.tuning().head),
          .example_flops = step.probe().facts(sample.inputs, objective.values()).example_flops,
          .trained_values = flat_size(state)};
}

}  // namespace regio
