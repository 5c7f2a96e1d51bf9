#include "tools/libregio/train/stage_run.hpp"

#include <algorithm>
#include <cmath>

#include "core/arithmetic.hpp"
#include "core/parts.hpp"
#include "tools/libregio/loss/common_part.hpp"
#include "tools/libregio/train/data_sample.hpp"
#include "tools/libregio/train/encoder_cache.hpp"
#include "tools/libregio/train/evaluation.hpp"
#include "tools/libregio/train/packing.hpp"

namespace regio {
namespace {

/// A run whose steps are not finite this many times in a row has diverged.
constexpr int64_t kMostSkippedInARow = 5;
/// Enough training examples to show that the weights have collapsed, and few enough to cost next to nothing.
constexpr int64_t kMostSampled = 96;
/// The share of a step that the frozen layers must take to be cached.
constexpr double kLeastCacheGain = 0.1;

/// Where 1 is the error of guessing. A solved head fits its own examples better than steps that generalise better do,
/// so these have collapsed only if they lose this much more.
constexpr double kCollapse = 0.25;

/// The figure by which weights are judged on examples that they trained on. `is_solved` adds the margin.
double training_error(const Evaluation& found, bool is_solved) {
  const double margin = is_solved ? kCollapse : 0;
  const double guess_error = 1 - found.guess_accuracy.value_or(0);
  if (found.accuracy) return (1 - *found.accuracy) / (guess_error > 0 ? guess_error : 1) + margin;
  if (found.rmse && found.guess_rmse > 0) return *found.rmse / *found.guess_rmse + margin;
  return found.loss + (is_solved ? std::abs(found.loss) : 0);
}

/// The share of wrong examples or, `by_class`, its mean over the classes. The solved head's is a standard error less,
/// which is never 0.
double error_to_beat_clearly(const Evaluation& found, bool by_class, bool is_solved) {
  double examples = 0;
  double classes = 0;
  double class_accuracies = 0;
  for (const ClassResult& each : found.classes) {
    if (each.labelled == 0) continue;
    examples += each.labelled;
    classes += 1;
    class_accuracies += static_cast<double>(each.correct) / each.labelled;
  }
  const double error = 1 - (by_class ? class_accuracies / classes : found.accuracy.value());
  return is_solved ? error - std::sqrt(examples * error * (1 - error) + 1) / examples : error;
}

}  // namespace

Workload workload_of_fit(const Examples& examples, int64_t batch_size) {
  constexpr int64_t kRowBytes = 7 * sizeof(int64_t);  // its places in orders, splits and folds
  return {examples.conversion_bytes(batch_size) + examples.size() * kRowBytes, true, true,
          !examples.is_padded() && batch_size > 1};
}

StageRun::StageRun(TrainStep& step, int64_t stage, const Objective& objective, const StageData& data,
                   const FitCallbacks& callbacks)
    : step_(step),
      training_(step.recipe().training),
      progress_(step.state().progress),
      objective_(objective),
      data_(data),
      callbacks_(callbacks),
      epoch_steps_(ceil_div(data.training.size(), training_.batch_size)) {
  step_.enter_stage(stage);
  largest_ = largest_batch();
  if (kSeveralFilesPart.is_built && data_.training.encoder() != nullptr)  // so that a step needs no room for it
    data_.training.encoder()->add_blank_to(largest_.inputs);
  Workload workload = workload_of_fit(data_.training, training_.batch_size);
  if (data_.held_out) workload.reading_bytes += metric_bytes(objective_, *data_.held_out);
  // Dropout draws by an example's place in its batch.
  if (kPacksTexts && step_.mode() == Mode::Eval) {
    packing_ = Packing::of(step_.session(), step_.probe(), objective_, data_.training, training_.batch_size,
                           step_.stage().steps, callbacks_.cancelled);
    workload.in_groups |= packing_ && training_.batch_size > 1;
  }
  step_.prepare(objective_, largest_, workload);
}

void StageRun::start_packing() {
  if (!kPacksTexts || !packing_) return;
  const auto positions_of = [&](int64_t done) {
    const Positions positions = positions_after(done);
    return std::vector(positions.begin(), positions.end());
  };
  const auto plan = [&](const Minibatch& piece) { step_.gradient_plan(objective_, piece); };
  const Note note = [&](const std::string& sentence) { step_.note(sentence); };
  const int64_t budget = step_.options().memory_budget_bytes;
  const bool is_ample = budget == 0 || step_.stage().memory.value().is_ample;
  // A piece with a beginning may be larger than the micro-batch. Recomputing some of it costs less than sharing spares.
  if (kCountsPart.is_built && budget > 0 && step_.stage().memory.value().arena_target_bytes == kNoArenaTarget) {
    const MemoryForecast need = step_.session().count();
    step_.session().set_arena_target(need.arena_bytes + std::max<int64_t>(budget - need.unspilled_bytes, 0) / 2);
  }
  packing_->choose({positions_of, plan, step_.micro_batching().size, is_ample, &note}, callbacks_.cancelled);
}

Minibatch StageRun::largest_batch() const {
  const bool held_is_larger =
      step_.options().memory_budget_bytes > 0 && data_.held_out_survey.largest_size > data_.survey.largest_size;
  const Examples& source = held_is_larger ? data_.held_out.value() : data_.training;
  std::vector<int64_t> positions = (held_is_larger ? data_.held_out_survey : data_.survey).largest;
  positions.resize(std::min(training_.batch_size, data_.training.size()), positions[0]);
  Minibatch batch = objective_.minibatch(source.read(positions), source.describer(positions));
  if (step_.options().memory_budget_bytes > 0)
    widen_counted(batch, std::max(data_.survey.most_counted, data_.held_out_survey.most_counted));
  return batch;
}

std::vector<Batch> StageRun::other_lengths() const {
  std::vector<Batch> ends;
  if (!kSequencesPart.is_built || (data_.survey.uniform && data_.training.is_padded())) return ends;
  const auto add_ends = [&](const Examples& examples) {
    for (const int64_t position : examples.shortest_and_longest())
      ends.push_back(examples.read_unpadded({&position, 1}));
  };
  add_ends(data_.training);
  if (data_.held_out) add_ends(*data_.held_out);
  return ends;
}

void StageRun::start_caching(StageRun* earlier) {
  const Minibatch sample = std::exchange(largest_, {});
  const std::vector<Stage>& stages = step_.recipe().stages;
  const bool is_last_solve = step_.stage().method == Stage::Method::Solve && &step_.stage() == &stages.back();
  const bool repeats = step_.stage().steps > epoch_steps_ || (stages.size() > 1 && !is_last_solve);
  const bool may_cache = step_.options().cache_frozen_prefix;
  if (kSeveralFilesPart.is_built && data_.training.encoder() != nullptr) {
    data_.training.encoder()->set_keeps(may_cache && repeats && !data_.training.augments());
    if (data_.held_out) data_.held_out->encoder()->set_keeps(may_cache);
    return;
  }
  if (!may_cache || !repeats) return;
  if (step_.model_mixes_examples()) return;  // each epoch has other batches
  if (objective_.compares_views()) return;
  const std::vector<Batch> others = other_lengths();
  const auto labels_differ = [&](const Batch& other) { return other.labels.shape() != others[0].labels.shape(); };
  if (std::ranges::any_of(others, labels_differ)) return;
  const auto suits = [&](const Examples& examples, const Survey& survey) {
    if (kSequencesPart.is_built && !others.empty() && !examples.shortest_and_longest().empty()) return true;
    return survey.uniform && examples.is_padded();
  };
  const bool caches_training = suits(data_.training, data_.survey) && !data_.training.augments();
  const bool caches_validation = data_.held_out && suits(*data_.held_out, data_.held_out_survey);
  if (!caches_training && !caches_validation) return;
  // Cached values are not packed, so they must spare more than that would.
  const double least_gain = kPacksTexts && packing_ ? std::max(kLeastCacheGain, packing_->gain()) : kLeastCacheGain;
  const std::optional<FrozenPrefix> prefix = find_frozen_prefix(step_, objective_, sample, others, least_gain);
  if (!prefix) return;
  try {
    require_room_for(*prefix, sample.rows);
    if (earlier != nullptr && (earlier->cache_ || earlier->held_out_cache_)) {
      cache_ = std::move(earlier->cache_);
      held_out_cache_ = std::move(earlier->held_out_cache_);
      return;
    }
    if (caches_training) cache_ = std::make_unique<PrefixCache>(step_, *prefix, data_.training, order_of(0));
    if (caches_validation)
      held_out_cache_ = std::make_unique<PrefixCache>(step_, *prefix, *data_.held_out, iota(data_.held_out->size()));
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Io && error.kind() != ErrorKind::Limit) throw;
    cache_.reset();
    warn(text("The frozen layers are computed in every epoch, since they cannot be cached: {}.", error.what()));
  }
  if (!cache_) return;
  step_.note(text("The frozen layers are computed once for each example, and cached in {} on disk.",
                  mebibytes(prefix->example_bytes * data_.training.size())));
}

/// The cache holds a batch of the prefix's values, a padded micro-batch of them, and two numbers for each example.
void StageRun::require_room_for(const FrozenPrefix& prefix, int64_t rows) {
  if (step_.options().memory_budget_bytes == 0) return;
  const int64_t examples = data_.training.size() + (data_.held_out ? data_.held_out->size() : 0);
  const int64_t cache_bytes =
      prefix.example_bytes * (rows + step_.micro_batching().size) + 2 * examples * int64_t{sizeof(int64_t)};
  bool& skips = step_.stage().memory.value().skips_cache;
  skips = skips || !step_.session().try_reserve(cache_bytes);
  if (skips) fail(ErrorKind::Limit, "TrainOptions::memory_budget_bytes leaves no room for their results");
}

bool StageRun::is_over() const {
  const int64_t patience = step_.stage().patience;
  const bool is_out_of_patience = patience > 0 && progress_.validations_since_best >= patience;
  return progress_.stage_steps() >= step_.stage().steps || is_out_of_patience;
}

std::vector<int64_t> StageRun::order_of(int64_t epoch) const {
  if (!training_.shuffle) return iota(data_.training.size());
  const bool sorts_finely = kPacksTexts && packing_ && step_.stage().sorts_finely;
  return (sorts_finely ? packing_->sorted() : data_.training)
      .shuffled(training_.batch_size, Random(step_.run_seed(), Draw::Order, epoch));
}

std::vector<Batch> StageRun::read(Positions positions, const CancelCheck& cancelled,
                                  std::optional<uint64_t> augmentation) {
  stop_if(cancelled);
  if (cache_) return {cache_->read(positions, cancelled)};
  return data_.training.read_groups(positions, augmentation);
}

Positions StageRun::positions_after(int64_t done) {
  const int64_t epoch = done / epoch_steps_;
  if (epoch != ordered_epoch_) order_ = order_of(ordered_epoch_ = epoch);
  return batch_of(order_, training_.batch_size, done % epoch_steps_);
}

std::vector<Minibatch> StageRun::batch_after(int64_t done, const CancelCheck& cancelled) {
  const Positions positions = positions_after(done);
  if (kPacksTexts && packing_ && !cache_) return packing_->pieces(positions);
  const uint64_t augmentation = Random(step_.run_seed(), Draw::Augmentation, done / epoch_steps_).next();
  return objective_.groups(read(positions, cancelled, augmentation), data_.training.describer(positions));
}

void StageRun::take_step(int64_t later_steps) {
  stop_if(callbacks_.cancelled);
  const int64_t done = progress_.stage_steps();
  const std::vector<Minibatch> batch = batch_after(done, callbacks_.cancelled);
  if (!cache_ && !packing_ && data_.training.is_padded()) step_.prepare(objective_, batch[0]);
  StepReport report = step_.run(objective_, batch, callbacks_.cancelled);
  report.epoch = done / epoch_steps_ + 1;
  report.total_steps += progress_.stage_start + later_steps;
  if (cache_) report.step_ms += cache_->take_forward_ms();
  if (EncoderCache* encoder = data_.training.encoder()) report.step_ms += encoder->take_forward_ms();
  if (callbacks_.on_step) callbacks_.on_step(report);
  if (!report.skipped) return;
  warn(text("Step {} was skipped: its {} is not finite.", report.step,
            std::isfinite(report.loss) ? "gradient" : "loss"));
  if (progress_.skipped_in_a_row < kMostSkippedInARow) return;
  fail_diverged(text("{} steps in a row were not finite", progress_.skipped_in_a_row), batch);
}

void StageRun::check_last_update() {
  const int64_t steps = progress_.stage_steps();
  const bool skipped_all = progress_.skipped_in_a_row >= steps;
  if (steps == 0 || (!skipped_all && !step_.state().best.empty())) return;
  const std::vector<Minibatch> batch = batch_after(steps - 1, {});
  if (skipped_all) fail_diverged(text("{} steps in a row were not finite", steps), batch);
  if (!std::isfinite(step_.loss_of(objective_, batch)))
    fail_diverged("the loss of the last weights is not finite", batch);
}

void StageRun::fail_diverged(const std::string& sign, Groups batch) {
  const bool saves = !step_.options().checkpoint_directory.empty();
  fail("training has diverged: {}{}; lower TrainOptions::learning_rate or set TrainOptions::clip_norm{}", sign,
       step_.place_of_divergence(objective_, batch), saves ? ". The last good checkpoint, if any, is kept" : "");
}

std::optional<Evaluation> StageRun::validate_if_due() {
  if (progress_.validated_step >= progress_.step) return std::nullopt;
  const bool is_last = progress_.stage_steps() == step_.stage().steps;
  const bool is_untouched = progress_.stage == 0 && progress_.step == 0;
  // Without held-out examples, only the end of the steps is compared with the solved head that they began with.
  const bool follows_solve = progress_.stage > 0 && progress_.stage_start == 0 && training_.keep_best;
  const bool judges_held_out = data_.held_out && (is_at_pause() || is_last);
  const bool judges_against_solve = !data_.held_out && follows_solve && (progress_.step == 0 || is_last);
  if (!judges_held_out && !judges_against_solve) return std::nullopt;
  const std::shared_ptr<const ReadyNetwork>& unscaled = step_.tuning().unscaled;
  const bool is_as_given = kTablesPart.is_built && unscaled && is_untouched && !step_.state().is_trained;
  const Evaluation evaluation =
      is_as_given ? evaluate_stored(unscaled, step_, objective_, data_.held_out.value(), callbacks_.cancelled)
                  : evaluate(callbacks_.cancelled);
  if (is_untouched) progress_.before = evaluation;
  // A caller with validation data is warned of a result that is worse than the model was. Any other keeps the model.
  const bool may_stay =
      step_.stage().method == Stage::Method::Steps && step_.stage().held_out_share > 0 && !is_as_given;
  const bool improves = (!is_untouched || may_stay) && compete(evaluation);
  progress_.validated_step = progress_.step;
  if (data_.held_out && callbacks_.on_validation) callbacks_.on_validation(progress_.step, evaluation);
  const bool is_kept = improves || (!is_untouched && !training_.keep_best);
  return is_kept ? std::optional(evaluation) : std::nullopt;
}

bool StageRun::compete(const Evaluation& evaluation) {
  const Stage& stage = step_.stage();
  double loss = evaluation.balanced_loss.value_or(evaluation.loss);
  // A detector's targets rise as its boxes get better, so its loss tells little.
  if (kBoxesPart.is_built && evaluation.map) loss = 1 - *evaluation.map;
  const LossTerm& term = objective_.measured();
  const bool by_errors = kSolvingPart.is_built && stage.judges_by_errors;
  const bool classifies = evaluation.accuracy && term.task() == TaskKind::Classification;
  const bool by_accuracy = by_errors && classifies && term.class_weights.empty();
  if (by_accuracy) loss = 1 - evaluation.accuracy.value();
  if (by_errors && stage.must_win_clearly) {
    if (classifies) loss = error_to_beat_clearly(evaluation, !by_accuracy, progress_.step == 0);
  } else if (by_errors && !data_.held_out) {
    loss = training_error(evaluation, progress_.step == 0);
  }
  const bool improves = loss < progress_.best_loss || (by_accuracy && loss == progress_.best_loss);
  const bool is_judged_again = data_.held_out || progress_.step == 0;
  if (improves && training_.keep_best) is_judged_again ? step_.keep_as_best() : step_.state().best.clear();
  if (loss < progress_.best_loss - stage.least_gain) {
    progress_.validations_since_best = 0;
  } else if (!stage.defers_patience || progress_.best_step > progress_.stage_start) {
    ++progress_.validations_since_best;
  }
  if (improves) {
    progress_.best_loss = loss;
    progress_.best_step = progress_.step;
  }
  return improves;
}

Evaluation StageRun::evaluate(const CancelCheck& cancelled) {
  const EvaluationSetup setup{step_.session(),        objective_,    step_.recipe().edits.classes, training_.batch_size,
                              step_.micro_batching(), &step_.probe()};
  ReadExamples cached;
  if (data_.held_out) {
    if (held_out_cache_)
      cached = [&](Positions positions) { return std::vector{held_out_cache_->read(positions, cancelled)}; };
    return evaluate_examples(setup, *data_.held_out, cancelled, cached);
  }
  require_built<kSolvingPart>();
  // A short run gets a single batch.
  int64_t batches = ceil_div(kMostSampled, training_.batch_size);
  if (step_.stage().method == Stage::Method::Steps) batches = std::min(batches, 1 + step_.stage().steps / 8);
  const std::vector<int64_t> drawn = data_.drawn(batches * training_.batch_size, training_.seed);
  if (cache_) {
    cached = [&](Positions positions) {
      std::vector<int64_t> own;
      for (const int64_t position : positions) own.push_back(drawn[position]);
      return std::vector{cache_->read(own, cancelled)};
    };
  }
  return evaluate_examples(setup, data_.training.subset(drawn), cancelled, cached);
}

void StageRun::warn(const std::string& sentence) const {
  if (callbacks_.on_warning) callbacks_.on_warning(sentence);
}

}  // namespace regio
