// The output is numbers in their own right: measurements, a reconstruction or an embedding.
#include <cmath>

#include "core/parts.hpp"
#include "tools/libregio/recipe/moments.hpp"
#include "tools/libregio/tasks/task.hpp"

namespace regio {
namespace {

/// A column is a place along the axis that would hold the classes.
class ErrorMetric final : public Metric {
 public:
  explicit ErrorMetric(const LossTerm& term) : power_(term.kind == Loss::L1 ? 1 : 2) {}

  void add(const Tensors& feeds, std::span<const Tensor> figures) override {
    const std::span<float> weights = feeds.at(kWeightsFeed).values<float>();
    const std::span<float> targets = feeds.at(kLabelsFeed).values<float>();
    const std::span<float> values = figures[0].values<float>();
    const int64_t width = figures[0].shape()[1];
    const int64_t run = figures[0].shape()[2];
    columns_.resize(std::max<size_t>(columns_.size(), width));
    if (figures.size() > 2 && shares_.empty()) weigh_columns(figures[1]);  // the last is the loss
    for (size_t i = 0; i < weights.size(); ++i) {
      if (weights[i] == 0) continue;
      const double error = static_cast<double>(values[i]) - targets[i];
      squared_ += error * error;
      absolute_ += std::abs(error);
      if (!shares_.empty()) balanced_ += (power_ == 1 ? std::abs(error) : error * error) * shares_[i % shares_.size()];
      columns_[i / run % width].add(targets[i]);
    }
  }

  void report(const ClassNames& /*names*/, Evaluation& evaluation) const override {
    double count = 0;
    double squared_by_guess = 0;
    for (const Moments& column : columns_) {
      count += column.count;
      squared_by_guess += column.squares;
    }
    evaluation.rmse = std::sqrt(squared_ / count);
    evaluation.mae = absolute_ / count;
    evaluation.guess_rmse = std::sqrt(squared_by_guess / count);
    if (shares_.size() > 1) evaluation.balanced_loss = balanced_ / count;
  }

 private:
  void weigh_columns(const Tensor& per_unit) {
    Moments scales;
    for (const double divisor : per_unit.to_vector<double>()) {
      shares_.push_back(std::pow(divisor, power_));
      scales.add(1 / shares_.back());
    }
    for (double& share : shares_) share *= scales.mean;
  }

  int power_;
  std::vector<double> shares_;  ///< Of each column in the balanced loss; empty unless the output is scaled.
  double balanced_ = 0;
  double squared_ = 0;
  double absolute_ = 0;
  std::vector<Moments> columns_;  ///< Of the targets.
};

/// A loss of the caller's own has no targets.
std::unique_ptr<Metric> error_metric(const LossTerm& term) {
  if (!kTablesPart.is_built || term.source != LossTerm::Source::Labels) return nullptr;
  return std::make_unique<ErrorMetric>(term);
}

/// A lone number is a list of one.
Prediction predict_values(const Scores& scores) {
  return {.values = scores.values.size() == 1 ? scores.values.reshaped({1}) : scores.values};
}

}  // namespace

const Task kRegression{label_term, error_metric, predict_values};

}  // namespace regio
