// Each example, token or pixel is of one class.
#include <algorithm>
#include <cmath>

#include "core/parts.hpp"
#include "core/text.hpp"
#include "tools/libregio/tasks/task.hpp"

namespace regio {
namespace {

class ClassMetric final : public Metric {
 public:
  explicit ClassMetric(const LossTerm& term)
      : by_class_(term.picks_one_class() || term.kind == Loss::CrossEntropy),
        of_pixels_(term.scores.is_image),
        is_binary_(term.dense && term.kind == Loss::BinaryCrossEntropy) {}

  void add(const Tensors& feeds, std::span<const Tensor> figures) override {
    const std::span<float> weights = feeds.at(kWeightsFeed).values<float>();
    const std::vector<int64_t> picks = figures[0].to_vector<int64_t>();
    const std::vector<int64_t> labels = figures[1].to_vector<int64_t>();
    for (size_t i = 0; i < weights.size(); ++i) {
      if (weights[i] == 0) continue;
      const auto times = static_cast<int64_t>(weights[i]);
      classes_[picks[i]].predicted += times;
      classes_[labels[i]].labelled += times;
      classes_[labels[i]].correct += picks[i] == labels[i] ? times : 0;
    }
  }

  void report(const ClassNames& names, Evaluation& evaluation) const override {
    int64_t correct = 0;
    int64_t counted = 0;
    int64_t commonest = 0;
    for (auto [number, result] : classes_) {
      correct += result.correct;
      counted += result.labelled;
      commonest = std::max(commonest, result.labelled);
      result.name = class_name(names, number);
      if (by_class_) evaluation.classes.push_back(result);
    }
    if (counted > 0) {
      evaluation.accuracy = static_cast<double>(correct) / counted;
      evaluation.guess_accuracy = static_cast<double>(commonest) / counted;
    }
    if (of_pixels_) evaluation.iou = mean_iou();
  }

 private:
  std::optional<double> mean_iou() const {
    double total = 0;
    int64_t count = 0;
    for (const auto& [number, result] : classes_) {
      if (is_binary_ && number == 0) continue;  // the background
      total += static_cast<double>(result.correct) / (result.labelled + result.predicted - result.correct);
      ++count;
    }
    return count > 0 ? std::optional(total / count) : std::nullopt;
  }

  bool by_class_;  ///< With several labels for each example, it counts yes and no instead.
  bool of_pixels_;
  bool is_binary_;
  std::map<int64_t, ClassResult> classes_;
};

Prediction predict_class(const Scores& scores) {
  require_built<kPredictPart>();
  std::vector<double> values = class_scores(scores);
  if (values.size() == 1) return kMultiLabel.predict(scores);
  if (scores.holds == OutputMeaning::Kind::Scores) {
    const double highest = std::ranges::max(values);
    double total = 0;
    for (double& value : values) {
      value = value == highest ? 1 : std::exp(value - highest);  // infinity less infinity would be NaN
      total += value;
    }
    for (double& value : values) value /= total;
  }
  return named_classes(values, scores.names);
}

}  // namespace

const Task kClassification{label_term, class_metric, predict_class};

std::unique_ptr<Metric> class_metric(const LossTerm& term) { return std::make_unique<ClassMetric>(term); }

std::vector<double> class_scores(const Scores& scores) {
  const Shape& shape = scores.values.shape();
  if (scores.values.size() == 0 || std::ranges::count_if(shape, [](int64_t extent) { return extent > 1; }) > 1) {
    fail(ErrorKind::Unsupported,
         "the output has shape {} for each example, which is not one list of scores. Run the model to get it whole",
         to_string(shape));
  }
  return scores.values.to_vector<double>();
}

Prediction named_classes(const std::vector<double>& probabilities, const ClassNames& names) {
  Prediction prediction;
  for (int64_t number = 0; number < std::ssize(probabilities); ++number)
    prediction.classes.push_back({number, class_name(names, number), probabilities[number]});
  return prediction;
}

}  // namespace regio
