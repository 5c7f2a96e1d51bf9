#include "tools/libregio/train/summary.hpp"

#include <algorithm>

#include "core/parts.hpp"
#include "core/text.hpp"

namespace regio {
namespace {

/// It goes on from the subject of a sentence.
std::string score_in_words(const Evaluation& evaluation) {
  const auto verdict = [](bool beats_guess) { return beats_guess ? "" : ", which is no worse"; };
  if (const std::optional<double> accuracy = evaluation.accuracy) {
    std::string own = text("gets {:.1f}% right.", 100 * *accuracy);
    const double guess = evaluation.guess_accuracy.value_or(1);
    if (guess == 1) return own;  // as where one class is added, and the examples are all of it
    return text("{} Always guessing the commonest class gets {:.1f}%{}.", own, 100 * guess, verdict(*accuracy > guess));
  }
  if (kSequencesPart.is_built && evaluation.wer)
    return text("has a word error rate of {:.1f}%.", 100 * *evaluation.wer);
  if (kBoxesPart.is_built && evaluation.map50) return text("has an mAP50 of {:.1f}%.", 100 * *evaluation.map50);
  if (kEmbeddingsPart.is_built && evaluation.recall) return text("has a recall of {:.1f}%.", 100 * *evaluation.recall);
  if (!evaluation.rmse) return text("has a loss of {:.4g}.", evaluation.loss);
  std::string own = text("errs by {:.4g} (RMSE).", *evaluation.rmse);
  const double guess = evaluation.guess_rmse.value_or(0);
  if (guess == 0) return own;
  return text("{} Always guessing the mean errs by {:.4g}{}.", own, guess, verdict(*evaluation.rmse < guess));
}

}  // namespace

std::string rate_note(const std::vector<Stage>& stages, double safe_rate, bool is_given) {
  const Stage& stage = *std::ranges::find(stages, Stage::Method::Steps, &Stage::method);
  if (!is_given) return text("Trial steps chose a learning rate of {:.2g}.", stage.learning_rate);
  if (stage.held_out_share == 0) return text("Trial steps found that the model bears a rate of {:g}.", safe_rate);
  return text("Trial steps found that the model bears a rate of {:g}. Some examples are held out to judge the run.",
              safe_rate);
}

std::string kept_sentence(const Progress& progress, bool solved) {
  if (progress.step == 0) return "Kept the solved head; no other weight changed.";
  if (progress.best_step == progress.step) return text("Kept the weights after {} steps.", progress.step);
  if (progress.best_step > 0)
    return text("Kept the weights of step {}, which later steps, up to {}, did not improve on.", progress.best_step,
                progress.step);
  return text("Kept the {}, which {} steps did not improve on.", solved ? "solved head alone" : "weights as they were",
              progress.step);
}

std::string score_sentence(const Evaluation& evaluation, Judge judge) {
  constexpr const char* kExamples[] = {"validation examples", "held-out examples",
                                       "of the examples that it trained on"};
  return text(
      " On {} {}, the model {}{}", evaluation.examples, kExamples[static_cast<int>(judge)], score_in_words(evaluation),
      judge == Judge::Training ? " Such examples flatter a model; TrainOptions::validation_split tests it on others."
                               : "");
}

std::string cross_validation_sentence(const Evaluation& evaluation, bool is_result) {
  return text(" In cross-validation on {} examples, {} {}", evaluation.examples,
              is_result ? "the model" : "the solved head alone", score_in_words(evaluation));
}

std::string copies_sentence(int64_t copies, int64_t examples) {
  if (10 * copies < examples) return "";
  return text(" But {} of {} examples repeat another, so that figure holds only if new ones repeat them too.", copies,
              examples);
}

}  // namespace regio
