// The stages of a run, with their rates and lengths. docs/fine-tuning.md has the results that these were chosen by.
#include <algorithm>
#include <cmath>

#include "core/arithmetic.hpp"
#include "core/parts.hpp"
#include "tools/libregio/recipe/resolve.hpp"
#include "tools/libregio/recipe/resolve/detection.hpp"

namespace regio {
namespace {

/// A head that starts from nothing, and cannot be solved, has far to go in few steps.
constexpr double kNewHeadRate = 1e-2;
/// A given rate this far above the safe one may ruin the features while the training loss falls.
constexpr double kRiskyRateFactor = 4;
/// One this far above the highest default wipes out a solved head.
constexpr double kRuinousRateFactor = 100;
/// A pretrained model does better at a lower rate on fewer, and bears a higher one on more.
constexpr double kUsualExamples = 150;
constexpr double kMostPlenty = 2;
constexpr int64_t kUsualPatience = 3;
constexpr int64_t kEnoughSteps = 150;
/// On a few hundred pairs, the recall of others had stopped rising by then.
constexpr int64_t kEnoughStepsOnPairs = 80;
/// The trial steps and the solve take about as long as the rest of those.
constexpr int64_t kStepsAfterSolve = 140;

/// A step of so many operations takes about a millisecond.
constexpr double kCheapStepFlops = 1e8;
constexpr double kUpdateFlops = 20;
/// The most that waiting for the loss to settle may take, beyond three epochs.
constexpr double kSettlingFlops = 3e11;
constexpr int64_t kMostSettlingSteps = 10'000;
constexpr int64_t kStepsBetweenValidations = 50;
/// A cross-entropy falls for ever once the classes are apart.
constexpr double kLeastEntropyGain = 1e-3;

constexpr double kHeldOutShare = 0.2;
/// Fewer held-out examples tell nothing, and more tell nothing new.
constexpr double kLeastHeldOut = 10;
constexpr double kMostHeldOut = 1000;
constexpr int64_t kAugmentedViews = 5;

Stage with_schedule(Stage stage, const TrainOptions& options) {
  const bool is_auto = options.schedule == Schedule::Auto;
  stage.schedule = is_auto ? Schedule::Cosine : options.schedule;
  stage.warmup_steps = options.warmup_steps.value_or(is_auto ? stage.steps / 10 : 0);
  return stage;
}

class StageChoice {
 public:
  /// `fit` has no examples in the caller's own loop.
  StageChoice(const Recipe& recipe, const TrainOptions& options, const FitFacts& fit)
      : recipe_(recipe), edits_(recipe.edits), options_(options), fit_(fit), solves_(solves()) {}

  std::vector<Stage> make() const {
    const Stage solve{.method = Stage::Method::Solve};
    if (!takes_steps()) return {{.method = Stage::Method::Solve, .views = fit_.augments ? kAugmentedViews : 1}};
    const bool can_judge = fit_.held_out > 0 || kHeldOutShare * fit_.labelled >= kLeastHeldOut;
    const bool settles = can_judge && may_settle();
    const bool holds_out = can_judge && fit_.held_out == 0 && (settles || has_risky_rate());
    const double share = holds_out ? std::min(kHeldOutShare, kMostHeldOut / fit_.labelled) : 0;
    const int64_t examples = fit_.examples - (holds_out ? held_out_count(share, fit_.examples) : 0);

    std::vector<Stage> stages;
    if (solves_) stages.push_back(solve);
    if (settles) stages.push_back(settling(examples));
    stages.push_back(settles ? cooling(examples) : steps(examples));
    for (Stage& stage : stages) stage.held_out_share = share;
    // The last stage learns from the held-out examples too.
    if (holds_out && solves_) stages.push_back(solve);
    stages.back().held_out_share = 0;
    return stages;
  }

  Stage steps(int64_t examples) const {
    Stage stage{.steps = options_.steps, .patience = patience(), .defers_patience = solves_};
    if (options_.steps == 0 && examples > 0) {
      const int64_t epoch = epoch_steps(examples);
      const int64_t enough = recipe_.loss.task == TaskKind::Embedding ? kEnoughStepsOnPairs : kEnoughSteps;
      const int64_t suited = solves_ ? std::clamp(kStepsAfterSolve, 2 * epoch, 50 * epoch)
                                     : std::clamp<int64_t>(ceil_div(enough, epoch), 3, 50) * epoch;
      stage.steps = options_.epochs > 0 ? checked_mul(options_.epochs, epoch) : suited;
    }
    stage.judges_by_errors = solves_ && fit_.changes_features;
    // Such a run is short, and does best at its end.
    if (stage.judges_by_errors && !has_length() && !options_.patience) stage.patience = 0;
    stage.sorts_finely = kSequencesPart.is_built && fit_.has_lengths;
    stage.tries_rate = tries_rate();
    stage.learning_rate = options_.learning_rate.value_or(suited_rate(has_length() ? stage.steps : kStepsAfterSolve));
    const bool head_is_blank = !edits_.new_head.empty() && !solves_ && !options_.learning_rate;
    stage.head_rate = options_.head_learning_rate.value_or(head_is_blank ? kNewHeadRate : stage.learning_rate);
    stage.must_win_clearly = solves_ && options_.keep_best && has_ruinous_rate(stage);
    if (stage.must_win_clearly) {
      stage.judges_by_errors = true;
      stage.defers_patience = false;  // it may never win
    }
    return with_schedule(stage, options_);
  }

 private:
  bool has_length() const { return options_.steps > 0 || options_.epochs > 0; }
  int64_t patience() const { return options_.patience.value_or(kUsualPatience); }
  bool has_rate() const { return options_.learning_rate || options_.head_learning_rate; }
  int64_t epoch_steps(int64_t examples) const { return ceil_div(examples, recipe_.training.batch_size); }
  double step_flops() const {
    return 3.0 * fit_.example_flops * recipe_.training.batch_size + kUpdateFlops * fit_.trained_values;
  }

  /// Nothing keeps the model's classes that the data lacks, so the less training does, the better.
  bool risks_classes() const { return fit_.lacks_classes && edits_.new_head.empty() && edits_.kept.absent.empty(); }
  bool is_small() const { return step_flops() <= kCheapStepFlops && !risks_classes(); }

  /// A head that the model had is solved too, from its present weights, unless the caller has set a rate for its steps,
  /// or train mode is to change its features.
  bool solves() const {
    if (!kSolvingPart.is_built || !fit_.head_is_solvable || fit_.has_given_weights) return false;
    if (!edits_.new_head.empty() && fit_.is_first) return true;
    const bool is_for_labels = recipe_.loss.terms[0].source == LossTerm::Source::Labels || !edits_.classes.empty();
    return is_for_labels && !has_rate() && !risks_classes() && !edits_.train_mode;
  }
  bool takes_steps() const {
    if (!solves_ || has_length()) return true;
    const bool steps_forget = !edits_.kept.absent.empty() && !edits_.kept.are_recorded;
    return !steps_forget && (fit_.changes_features || has_rate());
  }

  bool may_settle() const {
    const bool is_open = !has_length() && options_.schedule == Schedule::Auto && options_.keep_best;
    const bool keeps_others = fit_.has_given_weights || !edits_.kept.absent.empty();
    return is_open && !keeps_others && patience() > 0 && is_small() && !fit_.has_lengths;
  }

  /// Only AdamW's steps have a size that the rate alone gives.
  bool can_try_rate() const {
    const bool is_at_risk = edits_.trains_body || (solves_ && fit_.changes_features);
    return kSolvingPart.is_built && fit_.examples > 0 && is_at_risk && recipe_.training.optimizer == Optimizer::AdamW;
  }
  bool tries_rate() const {
    const bool may_hold_out = solves_ && options_.keep_best && fit_.held_out == 0;
    return can_try_rate() && !fit_.safe_rate && (!options_.learning_rate || may_hold_out);
  }
  bool has_risky_rate() const {
    if (!solves_ || !options_.keep_best || !has_rate()) return false;
    if (!can_try_rate() || options_.head_learning_rate) return true;
    return fit_.safe_rate && options_.learning_rate > kRiskyRateFactor * suited_rate(kStepsAfterSolve);
  }
  bool has_ruinous_rate(const Stage& stage) const {
    const double rate = fit_.changes_features ? std::max(stage.learning_rate, stage.head_rate) : stage.head_rate;
    return rate > kRuinousRateFactor * highest_rate();
  }
  double highest_rate() const { return recipe_.training.optimizer == Optimizer::Sgd ? 1e-2 : 1e-3; }
  double suited_rate(int64_t steps) const {
    const double highest = highest_rate();
    if (!can_try_rate()) return edits_.trains_body || solves_ ? highest / 10 : highest;
    const double safe = fit_.safe_rate.value_or(highest);
    if (!edits_.trains_body || is_small()) return std::min(highest, safe);  // seldom pretrained
    const double bound = highest / (fit_.takes_tokens ? 20 : 10);  // one for text bears more than is good for it
    const double plenty = std::min(std::sqrt(fit_.examples / kUsualExamples), kMostPlenty);
    // The safe rate first harms the features, and a short run has no time to mend them.
    const double length = std::min(static_cast<double>(steps) / kStepsAfterSolve, 1.0);
    return std::min(bound * std::min(plenty, 1.0), safe * plenty * length);
  }

  Stage settling(int64_t examples) const {
    const int64_t epoch = epoch_steps(examples);
    Stage stage = steps(examples);
    stage.validation_epochs = ceil_div(kStepsBetweenValidations, epoch);
    const auto affordable = static_cast<int64_t>(std::min<double>(kSettlingFlops / step_flops(), kMostSettlingSteps));
    stage.steps = std::max(affordable, 3 * epoch);
    stage.schedule = Schedule::Constant;
    stage.warmup_steps = options_.warmup_steps.value_or(kEnoughSteps / 10);
    stage.patience = checked_mul(2, patience());  // at a constant rate, the loss wanders
    stage.least_gain = recipe_.loss.terms[0].classifies() ? kLeastEntropyGain : 0;
    stage.defers_patience = false;
    stage.judges_by_errors = stage.must_win_clearly;
    return stage;
  }

  /// Takes out the noise that a constant rate leaves.
  Stage cooling(int64_t examples) const {
    Stage stage = settling(examples);
    stage.steps = std::max(kEnoughSteps, epoch_steps(examples));
    stage.schedule = Schedule::Cosine;
    stage.warmup_steps = stage.patience = 0;
    return stage;
  }

  const Recipe& recipe_;
  const Edits& edits_;
  const TrainOptions& options_;
  const FitFacts& fit_;
  bool solves_;
};

}  // namespace

std::vector<Stage> resolve_stages(const Recipe& recipe, const TrainOptions& options,
                                  const std::optional<FitFacts>& fit) {
  const FitFacts facts = fit.value_or(FitFacts());
  if (kBoxesPart.is_built && (recipe.loss.task == TaskKind::Detection || has_class_branch(recipe.edits)))
    return {with_schedule(detection_stage(recipe, options, facts), options)};
  const StageChoice choice(recipe, options, facts);
  return kSolvingPart.is_built && fit ? choice.make() : std::vector{choice.steps(facts.examples)};
}

}  // namespace regio
