#include "tools/libregio/train/head_first.hpp"

namespace regio {

bool trains_head_first(const TrainStep& step) {
  const TrainOptions& options = step.options();
  const Tuning& tuning = step.tuning();
  if (step.state().given_weights) return false;  // the recipe starts from the file's weights, and may go back to them
  const bool is_open = !options.learning_rate && options.steps == 0 && options.epochs == 0 && options.keep_best &&
                       options.train.pattern.empty() && options.train.last_layers == 0;
  return is_open && tuning.changes_backbone && !tuning.new_head.empty() && !tuning.follows_first_release;
}

FitResult fit_head_alone(TrainStep& step, Objective& objective, const Examples& examples,
                         const std::optional<Examples>& held_out, const FitCallbacks& callbacks,
                         const std::string& checkpoint_directory) {
  Tuning tuning = step.tuning();
  tuning.changes_backbone = false;
  for (WeightChoice& weight : tuning.weights) weight.trains &= tuning.new_head.contains(weight.name);
  tuning.statistics.clear();
  TrainOptions options = step.options();
  options.train_mode = false;
  options.checkpoint_directory = checkpoint_directory;
  options.validation_split = 0;
  options.record_classes = false;

  step.session().release_memory();
  TrainState state = initial_state(tuning, options);
  Backend& backend = step.session().backend();
  TrainStep head_step(tuning, options, state, backend.fork(backend.threads()), [](const std::string&) {});
  const auto same_objective = [&](const Examples&) -> Objective& { return objective; };
  FitResult result = fit(head_step, same_objective, examples, held_out, callbacks);
  for (const Parameter& parameter : state.parameters)
    step.state().weight(parameter.name).write(parameter.weight->read());
  return result;
}

}  // namespace regio
