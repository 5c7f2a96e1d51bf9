#include "geometry/train/training.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "geometry/train/stopwatch.hpp"

namespace regio {
namespace {

/// Steps, evaluations and the frozen prefix, each for full and short batches.
constexpr int64_t kTrainerPlans = 12;

std::vector<Parameter> make_parameters(const Preparation& prepared, const Recipe& recipe) {
  if (prepared.choice.problem) fail("{}", *prepared.choice.problem);
  std::vector<Parameter> parameters;
  for (const WeightChoice& weight : prepared.choice.weights) {
    if (!weight.trains) continue;
    auto variable = std::make_shared<Variable>(prepared.network->graph().initializers.at(weight.name),
                                               computed_type(weight.type), prepared.network->network().release_pages);
    parameters.emplace_back(weight.name, std::move(variable), recipe,
                            prepared.fresh.head.contains(weight.name) ? recipe.new_head_boost : 1);
  }
  return parameters;
}

Learner make_learner(Session& session, const Preparation& prepared, const TrainOptions& options) {
  const Recipe recipe(options, prepared.choice.changes_backbone);
  return {session, recipe, make_parameters(prepared, recipe)};
}

}  // namespace

Training::Training(Preparation preparation, TrainOptions train_options, std::unique_ptr<Backend> backend)
    : prepared(std::move(preparation)),
      options(std::move(train_options)),
      session(prepared.network, std::move(backend), kTrainerPlans, options.memory_budget_bytes > 0),
      learner(make_learner(session, prepared, options)),
      split(split_for(graph())),
      best(options.scratch_directory) {}

const Objective& Training::objective_for(const Batch& batch) {
  if (objective_) return *objective_;
  Objective objective = choose_objective(session, prepared.end, options.loss, batch);
  if (objective.value != prepared.end.output) {
    prepared.notes.push_back(text("The loss is taken before the final {}.",
                                  prepared.end.activation == OutputEnd::Activation::Softmax ? "Softmax" : "Sigmoid"));
  }
  return objective_.emplace(std::move(objective));
}

void Training::set_class_weights(std::vector<double> weights) {
  session.forget_plans();
  objective_.value().options.class_weights = std::move(weights);
}

MemoryPlan Training::forecast(const Lesson& lesson) {
  if (resident_state_bytes_ > 0) session.release_memory();
  const bool copies_weights = options.memory_budget_bytes > 0 || !options.checkpoint_directory.empty();
  return plan_memory(session, learner, lesson,
                     {options.memory_budget_bytes, resident_state_bytes_, reading_bytes, copies_weights});
}

void Training::get_ready(const Lesson& lesson) {
  const int64_t budget = options.memory_budget_bytes;
  if (ready_bytes_ >= (budget > 0 ? total_bytes(lesson.inputs) : 0)) return;
  if (budget > 0) {
    const MemoryPlan plan = forecast(lesson);
    if (plan.peak_bytes > budget && !resumed_split) fail(ErrorKind::Limit, "{}", budget_shortfall(budget, plan));
    split = resumed_split.value_or(plan.split);
    resumed_split.reset();
    session.limit_file_pages(plan.file_page_limit);
  }
  learner.gradient_plan(lesson, split);
  if (split.sums_gradients(lesson.rows)) {
    prepared.notes.push_back(text("{}, so each batch of {} is computed {} at a time; the gradients add up to the same.",
                                  split.fixed ? "The file's batch size is fixed" : "The memory budget is tight",
                                  lesson.rows, split.micro_batch));
  }
  ready_bytes_ = total_bytes(lesson.inputs);
}

StepReport Training::step(const Lesson& lesson, int64_t total_steps, const CancelCheck& cancelled) {
  const double rate = learner.recipe().rate_at(progress.step, total_steps);
  const Stopwatch stopwatch;
  const StepOutcome outcome = learner.step(lesson, split, rate, updates + 1, cancelled);
  resident_state_bytes_ = std::max(resident_state_bytes_, learner.state_bytes(split.sums_gradients(lesson.rows)));
  updates += outcome.applied ? 1 : 0;
  progress.skipped += outcome.applied ? 0 : 1;
  progress.skipped_in_a_row = outcome.applied ? 0 : progress.skipped_in_a_row + 1;
  return {.step = ++progress.step,
          .total_steps = total_steps,
          .loss = outcome.loss,
          .learning_rate = rate,
          .gradient_norm = outcome.gradient_norm,
          .step_ms = stopwatch.elapsed_ms(),
          .skipped = !outcome.applied};
}

Evaluation Training::evaluate(const Examples& examples, const CancelCheck& cancelled,
                              const std::function<Batch(Positions)>& read) {
  const Objective& objective = objective_ ? *objective_ : objective_for(examples.first(options.batch_size));
  Split parts = split;
  if (options.memory_budget_bytes > 0 && ready_bytes_ < 0 && !parts.fixed) parts.micro_batch = 1;
  Evaluation result =
      evaluate_examples({session, objective, prepared.classes, options.batch_size, parts}, examples, cancelled, read);
  mark_resident(false);
  return result;
}

void Training::mark_resident(bool moments) {
  resident_state_bytes_ =
      std::max(resident_state_bytes_, moments ? learner.state_bytes(false) : learner.weight_bytes());
}

std::string budget_shortfall(int64_t budget_bytes, const MemoryPlan& least) {
  constexpr int64_t kRunToRunBytes = 1 << 20;  // so that the figure holds in the next process too
  return text(
      "the memory budget of {} cannot be met: the least that would do is {}. Training fewer weights (LoRA, the "
      "head alone) or using SGD needs less",
      mebibytes(budget_bytes), mebibytes(least.peak_bytes + kRunToRunBytes));
}

}  // namespace regio
