// The stages of a run, with their rates and lengths.
#include <algorithm>

#include "core/arithmetic.hpp"
#include "tools/libregio/recipe/resolve.hpp"

namespace regio {
namespace {

/// A head that starts from nothing has far to go, and a default run has few steps.
constexpr double kNewHeadRate = 1e-2;
constexpr int64_t kEnoughSteps = 150;

/// Without validation data, this share is held out to see whether training everything helps.
constexpr double kTrialShare = 0.2;
constexpr int64_t kLeastForTrial = 25;
/// It helps if it brings the loss below this share of the head's alone. Less is luck, on so few examples.
constexpr double kClearGain = 0.9;
/// Training everything falls behind the head alone at first, and overtakes it only as the rate falls. With fewer
/// examples held out, a late win is as likely to be luck.
constexpr int64_t kLeastToWaitFor = 64;

/// `examples` is 0 in the caller's own loop.
Stage stage_of(const Recipe& recipe, const TrainOptions& options, int64_t examples, bool head_only = false) {
  Stage stage{.head_only = head_only, .steps = options.steps};
  if (options.steps == 0 && examples > 0) {
    const int64_t epoch_steps = ceil_div(examples, recipe.training.batch_size);
    const int64_t suited = std::clamp<int64_t>(ceil_div(kEnoughSteps, epoch_steps), 3, 50);
    stage.steps = checked_mul(options.epochs > 0 ? options.epochs : suited, epoch_steps);
  }
  double suited_rate = recipe.training.optimizer == Optimizer::Sgd ? 1e-2 : 1e-3;
  if (recipe.edits.trains_body && !head_only) suited_rate /= 10;
  stage.learning_rate = options.learning_rate.value_or(suited_rate);
  if (!options.learning_rate && !recipe.edits.new_head.empty())
    stage.new_head_boost = std::round(kNewHeadRate / suited_rate);
  const bool is_auto = options.schedule == Schedule::Auto;
  stage.schedule = is_auto ? Schedule::Cosine : options.schedule;
  stage.warmup_steps = options.warmup_steps.value_or(is_auto ? stage.steps / 10 : 0);
  return stage;
}

/// On little data, training everything at once does worse than training a new head alone. So the head comes first, and
/// the rest goes on only while that helps.
std::vector<Stage> head_first(const Recipe& recipe, const TrainOptions& options, const FitFacts& fit) {
  const bool is_trial = fit.held_out == 0;
  const int64_t held_out = is_trial ? held_out_count(kTrialShare, fit.examples) : fit.held_out;
  const int64_t examples = fit.examples - (is_trial ? held_out : 0);
  Stage head = stage_of(recipe, options, examples, true);
  Stage everything = stage_of(recipe, options, examples);
  everything.defers_patience = held_out >= kLeastToWaitFor;
  if (!is_trial) return {head, everything};
  head.trial_share = everything.trial_share = kTrialShare;
  Stage head_again = stage_of(recipe, options, fit.examples, true);
  head_again.fallback_ratio = kClearGain;
  return {head, everything, head_again};
}

}  // namespace

std::vector<Stage> resolve_stages(const Recipe& recipe, const TrainOptions& options, const std::optional<FitFacts>& fit,
                                  const Note& note) {
  if (!fit) return {stage_of(recipe, options, 0)};
  const Edits& edits = recipe.edits;
  const bool has_length = options.steps > 0 || options.epochs > 0;
  if (edits.kept.method == KeptClasses::Method::Imprint) {
    std::vector<Stage> stages{stage_of(recipe, options, has_length ? fit->examples : 0)};
    const bool goes_on = !fit->is_first || (fit->has_given_weights && has_length);
    if (!goes_on) stages.insert(stages.begin(), {.method = Stage::Method::Imprint});
    return stages;
  }

  const bool is_left_to_defaults = !options.learning_rate && !has_length && options.keep_best &&
                                   options.train.pattern.empty() && options.train.last_layers == 0;
  const bool body_is_as_stored = !fit->has_given_weights && (fit->is_first || fit->only_head_has_changed);
  if (is_left_to_defaults && edits.trains_body && !edits.new_head.empty() && body_is_as_stored) {
    if (fit->held_out == 0 && fit->examples < kLeastForTrial) {
      note(
          "The examples are too few to tell whether training everything helps, so the new head trains alone. "
          "TrainOptions::epochs or a learning rate trains everything.");
      return {stage_of(recipe, options, fit->examples, true)};
    }
    if (fit->is_first) return head_first(recipe, options, *fit);  // a failed trial would undo an earlier fit
  }
  return {stage_of(recipe, options, fit->examples)};
}

}  // namespace regio
