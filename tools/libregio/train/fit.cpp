#include "tools/libregio/train/fit.hpp"

#include <algorithm>
#include <utility>

#include "core/parts.hpp"
#include "tools/libregio/session/feeds.hpp"
#include "tools/libregio/train/class_features.hpp"
#include "tools/libregio/train/sequences.hpp"
#include "tools/libregio/train/stage_run.hpp"

namespace regio {
namespace {

/// Orders the states of one run.
std::pair<int64_t, int64_t> position_of(const Progress& progress) { return {progress.step, progress.stage}; }

class FitRun {
 public:
  FitRun(TrainStep& step, Examples examples, std::optional<Examples> validation, Checkpoints* checkpoints,
         const FitCallbacks& callbacks)
      : step_(step),
        state_(step.state()),
        training_(state_.recipe.training),
        progress_(state_.progress),
        examples_(std::move(examples)),
        validation_(std::move(validation)),
        checkpoints_(checkpoints),
        callbacks_(callbacks) {}

  FitResult run() {
    try {
      start();
      for (run_stage(); has_next_stage(); run_stage()) start_next_stage();
      return finish();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Cancelled) throw;
    }
    save();
    return result_so_far(FitEnd::Cancelled);
  }

 private:
  const std::vector<Stage>& stages() const { return state_.recipe.stages; }
  const Objective& objective() {
    return step_.objective([&] {
      return (data_ ? data_->training : examples_).sample(training_.batch_size, step_.options().loss.ignore_index);
    });
  }
  /// With validation data, no stage needs a trial.
  double trial_share(const Stage& stage) const { return validation_ ? 0 : stage.trial_share; }
  bool is_trial(const Stage& stage) const { return trial_share(stage) > 0; }

  /// Goes on with the checkpoint's run, or with the one that is under way on this data, or else starts a new one.
  void start() {
    if (!validation_ && training_.validation_split > 0)
      validation_ = examples_.split_off(training_.validation_split, training_.seed, training_.splits_by_content,
                                        callbacks_.cancelled);
    const Recipe* stored = checkpoints_ != nullptr && checkpoints_->recipe() ? &*checkpoints_->recipe() : nullptr;
    if (stored != nullptr) {
      if (!stored->loss.terms.empty()) step_.restate_loss(stored->loss);
      const std::string data = check_examples(stored->stages[0]);
      checkpoints_->require_compatible(data);
      saved_ = position_of(checkpoints_->progress());
      if (progress_.data != data || position_of(progress_) < saved_) return resume(*stored);
    } else if (progress_.data.empty() || check_examples(stages()[0]) != progress_.data) {
      std::vector<Stage> fresh = stages_of_fit(step_, examples_.size(), validation_ ? validation_->size() : 0);
      std::string data = check_examples(fresh[0]);
      state_.start_run(std::move(fresh), {.data = std::move(data), .of_fit = true});
    }
    prepare_run(progress_);
    has_started_ = true;
  }

  /// The weights are restored last, once the plans have chosen their layouts.
  void resume(const Recipe& stored) {
    const Progress found = checkpoints_->progress();
    state_.start_run(stored.stages, {.of_fit = true});
    prepare_run(found);
    checkpoints_->restore(state_, stages());
    has_started_ = true;
    step_.note(text("Resumed from the checkpoint at step {} of {}.", progress_.step,
                    progress_.stage_start + state_.stage().steps + later_steps()));
  }

  /// Divides the examples as the stage needs them, checks each, and gives their fingerprint.
  std::string check_examples(const Stage& stage) {
    run_.reset();
    StageData& data = data_.emplace(StageData{examples_, validation_});
    checked_share_ = trial_share(stage);
    if (is_trial(stage)) data.held_out = data.training.split_off(stage.trial_share, training_.seed);
    data.survey = data.training.survey(objective(), training_.batch_size, callbacks_.cancelled);
    if (data.held_out)
      data.held_out_survey = data.held_out->survey(objective(), training_.batch_size, callbacks_.cancelled);
    if (LossRecipe loss = state_.recipe.loss; loss.terms[0].balances_classes) {
      balance_classes(loss.terms[0], data.survey.class_counts);
      step_.restate_loss(std::move(loss));
    }
    drop_padding();
    return text("{} {:016x} {:016x}{}", data.training.size(), data.survey.fingerprint, data.held_out_survey.fingerprint,
                examples_.augments() ? " augmented" : "");
  }

  /// The stage that trains the most comes first: it chooses the weights' layouts, and a budget that it cannot meet is
  /// refused before any step.
  void prepare_run(const Progress& at) {
    note_absent_classes();
    if (data_.value().held_out && training_.keep_best) state_.best.reserve();
    const int64_t full = first_full_stage(stages());
    const bool has_lengths =
        kSequencesPart.is_built &&
        !(examples_.shortest_and_longest().empty() && (!validation_ || validation_->shortest_and_longest().empty()));
    if (full != at.stage || has_lengths) run_.emplace(step_, full, objective(), *data_, callbacks_);
    if (has_lengths) try_padding(full);
    const auto require_frames = [&](const Examples& examples) {
      require_enough_frames(step_.session(), state_.recipe.loss, examples, callbacks_.cancelled);
    };
    require_frames(data_->training);
    if (data_->held_out) require_frames(*data_->held_out);
    prepare_stage(at);
  }

  /// Finds whether the sequences may be padded. It follows a step's plans, which settle the budget and the layouts.
  void try_padding(int64_t stage) {
    const auto matters = [&](const Examples& examples) {
      return padding_matters(step_.probe(), step_.session(), objective(), examples, callbacks_.cancelled);
    };
    if (!matters(examples_) && !(validation_ && matters(*validation_))) return;
    validates_unpadded_ = !objective().mixes_examples() && !step_.model_mixes_examples();
    trains_unpadded_ = !step_.mixes_examples(objective()) || training_.batch_size == 1;
    step_.note(trains_unpadded_ ? "Padding would change the model's results, so each length is computed on its own. "
                                  "Few lengths are faster than many."
                                : "The examples of a batch depend on each other, so they train together, padded to one "
                                  "length. The model sees that padding.");
    drop_padding();
    run_.emplace(step_, stage, objective(), data_.value(), callbacks_);
  }

  void drop_padding() {
    if (!kSequencesPart.is_built) return;
    if (trains_unpadded_) data_.value().training.drop_padding();
    if (validates_unpadded_ && data_.value().held_out) data_->held_out->drop_padding();
  }

  void prepare_stage(const Progress& at) {
    const Stage& stage = stages()[at.stage];
    if (checked_share_ != trial_share(stage)) check_examples(stage);
    run_.reset();
    run_.emplace(step_, at.stage, objective(), data_.value(), callbacks_).start_caching();
  }

  /// Says which classes the run can tell nothing about.
  void note_absent_classes() {
    ClassCounts counts = data_.value().survey.class_counts;
    counts.insert(data_->held_out_survey.class_counts.begin(), data_->held_out_survey.class_counts.end());
    const Edits& edits = state_.recipe.edits;
    ClassNames absent;
    for (int64_t number = 0; number < objective().class_count() && !counts.empty(); ++number) {
      if (!counts.contains(number)) absent.push_back(class_name(edits.classes, number));
    }
    if (absent.empty()) return;
    step_.note(text("The data has no example of {}, so {} not validated{}.", listed_classes(absent),
                    absent.size() == 1 ? "it is" : "these are",
                    edits.kept.absent.empty() ? ", and training may harm what is absent" : ""));
  }

  /// Of the stages that are sure to come.
  int64_t later_steps() const {
    int64_t steps = 0;
    for (const Stage& stage : std::span(stages()).subspan(progress_.stage + 1))
      steps += stage.fallback_ratio ? 0 : stage.steps;
    return steps;
  }

  /// It ends with its best weights, or those that it began with if it has not beaten them.
  void run_stage() {
    StageRun& run = run_.value();
    const int64_t every = step_.options().checkpoint_every;
    for (;; run.take_step(later_steps())) {
      if (std::optional<Evaluation> evaluation = run.validate_if_due()) kept_ = std::move(evaluation);
      const bool is_over = run.is_over();
      if (is_over) run.check_last_update();
      const bool is_due = every > 0 ? progress_.step % every == 0 : run.is_at_epoch_end();
      // After a skipped step the weights are suspect, so the last checkpoint stays.
      if ((is_over || is_due) && progress_.stage_steps() > 0 && progress_.skipped_in_a_row == 0) save();
      if (is_over) break;
    }
    if (state_.stage().method == Stage::Method::Imprint)
      imprint_classes(step_, data_->training, reader(callbacks_.cancelled));
    step_.session().release_memory();
    if (kept_step() == progress_.step) return;
    for (const Parameter& parameter : step_.parameters()) parameter.weight->write(state_.best.read(parameter));
  }

  int64_t kept_step() const { return state_.best.empty() ? progress_.step : progress_.best_step; }

  bool has_next_stage() const {
    if (progress_.stage + 1 == std::ssize(stages())) return false;
    const std::optional<double>& gain = stages()[progress_.stage + 1].fallback_ratio;
    return !gain || (is_trial(state_.stage()) && progress_.best_loss >= *gain * progress_.loss_to_beat);
  }

  void start_next_stage() {
    const Stage& next = stages()[progress_.stage + 1];
    if (next.fallback_ratio) {
      step_.note(
          "Training the other weights did not help, so they are left as they were. The head trains on all examples.");
      kept_.reset();
    } else if (state_.stage().head_only) {
      step_.note(text("Trained the new head alone for {} steps. The other weights now train too{}.",
                      progress_.stage_steps(),
                      is_trial(next) ? ", for as long as that helps on the examples that are held out" : ""));
    }
    if (!state_.best.empty() && !next.fallback_ratio) step_.keep_as_best(next);
    state_.start_next_stage();
    prepare_stage(progress_);
  }

  ReadExamples reader(const CancelCheck& cancelled) {
    return [this, cancelled](Positions positions) { return run_.value().read(positions, cancelled); };
  }

  void save() {
    if (checkpoints_ == nullptr || !has_started_ || saved_ == position_of(progress_)) return;
    step_.session().make_room();
    checkpoints_->save(state_);
    saved_ = position_of(progress_);
  }

  FitResult result_so_far(FitEnd end) const {
    return {end, progress_.step, progress_.skipped, validation_ ? progress_.before : std::nullopt, {}, progress_.step};
  }

  /// Rounds each weight to the type that the file stores it in. False if that is the type that all train in.
  bool round_as_saved() {
    bool rounds = false;
    for (const auto& [name, stored, weight, moments] : step_.parameters()) {
      if (stored.dtype() == weight->dtype()) continue;
      weight->write(converted(weight->peek(), stored.dtype(), text("weight \"{}\"", name)));
      rounds = true;
    }
    return rounds;
  }

  FitResult finish() {
    const bool is_early = progress_.stage_steps() < state_.stage().steps;
    FitResult result = result_so_far(is_early ? FitEnd::StoppedEarly : FitEnd::Finished);
    result.kept_step = kept_step();
    if (round_as_saved()) kept_.reset();
    if (step_.options().record_classes && step_.tuning().head)
      state_.class_record = measure_classes(step_, data_.value().training, reader({}));
    if (data_.value().held_out) result.after = kept_ ? *kept_ : run_.value().evaluate_held_out({});
    progress_.data.clear();
    if (result.before && result.after && result.after->loss > result.before->loss && callbacks_.on_warning) {
      callbacks_.on_warning(
          text("The tuned model validates worse than the original: its loss is {:.4g}, against {:.4g}. Try a lower "
               "TrainOptions::learning_rate, fewer trained weights or more data.",
               result.after->loss, result.before->loss));
    }
    step_.session().release_memory();  // saving then needs no more than training did
    return result;
  }

  TrainStep& step_;
  TrainState& state_;
  const Hyperparameters& training_;
  Progress& progress_;
  Examples examples_;
  std::optional<Examples> validation_;
  Checkpoints* checkpoints_;
  const FitCallbacks& callbacks_;
  std::optional<StageData> data_;
  double checked_share_ = 0;  ///< What `data_` holds out for a trial.
  std::optional<StageRun> run_;
  std::optional<Evaluation> kept_;  ///< Of the weights that the run would end with now, where that is known.
  bool trains_unpadded_ = false;
  bool validates_unpadded_ = false;
  bool has_started_ = false;
  std::pair<int64_t, int64_t> saved_;  ///< The position of the checkpoint, or of the run's start.
};

}  // namespace

int64_t first_full_stage(const std::vector<Stage>& stages) {
  const auto found = std::ranges::find(stages, false, &Stage::head_only);
  return found == stages.end() ? 0 : found - stages.begin();
}

std::vector<Stage> stages_of_fit(TrainStep& step, int64_t examples, int64_t held_out) {
  const TrainState& state = step.state();
  const FitFacts facts{examples, held_out, !state.is_trained, state.given_weights.has_value(), state.stage().head_only};
  return resolve_stages(state.recipe, step.options(), facts, [&](const std::string& note) { step.note(note); });
}

FitResult fit(TrainStep& step, Examples examples, std::optional<Examples> validation, Checkpoints* checkpoints,
              const FitCallbacks& callbacks) {
  return FitRun(step, std::move(examples), std::move(validation), checkpoints, callbacks).run();
}

}  // namespace regio
