#include "tools/libregio/train/fit.hpp"

#include <algorithm>
#include <utility>

#include "core/parts.hpp"
#include "tools/libregio/session/feeds.hpp"
#include "tools/libregio/train/class_features.hpp"
#include "tools/libregio/train/encoder_cache.hpp"
#include "tools/libregio/train/feature_folds.hpp"
#include "tools/libregio/train/fit_facts.hpp"
#include "tools/libregio/train/head_solver.hpp"
#include "tools/libregio/train/safe_rate.hpp"
#include "tools/libregio/train/sequences.hpp"
#include "tools/libregio/train/stage_run.hpp"
#include "tools/libregio/train/summary.hpp"

namespace regio {
namespace {

/// Orders the states of one run.
std::pair<int64_t, int64_t> position_of(const Progress& progress) { return {progress.step, progress.stage}; }

class FitRun {
 public:
  FitRun(TrainStep& step, Examples examples, std::optional<Examples> validation, Checkpoints* checkpoints,
         const FitCallbacks& callbacks, const AddWriting* add_writing)
      : step_(step),
        state_(step.state()),
        training_(state_.recipe.training),
        progress_(state_.progress),
        examples_(std::move(examples)),
        validation_(std::move(validation)),
        checkpoints_(checkpoints),
        callbacks_(callbacks),
        add_writing_(add_writing) {}

  FitResult run() {
    try {
      start();
      for (run_stage(); !is_last_stage() && !would_step_in_vain(); run_stage()) start_next_stage();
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
  double held_out_share(const Stage& stage) const { return validation_ ? 0 : stage.held_out_share; }
  bool is_last_stage() const { return progress_.stage + 1 == std::ssize(stages()); }
  bool writes() const { return kBuildsWriting && add_writing_ != nullptr; }
  bool is_solve() const { return state_.stage().method == Stage::Method::Solve; }

  /// Goes on with the checkpoint's run, or with the one that is under way on this data, or else starts a new one.
  void start() {
    splits_validation_ = !validation_ && training_.validation_split > 0;
    if (splits_validation_)
      validation_ = examples_.split_off(training_.validation_split, training_.seed, training_.splits_by_content,
                                        callbacks_.cancelled);
    const Recipe* stored = checkpoints_ != nullptr && checkpoints_->recipe() ? &*checkpoints_->recipe() : nullptr;
    if (stored != nullptr) {
      if (!stored->loss.terms.empty()) step_.restate_loss(stored->loss);
      const std::string data = check_examples(held_out_share(stored->stages[0]));
      checkpoints_->require_compatible(data);
      saved_ = position_of(checkpoints_->progress());
      if (progress_.data != data || position_of(progress_) < saved_) return resume(*stored);
    } else if (progress_.data.empty() || check_examples(held_out_share(stages()[0])) != progress_.data) {
      return start_anew();
    }
    prepare_run(progress_);
    has_started_ = true;
  }

  /// The run is under way only once its rate is known, so one that is cancelled before starts anew.
  void start_anew() {
    std::string data = check_examples(0);
    FitFacts facts = fit_facts(step_, objective(), examples_.first(training_.batch_size), examples_,
                               data_.value().survey, validation_ ? validation_->size() : 0);
    // Gives whether the examples are now divided otherwise.
    const auto follow = [&](std::vector<Stage> fresh) {
      state_.start_run(std::move(fresh), {.of_fit = true});
      const bool differs = held_out_share(stages()[0]) != checked_share_;
      if (differs) data = check_examples(held_out_share(stages()[0]));
      return differs;
    };
    follow(resolve_stages(state_.recipe, step_.options(), facts));
    prepare_run(progress_);
    if (kSolvingPart.is_built && std::ranges::any_of(stages(), &Stage::tries_rate)) {
      facts.safe_rate = find_safe_rate(step_, objective(), data_.value(), callbacks_.cancelled);
      std::vector<Stage> fresh = resolve_stages(state_.recipe, step_.options(), facts);
      fresh[0].memory = stages()[0].memory;
      if (follow(std::move(fresh))) prepare_stage(progress_);
      step_.note(rate_note(stages(), *facts.safe_rate, step_.options().learning_rate.has_value()));
    }
    progress_.data = std::move(data);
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

  /// Holds this share of the examples out, checks each, and gives their fingerprint.
  std::string check_examples(double share) {
    run_.reset();
    StageData& data = data_.emplace(StageData{examples_, validation_});
    checked_share_ = share;
    if (checked_share_ > 0) data.held_out = data.training.split_off(checked_share_, training_.seed);
    data.survey = data.training.survey(objective(), training_.batch_size, callbacks_.cancelled);
    if (data.held_out)
      data.held_out_survey = data.held_out->survey(objective(), training_.batch_size, callbacks_.cancelled);
    if (LossRecipe loss = state_.recipe.loss; loss.terms[0].balances_classes) {
      balance_classes(loss.terms[0], data.survey.class_counts);
      step_.restate_loss(std::move(loss));
    }
    drop_padding();
    if (kSeveralFilesPart.is_built && EncoderCache::suits(step_)) {
      data.training.encode_with(encoded_);
      if (data.held_out) data.held_out->encode_with(held_out_encoded_);
    }
    return text("{} {:016x} {:016x}{}", data.training.size(), data.survey.fingerprint, data.held_out_survey.fingerprint,
                examples_.augments() ? " augmented" : "");
  }

  /// A budget that a step cannot meet is refused before anything trains.
  void prepare_run(const Progress& at) {
    note_absent_classes();
    const bool has_lengths =
        kSequencesPart.is_built &&
        !(examples_.shortest_and_longest().empty() && (!validation_ || validation_->shortest_and_longest().empty()));
    if (has_lengths) try_padding(at.stage);
    const auto require_frames = [&](const Examples& examples) {
      require_enough_frames(step_.session(), state_.recipe.loss, examples, callbacks_.cancelled);
    };
    require_frames(data_->training);
    if (data_->held_out) require_frames(*data_->held_out);
    prepare_stage(at);
  }

  /// Finds whether the sequences may be padded. It follows a step's plans, which settle the budget and the layouts.
  void try_padding(int64_t stage) {
    const StageRun prepared(step_, stage, objective(), data_.value(), callbacks_);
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
  }

  void drop_padding() {
    if (!kSequencesPart.is_built) return;
    if (trains_unpadded_) data_.value().training.drop_padding();
    if (validates_unpadded_ && data_.value().held_out) data_->held_out->drop_padding();
  }

  void prepare_stage(const Progress& at) {
    const Stage& stage = stages()[at.stage];
    if (checked_share_ != held_out_share(stage)) check_examples(held_out_share(stage));
    if (data_.value().held_out && training_.keep_best) state_.best.reserve(step_.parameters());
    std::optional<StageRun> earlier = std::move(run_);
    StageRun& run = run_.emplace(step_, at.stage, objective(), data_.value(), callbacks_);
    if (kSequencesPart.is_built) run.start_packing();
    run.start_caching(earlier ? &*earlier : nullptr);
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

  int64_t later_steps() const {
    int64_t steps = 0;
    for (const Stage& stage : std::span(stages()).subspan(progress_.stage + 1)) steps += stage.steps;
    return steps;
  }

  void run_stage() {
    is_solve() ? solve() : take_steps();
    step_.session().release_memory();
  }

  void solve() {
    require_built<kSolvingPart>();
    StageRun& run = run_.value();
    if (progress_.stage == 0) run.validate_if_due();
    const StageData& data = data_.value();
    step_.note("Solving the head on the features of the examples.");
    // The features of the last stage are those of the result, so the record needs no pass of its own.
    std::optional<ClassSampler> sampler;
    FeatureVisitor also;
    if (is_last_stage() && data.training.size() <= kMostBesideSteps && records_classes()) {
      sampler.emplace(step_, data.survey.classes);
      also = [&](int64_t position, const Batch& example) { sampler->add(position, example); };
    }
    const Solution solution = solve_head(step_, objective(), run, also, callbacks_.cancelled);
    if (sampler) state_.class_record = sampler->finish();
    for (Stage& stage : state_.recipe.stages) stage.penalty = state_.stage().penalty;
    kept_.reset();
    progress_.validated_step = progress_.step - 1;  // these weights are yet to be validated
    if (progress_.stage > 0 || validation_) return;
    if (solution.estimate && !data.held_out)
      progress_.summary = cross_validation_sentence(*solution.estimate, is_last_stage());
    if (solution.estimate) progress_.summary += copies_sentence(solution.copies, data.training.size());
  }

  /// It ends with its best weights, or those that it began with if it has not beaten them.
  void take_steps() {
    StageRun& run = run_.value();
    const int64_t every = step_.options().checkpoint_every;
    for (;; run.take_step(later_steps())) {
      if (std::optional<Evaluation> evaluation = run.validate_if_due()) kept_ = std::move(evaluation);
      const bool is_over = run.is_over();
      if (is_over) run.check_last_update();
      const bool is_due = every > 0 ? progress_.step % every == 0 : run.is_at_pause();
      // After a skipped step the weights are suspect, so the last checkpoint stays.
      if ((is_over || is_due) && progress_.stage_steps() > 0 && progress_.skipped_in_a_row == 0) save();
      if (is_over) break;
    }
    if (state_.best.empty()) progress_.best_step = progress_.step;
    if (progress_.best_step != progress_.step) step_.restore_best();
  }

  /// Says what the weights are, which the stage has ended with, and how they do on the examples that judged it.
  std::string verdict() {
    const bool solved = stages()[0].method == Stage::Method::Solve;
    const std::string kept = kept_sentence(progress_, solved);
    const bool is_judged = data_.value().held_out.has_value();
    if (!is_judged && progress_.best_step == 0 && !progress_.summary.empty()) return kept + progress_.summary;
    if (!kept_) kept_ = run_.value().evaluate({});
    // Tokens that are right after the right ones say little of a text.
    const Evaluation told =
        writes() ? Evaluation{.examples = kept_->examples, .loss = kept_->loss, .wer = kept_->wer} : *kept_;
    const std::string score = score_sentence(told, validation_ ? Judge::Validation
                                                   : is_judged ? Judge::HeldOut
                                                               : Judge::Training);
    return kept + score + progress_.summary;
  }

  bool returns_held_out(int64_t stage) const {
    return kSolvingPart.is_built && stage > 0 && held_out_share(stages()[stage]) != held_out_share(stages()[stage - 1]);
  }

  /// Steps that have gained nothing while they were judged do not go on unjudged.
  bool would_step_in_vain() const {
    const int64_t next = progress_.stage + 1;
    return returns_held_out(next) && stages()[next].method == Stage::Method::Steps && progress_.best_step == 0;
  }

  void start_next_stage() {
    if (returns_held_out(progress_.stage + 1)) {
      progress_.summary = verdict();
      state_.best.clear();
      kept_.reset();
    }
    state_.start_next_stage();
    prepare_stage(progress_);
  }

  bool records_classes() { return can_record_classes(step_, objective(), data_.value()); }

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
    result.kept_step = progress_.best_step;
    if (kSpeechPart.is_built && splits_validation_) result.validation_rows = validation_->rows();
    if (round_as_saved()) kept_.reset();
    if (returns_held_out(progress_.stage)) {
      result.summary = progress_.summary + (is_solve() ? " The head was then solved again, with those examples too."
                                                       : text(" They then took {} more steps, on those examples too.",
                                                              progress_.stage_steps()));
    } else {
      if (kSolvingPart.is_built) result.summary = verdict();
      if (validation_) result.after = kept_ ? *kept_ : run_.value().evaluate({});
    }
    if (state_.class_record.empty() && records_classes()) state_.class_record = measure_classes(step_, run_.value());
    progress_.data.clear();
    const bool is_worse = result.before && result.after && result.after->loss > result.before->loss &&
                          !(kBoxesPart.is_built && result.after->map > result.before->map) &&
                          !(state_.stage().judges_by_errors && result.after->accuracy > result.before->accuracy);
    if (is_worse && callbacks_.on_warning) {
      callbacks_.on_warning(
          text("The tuned model validates worse than the original: its loss is {:.4g}, against {:.4g}. Try a lower "
               "TrainOptions::learning_rate, fewer trained weights or more data.",
               result.after->loss, result.before->loss));
    }
    step_.session().release_memory();  // saving then needs no more than training did
    if (writes() && result.after) {
      (*add_writing_)(result, validation_->rows());
      kept_ = result.after;
      result.summary = verdict();
    }
    return result;
  }

  TrainStep& step_;
  TrainState& state_;
  const Hyperparameters& training_;
  Progress& progress_;
  Examples examples_;
  std::optional<Examples> validation_;
  bool splits_validation_ = false;
  Checkpoints* checkpoints_;
  const FitCallbacks& callbacks_;
  const AddWriting* add_writing_;
  EncoderCache encoded_{step_, false, callbacks_.cancelled};
  EncoderCache held_out_encoded_{step_, true, callbacks_.cancelled};
  std::optional<StageData> data_;
  double checked_share_ = 0;  ///< What `data_` holds out, unless that is the validation data.
  std::optional<StageRun> run_;
  std::optional<Evaluation> kept_;  ///< Of the weights that the run would end with now, where that is known.
  bool trains_unpadded_ = false;
  bool validates_unpadded_ = false;
  bool has_started_ = false;
  std::pair<int64_t, int64_t> saved_;  ///< The position of the checkpoint, or of the run's start.
};

}  // namespace

FitResult fit(TrainStep& step, Examples examples, std::optional<Examples> validation, Checkpoints* checkpoints,
              const FitCallbacks& callbacks, const AddWriting* add_writing) {
  return FitRun(step, std::move(examples), std::move(validation), checkpoints, callbacks, add_writing).run();
}

}  // namespace regio
