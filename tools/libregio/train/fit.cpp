#include "tools/libregio/train/fit.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/arithmetic.hpp"
#include "tools/libregio/session/feeds.hpp"
#include "tools/libregio/session/random.hpp"
#include "tools/libregio/train/checkpoints.hpp"
#include "tools/libregio/train/class_keeping.hpp"
#include "tools/libregio/train/evaluation.hpp"
#include "tools/libregio/train/head_first.hpp"
#include "tools/libregio/train/prefix_cache.hpp"

namespace regio {
namespace {

/// A run whose steps are not finite this many times in a row has diverged.
constexpr int64_t kMostSkippedInARow = 5;
/// Without validation data, the default recipe holds this share out to see whether training everything helps.
constexpr double kTrialShare = 0.2;
constexpr int64_t kLeastForTrial = 25;
constexpr int64_t kLeastToWaitFor = 64;
/// It helps if it brings the loss below this share of the head's alone. Less is luck, on so few examples.
constexpr double kClearGain = 0.9;

class FitRun {
 public:
  FitRun(TrainStep& step, Examples examples, std::optional<Examples> held_out, const FitCallbacks& callbacks)
      : step_(step),
        options_(step.options()),
        state_(step.state()),
        progress_(state_.progress),
        callbacks_(callbacks),
        examples_(std::move(examples)),
        held_out_(std::move(held_out)) {
    if (!held_out_ && options_.validation_split > 0) {
      held_out_ = examples_.split_off(options_.validation_split, options_.seed);
    }
    const bool is_first_fit = state_.updates == 0 || !progress_.data.empty();
    if (is_first_fit && trains_head_first(step) && !held_out_ && examples_.size() >= kLeastForTrial) {
      all_examples_ = examples_;
      held_out_ = examples_.split_off(kTrialShare, options_.seed);
    }
    steps_per_epoch_ = ceil_div(examples_.size(), options_.batch_size);
    total_steps_ = total_steps(options_, steps_per_epoch_);
    const bool has_length = options_.steps > 0 || options_.epochs > 0;
    if (step.tuning().kept.imprints() && !has_length) total_steps_ = 0;
  }

  FitResult run(const ObjectiveFor& objective_for) {
    try {
      objective_ = &objective_for(examples_);
      if (state_.updates == 0 && trains_head_first(step_) && !held_out_) return fit_only_head();
      start();
      if (progress_.step == 0 && state_.updates == 0) start_head();
      for (;; take_step()) {
        if (held_out_ && progress_.validated_step < progress_.step && at_epoch_end()) validate();
        const bool is_over = progress_.step >= total_steps_ || out_of_patience();
        if (is_over) check_last_update();
        // After a skipped step the weights are suspect, so the last checkpoint stays.
        if ((is_over || checkpoint_is_due()) && progress_.skipped_in_a_row == 0) save();
        if (is_over) return finish();
      }
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Cancelled) throw;
    }
    save();
    return result_so_far(FitEnd::Cancelled);
  }

 private:
  /// Checks the data, fits the step into memory, and resumes if there is anything to resume.
  void start() {
    const Survey survey = examples_.survey(*objective_, options_.batch_size, callbacks_.cancelled);
    const Survey held =
        held_out_ ? held_out_->survey(*objective_, options_.batch_size, callbacks_.cancelled) : Survey{};
    note_absent_classes(survey.class_counts, held.class_counts);
    if (options_.loss.balance_classes) {
      objective_->balance(survey.class_counts);
      step_.session().forget_plans();
    }
    const std::string data = text("{} {:016x} {:016x}{}", examples_.size(), survey.fingerprint, held.fingerprint,
                                  examples_.augments() ? " augmented" : "");
    if (held_out_ && options_.keep_best) state_.best.reserve();

    if (!options_.checkpoint_directory.empty()) checkpoints_.emplace(options_.checkpoint_directory, step_, data);
    const int64_t found = checkpoints_ ? checkpoints_->found_step().value_or(-1) : -1;
    const bool resumes = found >= 0 && (progress_.data != data || found > progress_.step);
    if (resumes) state_.memory = checkpoints_->memory_choice();
    prepare(survey, held);

    if (resumes) {
      checkpoints_->restore(state_);
      step_.note(text("Resumed from the checkpoint at step {} of {}.", found, total_steps_));
    } else if (progress_.data != data) {
      state_.start_run({.data = data, .of_fit = true});
    }
    saved_step_ = std::max<int64_t>(found, 0);
  }

  FitResult fit_only_head() {
    step_.note(
        "The examples are too few to tell whether training everything helps, so the new head trains alone. "
        "TrainOptions::epochs or a learning rate trains everything.");
    FitResult result =
        fit_head_alone(step_, *objective_, examples_, std::nullopt, callbacks_, options_.checkpoint_directory);
    if (result.end != FitEnd::Cancelled) record_classes();
    return result;
  }

  void record_classes() {
    if (!options_.record_classes || !step_.tuning().head) return;
    state_.class_record = measure_classes(step_, *objective_, examples_, reader());
  }

  /// What the head gets before the first step.
  void start_head() {
    if (progress_.is_imprinted || (state_.given_weights && total_steps_ > 0)) return;
    if (step_.tuning().kept.imprints()) {
      if (held_out_) validate();
      imprint_classes(step_, *objective_, examples_, reader());
      progress_.is_imprinted = true;
    } else if (trains_head_first(step_)) {
      const FitResult alone =
          fit_head_alone(step_, *objective_, examples_, held_out_, {.cancelled = callbacks_.cancelled});
      if (alone.end == FitEnd::Cancelled) fail(ErrorKind::Cancelled, "cancelled");
      step_.note(
          text("Trained the new head alone for {} steps. The other weights now train too{}.", alone.steps,
               all_examples_ ? ", for as long as that helps on a fifth of the examples, which is held out" : ""));
      progress_.before = all_examples_ ? alone.after : alone.before;  // what the run has to beat
      progress_.validated_step = 0;
      progress_.best_loss = alone.after.value().loss;
      kept_ = alone.after;
      keep_weights();
      if (callbacks_.on_validation) callbacks_.on_validation(0, *kept_);
    }
  }

  /// Says which classes the run can tell nothing about.
  void note_absent_classes(ClassCounts counts, const ClassCounts& held) const {
    counts.insert(held.begin(), held.end());
    const ClassNames& names = step_.tuning().classes;
    ClassNames absent;
    for (int64_t number = 0; number < objective_->class_count() && !counts.empty(); ++number) {
      if (!counts.contains(number)) absent.push_back(number < names.size() ? names[number] : text("{}", number));
    }
    if (absent.empty()) return;
    const bool are_kept = !step_.tuning().kept.absent.empty();
    step_.note(text("The data has no example of {}, so {} not validated{}.", listed_classes(absent),
                    absent.size() == 1 ? "it is" : "these are",
                    are_kept ? "" : ", and training may harm what is absent"));
  }

  ReadExamples reader() {
    return [this](Positions positions) { return cache_ ? cache_->read(positions, {}) : examples_.read(positions); };
  }

  void keep_weights() {
    step_.session().make_room();
    state_.best.keep(state_.parameters, [](const Parameter& parameter) { return parameter.weight->peek(); });
  }

  /// On the largest batch, so that a budget which is too small is refused before the first step.
  void prepare(const Survey& survey, const Survey& held) {
    const bool held_is_larger = options_.memory_budget_bytes > 0 && held.largest_bytes > survey.largest_bytes;
    const Examples& source = held_is_larger ? *held_out_ : examples_;
    std::vector<int64_t> positions = (held_is_larger ? held : survey).largest;
    positions.resize(std::min(options_.batch_size, examples_.size()), positions[0]);
    const Minibatch sample = objective_->minibatch(source.read(positions), source.describer(positions));
    step_.prepare(*objective_, sample, workload_of_fit(examples_, options_, held_out_.has_value()));

    const bool caches_training = survey.uniform && !examples_.augments();
    const bool caches_validation = held_out_ && held.uniform;
    const bool repeats = total_steps_ > steps_per_epoch_;
    if (!options_.cache_frozen_prefix || !repeats || (!caches_training && !caches_validation)) return;
    if (step_.model_mixes_examples()) return;  // each epoch has other batches
    const std::optional<FrozenPrefix> prefix = find_frozen_prefix(step_, *objective_, sample);
    if (!prefix) return;
    try {
      require_room_for(*prefix, sample);
      if (caches_training) cache_.emplace(step_, *prefix, examples_, order_of(0));
      if (caches_validation) held_out_cache_.emplace(step_, *prefix, *held_out_, iota(held_out_->size()));
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Io && error.kind() != ErrorKind::Limit) throw;
      cache_.reset();
      warn(text("The frozen layers are computed in every epoch, since they cannot be cached: {}.", error.what()));
    }
    if (!cache_) return;
    step_.note(text("The frozen layers are computed once for each example, and cached in {} on disk.",
                    mebibytes(prefix->example_bytes * examples_.size())));
  }

  /// The cache holds a batch of the prefix's values, a padded micro-batch of them, and two numbers for each example.
  void require_room_for(const FrozenPrefix& prefix, const Minibatch& sample) {
    if (options_.memory_budget_bytes == 0) return;
    const int64_t rows = sample.rows + step_.micro_batching().size;
    const int64_t examples = examples_.size() + (held_out_ ? held_out_->size() : 0);
    const int64_t cache_bytes = prefix.example_bytes * rows + 2 * examples * int64_t{sizeof(int64_t)};
    bool& skips = state_.memory.value().skips_cache;
    const bool was_cached = !skips && (progress_.step > 0 || (checkpoints_ && checkpoints_->found_step()));
    skips = skips || !step_.session().try_reserve(cache_bytes, was_cached ? 0 : kRunToRunBytes);
    if (skips) fail(ErrorKind::Limit, "TrainOptions::memory_budget_bytes leaves no room for their results");
  }

  std::vector<int64_t> order_of(int64_t epoch) const {
    if (!options_.shuffle) return iota(examples_.size());
    return examples_.shuffled(options_.batch_size, Random(step_.run_seed(), Draw::Order, epoch));
  }

  /// The batch of the step after `done` others.
  Minibatch batch_after(int64_t done, const CancelCheck& cancelled) {
    const int64_t epoch = done / steps_per_epoch_;
    if (epoch != ordered_epoch_) order_ = order_of(ordered_epoch_ = epoch);
    const Positions positions = batch_of(order_, options_.batch_size, done % steps_per_epoch_);
    const uint64_t augmentation = Random(step_.run_seed(), Draw::Augmentation, epoch).next();
    const Batch batch = cache_ ? cache_->read(positions, cancelled) : examples_.read(positions, augmentation);
    return objective_->minibatch(batch, examples_.describer(positions));
  }

  void take_step() {
    stop_if(callbacks_.cancelled);
    const int64_t epoch = progress_.step / steps_per_epoch_;
    const Minibatch batch = batch_after(progress_.step, callbacks_.cancelled);
    if (!cache_) step_.prepare(*objective_, batch);
    StepReport report = step_.run(*objective_, batch, total_steps_, callbacks_.cancelled);
    report.epoch = epoch + 1;
    if (cache_) report.step_ms += cache_->take_forward_ms();
    if (callbacks_.on_step) callbacks_.on_step(report);
    if (!report.skipped) return;
    warn(text("Step {} was skipped: its {} is not finite.", report.step,
              std::isfinite(report.loss) ? "gradient" : "loss"));
    if (progress_.skipped_in_a_row < std::min(kMostSkippedInARow, total_steps_)) return;
    fail_diverged(text("{} steps in a row were not finite", progress_.skipped_in_a_row), batch);
  }

  /// Each other update is checked by the step that follows it, and the best weights by their validation.
  void check_last_update() {
    if (!state_.best.empty() || progress_.step == 0) return;
    const Minibatch batch = batch_after(progress_.step - 1, {});
    if (!std::isfinite(step_.loss_of(*objective_, batch)))
      fail_diverged("the loss of the last weights is not finite", batch);
  }

  [[noreturn]] void fail_diverged(const std::string& sign, const Minibatch& batch) {
    fail("training has diverged: {}{}; lower TrainOptions::learning_rate or set TrainOptions::clip_norm{}", sign,
         step_.place_of_divergence(*objective_, batch), saved_step_ > 0 ? ". The last good checkpoint is kept" : "");
  }

  bool at_epoch_end() const { return progress_.step % steps_per_epoch_ == 0 || progress_.step == total_steps_; }
  bool checkpoint_is_due() const {
    return progress_.step % (options_.checkpoint_every > 0 ? options_.checkpoint_every : steps_per_epoch_) == 0;
  }
  bool out_of_patience() const {
    return options_.patience > 0 && progress_.validations_since_best >= options_.patience;
  }

  /// Training everything falls behind the head alone at first, and overtakes it only as the rate falls. With few
  /// examples held out, a late win is as likely to be chance.
  bool waits_to_overtake_head() const {
    return trains_head_first(step_) && progress_.best_step == 0 && held_out_.value().size() >= kLeastToWaitFor;
  }

  Evaluation evaluate_held_out(const CancelCheck& cancelled) {
    std::function<Batch(Positions)> read;
    if (held_out_cache_) read = [&](Positions positions) { return held_out_cache_->read(positions, cancelled); };
    return evaluate_examples(
        {step_.session(), *objective_, step_.tuning().classes, options_.batch_size, step_.micro_batching()},
        held_out_.value(), cancelled, read);
  }

  void validate() {
    const Evaluation evaluation = evaluate_held_out(callbacks_.cancelled);
    const bool improves = progress_.step > 0 && evaluation.loss < progress_.best_loss;
    if (improves && options_.keep_best) keep_weights();
    if (improves || !options_.keep_best) kept_ = evaluation;
    if (progress_.step == 0) {
      progress_.before = evaluation;
    } else if (improves) {
      progress_.best_loss = evaluation.loss;
      progress_.best_step = progress_.step;
      progress_.validations_since_best = 0;
    } else if (!waits_to_overtake_head()) {
      ++progress_.validations_since_best;
    }
    progress_.validated_step = progress_.step;
    if (callbacks_.on_validation) callbacks_.on_validation(progress_.step, evaluation);
  }

  void save() {
    if (!checkpoints_ || saved_step_ < 0 || saved_step_ == progress_.step) return;
    step_.session().make_room();
    checkpoints_->save(state_);
    saved_step_ = progress_.step;
  }

  FitResult result_so_far(FitEnd end) const {
    return {end, progress_.step, progress_.skipped, progress_.before, std::nullopt, progress_.step};
  }

  /// Rounds each weight to the type that the file stores it in. False if that is the type that all train in.
  bool round_as_saved() {
    bool rounds = false;
    for (const Parameter& parameter : state_.parameters) {
      const DType stored = step_.tuning().network->graph().initializers.at(parameter.name).dtype();
      if (stored == parameter.weight->dtype()) continue;
      const Tensor rounded = converted(parameter.weight->peek(), stored, text("weight \"{}\"", parameter.name));
      parameter.weight->write(rounded);
      rounds = true;
    }
    return rounds;
  }

  /// If it has failed, the other weights go back, and the head gets the examples that were held out as well.
  void end_trial(FitResult& result) {
    const double head_alone_loss = std::exchange(result.before, std::nullopt).value().loss;
    if (progress_.best_loss < kClearGain * head_alone_loss) return;
    step_.note(
        "Training the other weights did not help, so they are left as they were. The head trains on all examples.");
    for (const Parameter& parameter : state_.parameters) {
      const Tensor& original = step_.tuning().network->graph().initializers.at(parameter.name);
      parameter.weight->write(original.cast(parameter.weight->dtype()));
    }
    fit_head_alone(step_, *objective_, all_examples_.value(), std::nullopt, {});
    held_out_.reset();
    result.kept_step = 0;
  }

  FitResult finish() {
    FitResult result = result_so_far(progress_.step < total_steps_ ? FitEnd::StoppedEarly : FitEnd::Finished);
    step_.session().release_memory();
    if (!state_.best.empty() && progress_.best_step != progress_.step) {
      for (const Parameter& parameter : state_.parameters) parameter.weight->write(state_.best.read(parameter));
      result.kept_step = progress_.best_step;
    }
    if (all_examples_) end_trial(result);
    if (round_as_saved()) kept_.reset();
    record_classes();
    progress_.data.clear();
    if (held_out_) result.after = kept_ ? *kept_ : evaluate_held_out({});
    if (result.before && result.after && result.after->loss > result.before->loss) {
      warn(
          text("The tuned model validates worse than the original: its loss is {:.4g}, against {:.4g}. Try a lower "
               "TrainOptions::learning_rate, fewer trained weights or more data.",
               result.after->loss, result.before->loss));
    }
    step_.session().release_memory();  // saving then needs no more than training did
    return result;
  }

  void warn(const std::string& sentence) const {
    if (callbacks_.on_warning) callbacks_.on_warning(sentence);
  }

  TrainStep& step_;
  Objective* objective_ = nullptr;
  const TrainOptions& options_;
  TrainState& state_;
  Progress& progress_;
  const FitCallbacks& callbacks_;
  Examples examples_;
  std::optional<Examples> held_out_;
  std::optional<Examples> all_examples_;  ///< Where the held-out ones are only for the default recipe's trial.
  std::optional<PrefixCache> cache_;
  std::optional<PrefixCache> held_out_cache_;
  std::optional<Checkpoints> checkpoints_;
  std::optional<Evaluation> kept_;  ///< Of the weights that the run would end with now.
  int64_t steps_per_epoch_ = 0;
  int64_t total_steps_ = 0;
  std::vector<int64_t> order_;
  int64_t ordered_epoch_ = -1;
  int64_t saved_step_ = -1;  ///< Until the run has started.
};

}  // namespace

Workload workload_of_fit(const Examples& examples, const TrainOptions& options, bool validates) {
  const int64_t two_orders_bytes = 2 * examples.size() * int64_t{sizeof(int64_t)};
  return {examples.conversion_bytes(options.batch_size) + two_orders_bytes, validates, true};
}

FitResult fit(TrainStep& step, const ObjectiveFor& objective_for, Examples examples, std::optional<Examples> held_out,
              const FitCallbacks& callbacks) {
  return FitRun(step, std::move(examples), std::move(held_out), callbacks).run(objective_for);
}

}  // namespace regio
