#include "geometry/train/evaluation.hpp"

#include "core/arithmetic.hpp"
#include "geometry/train/loss.hpp"

namespace regio {
namespace {

class ClassTally {
 public:
  void add(const Tensor& picked, const Tensor& labelled, const Tensor& weights) {
    const Tensor picks = picked.cast(DType::Int64);
    const Tensor labels = labelled.cast(DType::Int64);
    for (int64_t i = 0; i < weights.size(); ++i) {
      if (weights.values<float>()[i] == 0) continue;
      const int64_t pick = picks.values<int64_t>()[i];
      const int64_t label = labels.values<int64_t>()[i];
      ++classes_[pick].predicted;
      ++classes_[label].labelled;
      classes_[label].correct += pick == label ? 1 : 0;
    }
  }

  void report(const Objective& objective, const ClassNames& names, Evaluation& evaluation) const {
    int64_t correct = 0;
    int64_t counted = 0;
    // With several labels for each example, the tally is of yes and no.
    const bool by_class = objective.picks_one_class() || objective.options.kind == Loss::CrossEntropy;
    for (auto [number, result] : classes_) {
      correct += result.correct;
      counted += result.labelled;
      result.name = number < names.size() ? names[number] : text("{}", number);
      if (by_class) evaluation.classes.push_back(result);
    }
    if (counted > 0) evaluation.accuracy = static_cast<double>(correct) / counted;
  }

 private:
  std::map<int64_t, ClassResult> classes_;
};

}  // namespace

Evaluation evaluate_examples(const EvaluationSetup& setup, const Examples& examples, const CancelCheck& cancelled,
                             const std::function<Batch(Positions)>& read) {
  const Objective& objective = setup.objective;
  const bool classifies = !objective.dense || objective.options.kind != Loss::MeanSquaredError;
  const auto define = [&](Trace& trace) {
    const Value scores = trace.lower({objective.value})[0];
    trace.builder.set_origin("loss");
    const Value loss = summed_loss(objective, scores, trace.extra[0], trace.extra[1]);
    Definition definition{classifies ? picked_classes(objective, scores, trace.extra[0]) : Values{}};
    definition.outputs.push_back(loss);
    return definition;
  };

  Evaluation evaluation{examples.size()};
  ClassTally tally;
  double total = 0;
  const std::vector<int64_t> order = all_axes(examples.size());
  for (int64_t number = 0; number < ceil_div(examples.size(), setup.batch_size); ++number) {
    const Positions positions = batch_of(order, setup.batch_size, number);
    const Batch batch = read ? read(positions) : examples.read(positions);
    const Targets targets = make_targets(objective, batch.labels, examples.describer(positions));
    total += targets.total;
    for (const RowRange& range : setup.split.ranges(static_cast<int64_t>(positions.size()))) {
      const Feeds feeds{range.of_inputs(batch.inputs),
                        {range.of_weights(targets.values), range.of_weights(targets.weights)}};
      const std::vector<Tensor> results = setup.session.run("evaluate ", feeds, define, cancelled);
      evaluation.loss += results.back().to_vector<double>()[0];
      if (classifies) tally.add(results[0], results[1], feeds.extra[1]);
    }
  }
  require_counted_labels(total);
  evaluation.loss /= total;
  tally.report(objective, setup.classes, evaluation);
  return evaluation;
}

}  // namespace regio
