// The term of one output and its labels.
#include <cmath>

#include "core/parts.hpp"
#include "core/text.hpp"
#include "geometry/builder/ops.hpp"
#include "tools/libregio/edit/graph/scaling.hpp"
#include "tools/libregio/loss/counted_positions.hpp"

namespace regio {
namespace {

class LabelTerm final : public Term {
 public:
  using Term::Term;

  Targets targets(const Batch& batch, const Describe& describe) const override {
    const int64_t rows = batch.labels.shape()[0];
    const int64_t per_row = batch.labels.size() / rows;
    const bool distributions = stated.dense && stated.kind == Loss::CrossEntropy;
    const int64_t per_position = distributions ? stated.scores.classes : 1;
    if (per_row == 0 || per_row % per_position != 0) {
      fail("labels of shape {} do not fit {} classes", to_string(batch.labels.shape()), stated.scores.classes);
    }
    const Tensor labels(DType::Float32, {rows, per_row});
    const Tensor weights(DType::Float32, {rows, per_row / per_position});
    Targets targets{{{kLabelsFeed, labels}, {kWeightsFeed, weights}}, 0};
    const bool counts_classes = stated.balances_classes || (per_row == 1 && stated.picks_one_class());
    const bool may_ignore = !distributions && !(stated.dense && stated.is_regression());
    for (int64_t row = 0; row < rows; ++row) {
      const Tensor numbers = batch.labels.rows(row, row + 1).cast(DType::Float64);
      const std::span<float> row_labels = labels.values<float>().subspan(row * per_row);
      const std::span<float> row_weights = weights.values<float>().subspan(row * per_row / per_position);
      for (int64_t next = 0; const double label : numbers.values<double>()) {
        const int64_t at = next++;
        if (may_ignore && label == stated.ignore_index) continue;
        check_label(label, row, describe);
        row_labels[at] = static_cast<float>(label);
        if (at % per_position != 0) continue;
        row_weights[at / per_position] = 1;
        targets.total += share_of_total(label);
        if (counts_classes) ++targets.class_counts[std::lround(label)];
      }
    }
    if (const std::optional<Tensor> counted = counted_positions(stated, weights))
      targets.feeds[kCountedFeed] = *counted;
    return targets;
  }

  LoweredLoss lower(const Trace& trace) const override {
    const Value scores = lower_scores(trace);
    const Value per_unit = per_unit_of(trace, scores.dtype());
    const Value labels = trace.bindings.at(kLabelsFeed);
    const Value weights = trace.bindings.at(kWeightsFeed);
    std::optional<LoweredLoss> loss;
    if (trace.bindings.contains(kCountedFeed))
      loss = loss_at_counted_positions(stated, scores, labels, weights, trace.bindings.at(kCountedFeed));
    if (!loss) {
      loss = {summed_loss(stated, scores, labels, weights)};
      if (stated.classifies()) {
        loss->figures = picked_classes(stated, scores, labels);
      } else if (kTablesPart.is_built) {
        loss->figures = {values_by_column(stated, stated.scores.gives_amounts ? sigmoid(scores) : scores)};
        if (per_unit) loss->figures.push_back(per_unit);
      }
    }
    // The loss is reported in the targets' units. That on standardised ones is of unit size, and weighs columns alike.
    if (per_unit) {
      const Value standard_labels =
          reshape(cast(reshape(labels, scores.shape()), scores.dtype()) * per_unit, labels.shape());
      loss->minimise_instead(summed_loss(stated, scores * per_unit, standard_labels, weights));
    }
    loss->count = sum(weights, {0, 1}, false);
    return *loss;
  }

 private:
  /// Where the output is scaled: what turns each target's unit into a standard one. Otherwise nothing.
  Value per_unit_of(const Trace& trace, DType type) const {
    if (!kTablesPart.is_built || !stated.is_regression() || !stated.dense || stated.weight) return {};
    const Graph& graph = trace.shared.graph();
    const std::optional<ScaledValue> scaled = scaled_value(GraphIndex(graph), stated.scores.value);
    return scaled ? trace.builder.constant(graph.initializers.at(scaled->divisors).cast(type)) : Value();
  }

  void check_label(double label, int64_t row, const Describe& describe) const {
    if (!std::isfinite(static_cast<float>(label))) fail("{}: label {} is not finite", describe(row), label);
    const int64_t classes = stated.scores.classes;
    if (!stated.dense && (label != std::floor(label) || label < 0 || label >= classes)) {
      fail("{}: label {} is not a class of the model, whose {} classes are numbered 0 to {}{}", describe(row), label,
           classes, classes - 1,
           label >= classes ? "; for other classes, give it a new head with TrainOptions::head_classes"
           : label < 0      ? "; to leave such labels out, set LossOptions::ignore_index"
                            : "");
    }
    if (stated.dense && !stated.is_regression() && (label < 0 || label > 1)) {
      fail(
          "{}: label {} is outside [0, 1], which a cross-entropy needs; to fit numbers, choose MSE with "
          "LossOptions::kind",
          describe(row), label);
    }
  }

  /// What one position adds to the divisor of PyTorch's mean.
  double share_of_total(double label) const {
    if (stated.dense) return 1;
    if (stated.kind != Loss::CrossEntropy) return static_cast<double>(stated.scores.classes);
    const std::vector<double>& weights = stated.class_weights;
    return weights.empty() ? 1 : weights[static_cast<size_t>(label)];
  }
};

}  // namespace

std::unique_ptr<Term> label_term(const LossTerm& term) { return std::make_unique<LabelTerm>(term); }

}  // namespace regio
