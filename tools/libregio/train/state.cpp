#include "tools/libregio/train/state.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "geometry/rules/rule.hpp"

namespace regio {

void BestWeights::reserve(const std::vector<Parameter>& parameters) {
  int64_t size_bytes = 0;
  for (const Parameter& parameter : parameters) size_bytes += parameter.weight->size_bytes();
  shelf_.reserve(size_bytes);
}

void BestWeights::keep(const std::vector<Parameter>& parameters, const std::function<Tensor(const Parameter&)>& fetch) {
  clear();
  shelf_.clear();
  std::map<std::string, Shelf::Place> places;
  for (const Parameter& parameter : parameters) places[parameter.name] = shelf_.put(fetch(parameter));
  places_ = std::move(places);
}

Tensor BestWeights::read(const Parameter& parameter) const {
  const auto found = places_.value().find(parameter.name);
  if (found != places_->end()) return shelf_.get(found->second);
  Tensor stored = parameter.stored.cast(parameter.weight->dtype());
  if (stored.data() == parameter.stored.data()) stored = stored.clone();
  network_->release_pages(parameter.stored);
  return stored;
}

TrainState::TrainState(Recipe given, const Tuning& tuning, const std::string& scratch_directory)
    : recipe(std::move(given)), best(scratch_directory, *tuning.network) {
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
  recipe.stages = std::move(stages);
  progress = std::move(start);
  best.clear();
  class_record.clear();
}

void TrainState::start_next_stage() {
  ++progress.stage;
  progress.stage_start = progress.step;
  progress.validations_since_best = 0;
}

void TrainState::restart_optimizer() {
  updates = 0;
  for (const Parameter& parameter : parameters) {
    for (const auto& moment : parameter.moments) moment->clear();
  }
}

}  // namespace regio
