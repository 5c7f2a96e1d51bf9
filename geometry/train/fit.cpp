#include "geometry/train/fit.hpp"

#include <algorithm>
#include <cmath>

#include "core/arithmetic.hpp"
#include "geometry/train/checkpoints.hpp"
#include "geometry/train/prefix_cache.hpp"
#include "geometry/train/random.hpp"

namespace regio {
namespace {

/// A run whose steps are not finite this many times in a row has diverged.
constexpr int64_t kMostSkippedInARow = 5;

class FitRun {
 public:
  FitRun(Training& training, Dataset& data, Dataset* validation, const FitCallbacks& callbacks)
      : training_(training),
        options_(training.options),
        progress_(training.progress),
        callbacks_(callbacks),
        examples_(data, training.graph(), training.prepared.classes) {
    if (validation != nullptr) {
      held_out_.emplace(*validation, training.graph(), training.prepared.classes);
    } else if (options_.validation_split > 0) {
      held_out_.emplace(examples_.split_off(options_.validation_split, options_.seed));
    }
    steps_per_epoch_ = ceil_div(examples_.size(), options_.batch_size);
    total_steps_ = total_steps(options_, steps_per_epoch_);
  }

  FitResult run() {
    try {
      start();
      for (;; step()) {
        if (held_out_ && progress_.validated_step < progress_.step && at_epoch_end()) validate();
        const int64_t every = options_.checkpoint_every > 0 ? options_.checkpoint_every : steps_per_epoch_;
        const bool over = progress_.step >= total_steps_ || out_of_patience();
        // After a skipped step the weights are suspect, so the last checkpoint stays.
        if ((over || progress_.step % every == 0) && progress_.skipped_in_a_row == 0) save();
        if (over) return finish();
      }
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Cancelled) throw;
    }
    save();
    return {FitEnd::Cancelled, progress_.step, progress_.skipped, progress_.before, std::nullopt, progress_.step};
  }

 private:
  /// Checks the data, fits the step into memory, and resumes if there is anything to resume.
  void start() {
    tell_notes();
    const std::vector<int64_t> first = all_axes(std::min(options_.batch_size, examples_.size()));
    objective_ = &training_.objective_for(examples_.read(first));
    const Survey survey = examples_.survey(*objective_, options_.batch_size, callbacks_.cancelled);
    const Survey held =
        held_out_ ? held_out_->survey(*objective_, options_.batch_size, callbacks_.cancelled) : Survey{};
    if (options_.loss.balance_classes) training_.set_class_weights(survey.balancing_weights());
    const std::string data = text("{} {:016x} {:016x}{}", examples_.size(), survey.fingerprint, held.fingerprint,
                                  examples_.augments() ? " augmented" : "");
    if (held_out_ && options_.keep_best) training_.best.reserve();

    if (!options_.checkpoint_directory.empty()) checkpoints_.emplace(options_.checkpoint_directory, training_, data);
    const int64_t found = checkpoints_ ? checkpoints_->found_step().value_or(-1) : -1;
    const bool resumes = found >= 0 && (progress_.data != data || found > progress_.step);
    if (resumes) checkpoints_->suggest_split(training_);
    const Lesson sample = make_lesson(*objective_, examples_.read(first), examples_.describer(first));
    training_.reading_bytes = examples_.conversion_bytes(options_.batch_size);
    training_.get_ready(sample);
    if (options_.cache_frozen_prefix && total_steps_ > steps_per_epoch_) open_caches(sample, survey, held);

    if (resumes) {
      checkpoints_->restore(training_);
      training_.prepared.notes.push_back(text("Resumed from the checkpoint at step {} of {}.", found, total_steps_));
    } else if (progress_.data != data) {
      progress_ = {.data = data, .of_fit = true};
      training_.best.clear();
    }
    saved_step_ = std::max<int64_t>(found, 0);
    started_ = true;
    tell_notes();
  }

  void open_caches(const Lesson& sample, const Survey& survey, const Survey& held) {
    const bool for_training = survey.uniform && !examples_.augments();
    if (!for_training && !held_out_) return;
    const auto prefix = find_frozen_prefix(training_.session, training_.learner, sample, training_.split);
    if (!prefix) return;
    const auto open = [&](std::optional<PrefixCache>& cache, const Examples& examples, std::vector<int64_t> order) {
      cache.emplace(PrefixCache::Setup{training_.session, *prefix, training_.split, options_.batch_size,
                                       options_.scratch_directory},
                    examples, std::move(order));
      if (!cache->fits()) fail(ErrorKind::Io, "the scratch directory has too little room");
    };
    try {
      if (for_training) open(cache_, examples_, order_of(0));
      if (held_out_ && held.uniform) open(held_out_cache_, *held_out_, all_axes(held_out_->size()));
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Io) throw;
      cache_.reset();
      held_out_cache_.reset();
      warn(text("The frozen layers are computed in every epoch, since they cannot be cached: {}.", error.what()));
    }
    if (!cache_) return;
    training_.prepared.notes.push_back(
        text("The frozen layers are computed once for each example, and cached in {} on disk.",
             mebibytes(prefix->example_bytes * examples_.size())));
  }

  std::vector<int64_t> order_of(int64_t epoch) const {
    std::vector<int64_t> order = all_axes(examples_.size());
    if (options_.shuffle) Random(options_.seed, Draw::Order, epoch).shuffle(order);
    return order;
  }

  void step() {
    stop_if(callbacks_.cancelled);
    const int64_t epoch = progress_.step / steps_per_epoch_;
    if (epoch != ordered_epoch_) order_ = order_of(ordered_epoch_ = epoch);
    const Positions positions = batch_of(order_, options_.batch_size, progress_.step % steps_per_epoch_);
    const Batch batch = cache_ ? cache_->read(positions, callbacks_.cancelled)
                               : examples_.read(positions, Random(options_.seed, Draw::Augmentation, epoch).next());
    const Lesson lesson = make_lesson(*objective_, batch, examples_.describer(positions));
    if (!cache_) training_.get_ready(lesson);
    StepReport report = training_.step(lesson, total_steps_, callbacks_.cancelled);
    report.epoch = epoch + 1;
    if (cache_) report.step_ms += cache_->take_forward_ms();
    if (callbacks_.on_step) callbacks_.on_step(report);
    if (!report.skipped) return;
    warn(text("Step {} was skipped: its {} is not finite.", report.step,
              std::isfinite(report.loss) ? "gradient" : "loss"));
    if (progress_.skipped_in_a_row >= std::min(kMostSkippedInARow, total_steps_)) {
      fail("training has diverged: {} steps in a row were not finite; try a lower learning rate{}",
           progress_.skipped_in_a_row, checkpoints_ ? ". The last good checkpoint is kept" : "");
    }
  }

  bool at_epoch_end() const { return progress_.step % steps_per_epoch_ == 0 || progress_.step == total_steps_; }
  bool out_of_patience() const {
    return options_.patience > 0 && progress_.validations_since_best >= options_.patience;
  }

  Evaluation evaluate_held_out() {
    if (!held_out_cache_) return training_.evaluate(*held_out_, callbacks_.cancelled);
    return training_.evaluate(*held_out_, callbacks_.cancelled, [&](Positions positions) {
      return held_out_cache_->read(positions, callbacks_.cancelled);
    });
  }

  void validate() {
    const Evaluation evaluation = evaluate_held_out();
    const bool improves = progress_.step > 0 && evaluation.loss < progress_.best_loss;
    if (improves && options_.keep_best) {
      training_.best.keep(training_.learner.parameters(),
                          [](const Parameter& parameter) { return peek(*parameter.weight); });
    }
    if (improves || !options_.keep_best) kept_ = evaluation;
    if (progress_.step == 0) {
      progress_.before = evaluation;
    } else if (improves) {
      progress_.best_loss = evaluation.loss;
      progress_.best_step = progress_.step;
      progress_.validations_since_best = 0;
    } else {
      ++progress_.validations_since_best;
    }
    progress_.validated_step = progress_.step;
    if (callbacks_.on_validation) callbacks_.on_validation(progress_.step, evaluation);
  }

  void save() {
    if (!checkpoints_ || !started_ || saved_step_ == progress_.step) return;
    checkpoints_->save(training_);
    saved_step_ = progress_.step;
  }

  FitResult finish() {
    FitResult result{progress_.step < total_steps_ ? FitEnd::StoppedEarly : FitEnd::Finished,
                     progress_.step,
                     progress_.skipped,
                     progress_.before,
                     std::nullopt,
                     progress_.step};
    if (progress_.skipped_in_a_row > 0) require_finite_loss();
    if (!training_.best.empty() && progress_.best_step != progress_.step) {
      training_.session.release_memory();
      for (const Parameter& parameter : training_.learner.parameters()) {
        parameter.weight->write(training_.best.read(parameter));
      }
      result.kept_step = progress_.best_step;
    }
    progress_.data.clear();
    if (held_out_) result.after = kept_ ? *kept_ : training_.evaluate(*held_out_, {});
    if (result.before && result.after && !(result.after->loss <= result.before->loss)) {
      warn(
          text("The tuned model validates worse than the original: its loss is {:.4g}, against {:.4g}. Try a lower "
               "learning rate, fewer trained weights or more data.",
               result.after->loss, result.before->loss));
    }
    training_.session.release_memory();  // saving then needs no more than training did
    return result;
  }

  /// A run that ends on skipped steps may have ruined its weights just before them.
  void require_finite_loss() {
    if (!training_.best.empty() || std::isfinite(training_.evaluate(examples_, callbacks_.cancelled).loss)) return;
    fail("training has diverged: the loss of the last weights is not finite; try a lower learning rate");
  }

  void tell_notes() {
    const std::vector<std::string>& notes = training_.prepared.notes;
    while (callbacks_.on_note && training_.told_notes < notes.size()) callbacks_.on_note(notes[training_.told_notes++]);
  }

  void warn(const std::string& sentence) const {
    if (callbacks_.on_warning) callbacks_.on_warning(sentence);
  }

  Training& training_;
  const TrainOptions& options_;
  Progress& progress_;
  const FitCallbacks& callbacks_;
  Examples examples_;
  std::optional<Examples> held_out_;
  std::optional<PrefixCache> cache_;
  std::optional<PrefixCache> held_out_cache_;
  std::optional<Checkpoints> checkpoints_;
  const Objective* objective_ = nullptr;
  std::optional<Evaluation> kept_;  ///< Of the weights that the run would end with now.
  int64_t steps_per_epoch_ = 0;
  int64_t total_steps_ = 0;
  std::vector<int64_t> order_;
  int64_t ordered_epoch_ = -1;
  int64_t saved_step_ = 0;
  bool started_ = false;
};

}  // namespace

FitResult fit(Training& training, Dataset& data, Dataset* validation, const FitCallbacks& callbacks) {
  return FitRun(training, data, validation, callbacks).run();
}

}  // namespace regio
