#include "tools/libregio/c/results.hpp"

#include <cmath>

#include "regio/options.hpp"

namespace regio::capi {

static_assert(static_cast<int>(FitEnd::StoppedEarly) == REGIO_FIT_STOPPED_EARLY &&
              static_cast<int>(FitEnd::Cancelled) == REGIO_FIT_CANCELLED);

Sentences::Sentences(std::vector<std::string> sentences) : sentences_(std::move(sentences)) {
  for (std::string& sentence : sentences_) {
    sentence = with_options_as(OptionStyle::Name, sentence);
    pointers_.push_back(sentence.c_str());
  }
}

EvaluationView::EvaluationView(const Evaluation& evaluation)
    : regio_evaluation{.struct_size = sizeof(regio_evaluation),
                       .examples = evaluation.examples,
                       .loss = evaluation.loss,
                       .accuracy = evaluation.accuracy.value_or(NAN),
                       .iou = evaluation.iou.value_or(NAN),
                       .rmse = evaluation.rmse.value_or(NAN),
                       .mae = evaluation.mae.value_or(NAN),
                       .guess_accuracy = evaluation.guess_accuracy.value_or(NAN),
                       .guess_rmse = evaluation.guess_rmse.value_or(NAN),
                       .wer = evaluation.wer.value_or(NAN),
                       .map50 = evaluation.map50.value_or(NAN),
                       .map = evaluation.map.value_or(NAN),
                       .recall = evaluation.recall.value_or(NAN)},
      classes_(evaluation.classes),
      results_(classes_.size()),
      ap50_(classes_.size()) {
  for (size_t k = 0; k < classes_.size(); ++k) {
    const ClassResult& one = classes_[k];
    results_[k] = {one.name.c_str(), one.labelled, one.predicted, one.correct};
    ap50_[k] = one.ap50.value_or(NAN);
  }
  classes = given_out(&results_, &class_count);
  class_ap50 = ap50_.data();
}

FitView::FitView(const FitResult& result)
    : regio_fit_result{static_cast<int64_t>(result.end), result.steps, result.skipped_steps, result.kept_step},
      summary_(with_options_as(OptionStyle::Name, result.summary)),
      validation_rows_(result.validation_rows),
      before_(result.before ? std::make_unique<EvaluationView>(*result.before) : nullptr),
      after_(result.after ? std::make_unique<EvaluationView>(*result.after) : nullptr) {
  summary = summary_.c_str();
  before = before_.get();
  after = after_.get();
  validation_rows = given_out(&validation_rows_, &validation_row_count);
}

PredictionView::PredictionView(Prediction prediction) : regio_prediction{}, found_(std::move(prediction)) {
  for (const ClassProbability& one : found_.classes) classes_.push_back({one.index, one.name.c_str(), one.probability});
  classes = given_out(&classes_, &class_count);
  const Tensor& given = found_.values;
  values = {"values", static_cast<int32_t>(given.dtype()), static_cast<int32_t>(given.rank()), given.shape().data(),
            given.data()};
  if (found_.boxes) {
    boxes_.reserve(found_.boxes->size() + 1);  // not NULL, even if there is none
    for (const FoundBox& box : *found_.boxes) {
      const auto& [left, top, right, bottom] = box.edges;
      boxes_.push_back({box.index, box.name.c_str(), box.probability, {left, top, right, bottom}});
    }
    boxes = given_out(&boxes_, &box_count);
  }
  if (found_.text) text = found_.text->c_str();
}

}  // namespace regio::capi
