#include "tools/libregio/train/state.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "geometry/rules/rule.hpp"

namespace regio {

void BestWeights::reserve() {
  if (!file_) file_ = File::scratch(directory_);
}

void BestWeights::keep(const std::vector<Parameter>& parameters, const std::function<Tensor(const Parameter&)>& fetch) {
  reserve();
  clear();
  std::map<std::string, int64_t> offsets;
  int64_t offset = 0;
  for (const Parameter& parameter : parameters) {
    const Tensor tensor = fetch(parameter);
    file_->write(offset, tensor.data(), tensor.size_bytes());
    offsets[parameter.name] = offset;
    offset += tensor.size_bytes();
  }
  offsets_ = std::move(offsets);
}

Tensor BestWeights::read(const Parameter& parameter) const {
  Tensor tensor(parameter.weight->dtype(), parameter.weight->shape());
  file_->read(offsets_.at(parameter.name), tensor.data(), tensor.size_bytes());
  return tensor;
}

TrainState::TrainState(Recipe given, const Tuning& tuning, const std::string& scratch_directory)
    : recipe(std::move(given)), best(scratch_directory) {
  const Hyperparameters& training = recipe.training;
  const int moment_count = training.optimizer == Optimizer::AdamW ? 2 : training.momentum > 0 ? 1 : 0;
  for (const auto& [name, stored] : tuning.network->graph().initializers) {
    const bool is_statistic = tuning.statistics.contains(name);
    if (!is_statistic && !recipe.edits.trained.contains(name)) continue;
    const auto variable =
        std::make_shared<Variable>(stored, computed_type(stored.dtype()), tuning.network->network().release_pages);
    Parameter& parameter = parameters.emplace_back(Parameter{name, stored, variable});
    for (int k = 0; !is_statistic && k < moment_count; ++k)
      parameter.moments.push_back(Variable::zeros_like(*variable));
  }
}

std::vector<Parameter> TrainState::parameters_of(const Stage& which) const {
  std::vector<Parameter> own = parameters;
  std::erase_if(own,
                [&](const Parameter& one) { return which.head_only && !recipe.edits.new_head.contains(one.name); });
  return own;
}

Variable& TrainState::weight(const std::string& name) const {
  const auto found = std::ranges::find(parameters, name, &Parameter::name);
  if (found == parameters.end()) fail("\"{}\" is not a weight that trains; Trainables::pattern chooses others", name);
  return *found->weight;
}

Variables TrainState::weights() const {
  Variables all;
  for (const Parameter& parameter : parameters) all[parameter.name] = parameter.weight;
  return all;
}

void TrainState::start_run(std::vector<Stage> stages, Progress start) {
  if (stages[0].head_only != stage().head_only) restart_optimizer();
  recipe.stages = std::move(stages);
  progress = std::move(start);
  best.clear();
  class_record.clear();
}

void TrainState::start_next_stage() {
  const Stage& next = recipe.stages[progress.stage + 1];
  if (next.fallback_ratio) {
    revert_weights();
    best.clear();
  }
  if (next.head_only != stage().head_only) restart_optimizer();
  ++progress.stage;
  progress.stage_start = progress.step;
  progress.validations_since_best = 0;
  progress.loss_to_beat = progress.best_loss;
}

void TrainState::restart_optimizer() {
  updates = 0;
  for (const Parameter& parameter : parameters) {
    for (const auto& moment : parameter.moments) moment->clear();
  }
}

void TrainState::revert_weights() {
  for (const Parameter& parameter : parameters) {
    if (parameter.weight->is_allocated()) parameter.weight->write(parameter.stored.cast(parameter.weight->dtype()));
  }
}

}  // namespace regio
