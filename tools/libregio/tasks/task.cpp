#include "tools/libregio/tasks/task.hpp"

namespace regio {

const Task& task_of(TaskKind kind) {
  const Task* tasks[] = {&kClassification, &kMultiLabel, &kRegression, &kTranscription, &kDetection, &kEmbedding};
  return *tasks[static_cast<size_t>(kind)];
}

Objective objective_of(const Recipe& recipe, const Tuning& tuning, const LossOptions& options, const Batch& sample) {
  std::vector<std::unique_ptr<Term>> terms;
  for (const LossTerm& term : recipe.loss.terms) {
    if (term.source == LossTerm::Source::Labels) {
      terms.push_back(task_of(term.task()).term(term));
    } else if (term.source == LossTerm::Source::Replay) {
      terms.push_back(replay_term(term, tuning, recipe.edits.kept));
    } else {
      terms.push_back(graph_term(term, *tuning.network, options, sample));
    }
  }
  Objective objective(std::move(terms));
  objective.require_known_arrays(tuning.network->graph(), sample);
  return objective;
}

}  // namespace regio
