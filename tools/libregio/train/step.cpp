#include "tools/libregio/train/step.hpp"

#include <algorithm>
#include <cmath>

#include "core/parts.hpp"
#include "core/text.hpp"
#include "geometry/builder/ops.hpp"
#include "geometry/grad/flow.hpp"
#include "tools/libregio/session/feeds.hpp"
#include "tools/libregio/session/non_finite.hpp"
#include "tools/libregio/session/stopwatch.hpp"
#include "tools/libregio/tasks/task.hpp"
#include "tools/libregio/train/two_passes.hpp"

namespace regio {
namespace {

/// Steps, evaluations and the frozen prefix, each for full and short batches.
constexpr int64_t kTrainerPlans = 12;

constexpr const char* kMeanFeed = "regio.mean_factor";  ///< Turns a sum of losses into its share of the batch's mean.
constexpr const char* kScalarsFeed = "regio.update";    ///< As `update_scalars` gives them.

/// With `sum` as this micro-batch's share of the mean, and with seeds in any case.
LoweredLoss lower_mean_loss(Trace& trace, const Objective& objective) {
  if constexpr (kEmbeddingsPart.is_built) {
    std::vector<Seed> seeds = second_pass_seeds(trace, objective);
    if (!seeds.empty()) return {.sum = trace.builder.scalar(0), .seeds = std::move(seeds)};
  }
  LoweredLoss loss = objective.lower(trace);
  const Value factor = cast(trace.bindings.at(kMeanFeed), loss.sum.dtype());
  if (loss.seeds.empty() || !trace.builder.is_constant(loss.sum)) loss.seeds.push_back({loss.sum, factor});
  loss.sum = cast(loss.sum * factor, DType::Float32);
  return loss;
}

Values weights_of(const Trace& trace, const std::vector<const Parameter*>& parameters) {
  Values weights;
  for (const Parameter* parameter : parameters) weights.push_back(trace.bindings.at(parameter->name));
  return weights;
}

/// The next contents of the statistics that the latest lowering updated.
std::vector<Assignment> statistics_updates(const Trace& trace) {
  std::vector<Assignment> updates;
  for (const auto& [id, next] : trace.context.updates) {
    if (trace.builder.program().values[id].role != Role::Variable) {
      fail(ErrorKind::Unsupported,
           "a BatchNormalization has statistics that are computed, or passed to a function, so "
           "they cannot be updated; leave TrainOptions::train_mode out");
    }
    updates.push_back({Value(&trace.builder, id), next});
  }
  return updates;
}

double norm_from(const Tensor& squared_norm) { return std::sqrt(squared_norm.values<float>()[0]); }

}  // namespace

TrainStep::TrainStep(const Tuning& tuning, const TrainOptions& options, TrainState& state,
                     std::unique_ptr<Backend> backend, Note note)
    : tuning_(tuning),
      options_(options),
      state_(state),
      note_(std::move(note)),
      session_(tuning.network, std::move(backend), kTrainerPlans),
      micro_batching_(micro_batching_of(session_.batch_layout())) {
  if (precision() == Precision::Mixed) require_built<kMixedPart>();
  session_.set_budget(options.memory_budget_bytes, "TrainOptions::memory_budget_bytes");
  for (const Parameter& parameter : state.parameters) {
    session_.allow_spilling(parameter.moments, options.scratch_directory);
    gradient_sums_[parameter.name] = Variable::zeros_like(*parameter.weight);
  }
  session_.bind(state.weights());
}

void TrainStep::enter_stage(int64_t number) {
  stage_ = number;
  prepared_bytes_ = -1;
}

void TrainStep::keep_as_best() {
  session_.make_room();
  const bool has_stored_body = !state_.has_stepped && !state_.given_weights;
  std::vector<Parameter> changed = parameters();
  std::erase_if(changed,
                [&](const Parameter& one) { return has_stored_body && !tuning_.head_weights.contains(one.name); });
  state_.best.keep(changed, [](const Parameter& parameter) { return parameter.weight->peek(); });
}

void TrainStep::restore_best() {
  session_.make_room();
  for (const Parameter& parameter : parameters()) parameter.weight->write(state_.best.read(parameter));
}

void TrainStep::stand_aside() {
  session_.stand_aside();
  for (const Parameter& parameter : state_.parameters)
    gradient_sums_[parameter.name] = Variable::zeros_like(*parameter.weight);
}

void TrainStep::start_own_loop() {
  state_.start_run(resolve_stages(recipe(), options_));
  enter_stage(0);
}

const Objective& TrainStep::objective(const std::function<Batch()>& sample) {
  if (objective_) return *objective_;
  const Batch batch = sample();
  Recipe resolved = recipe();  // the state changes only if all is well
  if (resolved.loss.terms.empty())
    resolved.loss = resolve_loss(probe_, resolved.edits, options_.loss, batch, LossUse::Training, note_);
  objective_ = objective_of(resolved, tuning_, options_.loss, batch);
  state_.recipe.loss = resolved.loss;
  settle_precision(batch.inputs);
  return *objective_;
}

void TrainStep::settle_precision(const Tensors& inputs) {
  if (!kMixedPart.is_built || state_.is_trained) return;
  state_.recipe.training.precision = resolve_precision(precision(), options_, inputs, note_);
}

void TrainStep::restate_loss(LossRecipe loss) {
  state_.recipe.loss = std::move(loss);
  objective_.reset();
  session_.forget_plans();
}

RandomKey TrainStep::random_key(int64_t first_example) const {
  return {run_seed(), static_cast<uint64_t>(state_.progress.stage_steps()), static_cast<uint64_t>(first_example)};
}

void TrainStep::set_random_key(int64_t first_example) { session_.set_random_key(random_key(first_example)); }

bool TrainStep::is_cut(const Minibatch& batch) const {
  return always_accumulates_ || (micro_batching_.size > 0 && batch.rows > micro_batching_.size);
}

bool TrainStep::mixes_examples(const Objective& objective) const {
  const bool updates_statistics = mode() == Mode::Train && !tuning_.statistics.empty();
  return objective.mixes_examples() || updates_statistics || model_mixes_examples();
}

void TrainStep::enter_mode(Trace& trace, int64_t rows) const {
  trace.context.mode = mode();
  trace.context.examples = rows;
}

std::vector<const Parameter*> TrainStep::reached_by(const std::vector<std::string>& values) const {
  const Names needed = GraphIndex(session_.network().graph()).needed_for(values);
  std::vector<const Parameter*> reached;
  for (const Parameter& parameter : parameters()) {
    if (needed.contains(parameter.name) && !tuning_.statistics.contains(parameter.name)) reached.push_back(&parameter);
  }
  if (reached.empty()) {
    fail("\"{}\" depends on none of the weights that train; choose others with Trainables::pattern", values[0]);
  }
  return reached;
}

Tensors TrainStep::feeds_of(const Minibatch& batch, const MicroBatch& part, const Tensor& scalars) const {
  Tensors feeds = batch.feeds(session_.batch_layout(), part);
  const double total = batch.targets.total;
  feeds[kMeanFeed] = Tensor::of<float>({}, {total > 0 ? static_cast<float>(1 / total) : 0});
  if (!accumulates(batch)) feeds[kScalarsFeed] = scalars;
  return feeds;
}

Value TrainStep::gradient_sum(const Trace& trace, const Parameter& parameter) const {
  return trace.builder.variable(gradient_sums_.at(parameter.name), parameter.name + ".gradient");
}

void TrainStep::note_learners(const Trace& trace, const LoweredLoss& loss,
                              const std::vector<const Parameter*>& reached) const {
  Values outputs;
  for (const Seed& seed : loss.seeds) outputs.push_back(seed.output);
  const Values weights = weights_of(trace, reached);
  const ValueFlags chooses = only_choosing(outputs, weights);
  for (size_t k = 0; k < weights.size(); ++k) {
    if (!chooses[weights[k].id()]) learners_.insert(reached[k]->name);
  }
}

Values TrainStep::define_step(Trace& trace, const Objective& objective) const {
  const std::vector<const Parameter*> reached = reached_by(objective.values());
  const Values weights = weights_of(trace, reached);
  const LoweredLoss loss = lower_mean_loss(trace, objective);
  std::vector<ParameterGradient> all(reached.size());
  gradients(loss.seeds, weights, [&](size_t k, Value gradient) {
    all[k] = {reached[k], weights[k], gradient, squared_norm(gradient)};
  });
  note_learners(trace, loss, reached);
  std::erase_if(all, [&](const ParameterGradient& each) { return !learners_.contains(each.parameter->name); });
  const Value scalars = trace.bindings.at(kScalarsFeed);
  return {loss.sum, lower_update(recipe().training, tuning_.head_weights, all, loss.sum, scalars,
                                 statistics_updates(trace), trace.assignments)};
}

Values TrainStep::define_accumulation(Trace& trace, const Objective& objective) const {
  const std::vector<const Parameter*> reached = reached_by(objective.values());
  const LoweredLoss loss = lower_mean_loss(trace, objective);
  ensure(statistics_updates(trace).empty(), "a batch that updates statistics is not cut");
  note_learners(trace, loss, reached);
  const GradientReady add_to_sum = [&](size_t k, Value gradient) {
    const Value so_far = gradient_sum(trace, *reached[k]);
    trace.assignments.push_back({so_far, so_far + gradient});
  };
  // Adding each gradient as it comes frees its memory. But from the first such write on, the frozen weights' pages
  // cannot be released, which matters more where few weights train.
  int64_t trained_bytes = 0;
  for (const Parameter* parameter : reached) trained_bytes += parameter->weight->size_bytes();
  const bool adds_early = 3 * trained_bytes > total_bytes(trace.shared.graph().initializers);
  const Values all = gradients(loss.seeds, weights_of(trace, reached), adds_early ? add_to_sum : nullptr);
  trace.builder.set_phase(Phase::Update);
  for (size_t k = 0; !adds_early && k < all.size(); ++k) add_to_sum(k, all[k]);
  return {loss.sum};
}

Executable& TrainStep::plan_for(const Objective& objective, const Tensors& feeds, int64_t rows, bool accumulating) {
  const auto define = [&](Trace& trace) {
    enter_mode(trace, rows);
    Values results = accumulating ? define_accumulation(trace, objective) : define_step(trace, objective);
    const bool is_idle = trace.context.draws.empty() && tuning_.statistics.empty();
    if (mode() == Mode::Train && !std::exchange(checked_mode_, true) && is_idle) {
      note(
          "TrainOptions::train_mode changes nothing, since the loss passes no Dropout or BatchNormalization. Exporters "
          "keep these only when they export for training.");
    }
    return results;
  };
  return session_.plan("gradients of " + key_of(objective.values()), feeds, define, precision());
}

bool TrainStep::takes_two_passes(const Objective& objective, const Minibatch& batch) const {
  return kEmbeddingsPart.is_built && (objective.compares_views() || loss_can_wait_) && accumulates(batch);
}

std::vector<Minibatch> TrainStep::first_pass(const Objective& objective, Groups batch, const CancelCheck* cancelled,
                                             double& loss) {
  const Minibatch whole =
      FirstPass{session_, objective, micro_batching_, precision(), mode(), random_key(0)}.run(batch, cancelled);
  const Tensors feeds = feeds_of(whole, {0, whole.rows, whole.rows}, scalars_of_no_update());
  const std::vector<std::string> names = result_names(objective, session_.network().graph());
  const auto define = [&](Trace& trace) {
    enter_mode(trace, whole.rows);
    Values results;
    for (const std::string& name : names) results.push_back(trace.bindings.at(name));
    const LoweredLoss lowered = lower_mean_loss(trace, objective);
    results = gradients(lowered.seeds, results);
    results.push_back(lowered.sum);
    return results;
  };
  Executable& plan = session_.plan("gradients at the results", feeds, define);
  std::vector<Tensor> found;
  if (cancelled == nullptr) {
    result_bytes_ = 0;
    for (const std::string& name : names) result_bytes_ += found.emplace_back(feeds.at(name)).size_bytes();
  } else {
    set_random_key(0);
    found = session_.run(plan, feeds, *cancelled);
    loss += found.back().values<float>()[0];
  }
  return seeded_groups(batch, std::span(found).first(names.size()));
}

Executable& TrainStep::gradient_plan(const Objective& objective, const Minibatch& batch) {
  if (objective.compares_views() && mixes_examples(objective))
    fail(ErrorKind::Unsupported, "pairs need a model that embeds each example alone, without statistics of its batch");
  if (!can_cut(objective) && accumulates(batch)) {
    fail(
        "the file's batch size is fixed at {}, and a batch of {} cannot be cut, since {} mixes its examples. Set "
        "TrainOptions::batch_size to {}, or export the model with a dynamic batch axis",
        micro_batching_.size, batch.rows, objective.mixes_examples() ? "the loss" : "BatchNormalization",
        micro_batching_.size);
  }
  const MicroBatch first = batch.parts(micro_batching_)[0];
  const auto plan = [&](const Minibatch& group) -> Executable& {
    return plan_for(objective, feeds_of(group, first, scalars_of_no_update()), first.rows, accumulates(batch));
  };
  if (!takes_two_passes(objective, batch)) return plan(batch);
  double unused = 0;
  const std::vector<Minibatch> views = first_pass(objective, {&batch, 1}, nullptr, unused);
  for (const Minibatch& view : views) plan(view);
  return plan(views.back());
}

Executable& TrainStep::update_plan(const Objective& objective) {
  const Tensors feeds{{kScalarsFeed, scalars_of_no_update()}};
  return session_.plan(
      text("update of {} for {}", learners_.size(), key_of(objective.values())), feeds, [&](Trace& trace) {
        std::vector<ParameterGradient> all;
        for (const Parameter* parameter : reached_by(objective.values())) {
          if (!learners_.contains(parameter->name)) continue;
          const Value gradient = gradient_sum(trace, *parameter);
          all.push_back({parameter, trace.bindings.at(parameter->name), gradient, squared_norm(gradient)});
        }
        const Value finite_loss = trace.builder.scalar(0);
        return Values{lower_update(recipe().training, tuning_.head_weights, all, finite_loss,
                                   trace.bindings.at(kScalarsFeed), {}, trace.assignments)};
      });
}

TrainStep::Outcome TrainStep::compute(const Objective& objective, Groups batch, const std::optional<Tensor>& scalars,
                                      const CancelCheck& cancelled) {
  double loss = 0;
  const bool adds_up = accumulates(batch[0]);
  ensure(adds_up || batch.size() == 1, "groups were prepared for");
  std::vector<Minibatch> seeded;
  if (takes_two_passes(objective, batch[0])) batch = seeded = first_pass(objective, batch, &cancelled, loss);
  if (adds_up) {
    for (const auto& [name, sum] : gradient_sums_) sum->clear();
  }
  for (const Minibatch& group : batch) {
    for (const MicroBatch& part : group.parts(micro_batching_)) {
      stop_if(cancelled);
      const Tensors feeds = feeds_of(group, part, scalars ? *scalars : scalars_of_no_update());
      set_random_key(group.first + part.begin);
      const std::vector<Tensor> results =
          session_.run(plan_for(objective, feeds, part.rows, adds_up), feeds, cancelled);
      loss += results[0].values<float>()[0];
      if (!adds_up) return {loss, norm_from(results[1])};
    }
  }
  if (!scalars || !std::isfinite(loss)) return {loss, NAN};
  stop_if(cancelled);
  return {loss, norm_from(session_.run(update_plan(objective), {{kScalarsFeed, *scalars}}, cancelled)[0])};
}

StepReport TrainStep::run(const Objective& objective, Groups batch, const CancelCheck& cancelled) {
  Progress& progress = state_.progress;
  const Rates rates = rates_at(stage(), progress.stage_steps());
  const Stopwatch stopwatch;
  const Outcome outcome = compute(objective, batch, update_scalars(rates, state_.updates + 1), cancelled);
  const bool skipped = !std::isfinite(outcome.loss) || !std::isfinite(outcome.gradient_norm);
  ++(skipped ? progress.skipped : state_.updates);
  state_.has_stepped |= !skipped;
  state_.is_trained |= !skipped;
  progress.skipped_in_a_row = skipped ? progress.skipped_in_a_row + 1 : 0;
  return {.step = ++progress.step,
          .total_steps = stage().steps,
          .loss = outcome.loss,
          .learning_rate = rates.body,
          .gradient_norm = outcome.gradient_norm,
          .step_ms = stopwatch.elapsed_ms(),
          .skipped = skipped};
}

void TrainStep::try_update(const Objective& objective, std::vector<Minibatch> batch, const Rates& rates,
                           const CancelCheck& cancelled) {
  // AdamW's step does not depend on the gradient's size, unless that nears its epsilon, as on examples that are learnt.
  constexpr double kGradientGain = 1e4;
  for (Minibatch& group : batch) group.targets.total /= kGradientGain;
  state_.restart_optimizer();
  compute(objective, batch, update_scalars(rates, 1), cancelled);
}

double TrainStep::loss_of(const Objective& objective, Groups batch) {
  return compute(objective, batch, std::nullopt, {}).loss;
}

std::string TrainStep::place_of_divergence(const Objective& objective, Groups batch) {
  int64_t rows = 0;
  const auto loss_and_gradients = [&](Trace& trace) {
    enter_mode(trace, rows);
    const LoweredLoss loss = lower_mean_loss(trace, objective);
    Values results = gradients(loss.seeds, weights_of(trace, reached_by(objective.values())));
    results.insert(results.begin(), loss.sum);
    return results;
  };
  for (const Minibatch& group : batch) {
    for (const MicroBatch& part : group.parts(micro_batching_)) {
      rows = part.rows;
      set_random_key(group.first + part.begin);
      std::string place = place_not_finite(session_, feeds_of(group, part, {}), loss_and_gradients);
      if (!place.empty()) return place;
    }
  }
  return {};
}

std::vector<std::string> TrainStep::blockers(const std::vector<std::string>& values, const Tensors& inputs) const {
  std::vector<std::string> lines;
  session_.trace(inputs, [&](Trace& trace) {
    lines = gradient_blockers(trace.lower(values), weights_of(trace, reached_by(values)));
  });
  return lines;
}

}  // namespace regio
