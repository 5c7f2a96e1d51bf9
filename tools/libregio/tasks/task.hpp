// A task says how labels become a term of the loss, what an evaluation reports, and what a prediction is.
// A new one is a file here, a value of TaskKind, and the rule in resolve/ that chooses it.
#pragma once

#include "regio/predictor.hpp"
#include "regio/trainer.hpp"
#include "tools/libregio/loss/objective.hpp"

namespace regio {

/// Gathers what an evaluation reports beside the loss.
class Metric {
 public:
  virtual ~Metric() = default;
  /// `figures` are the results of LoweredLoss::figures for the micro-batch of these feeds.
  virtual void add(const Tensors& feeds, std::span<const Tensor> figures) = 0;
  virtual void report(const ClassNames& names, Evaluation& evaluation) const = 0;
};

/// One example's part of the output.
struct Scores {
  Tensor values;  ///< float32, without the batch axis.
  OutputMeaning::Kind holds;
  const ClassNames& names;
  int64_t blank = 0;  ///< For CTC.
};

struct Task {
  std::unique_ptr<Term> (*term)(const LossTerm& term);
  /// Gives null if there is nothing to report but the loss.
  std::unique_ptr<Metric> (*metric)(const LossTerm& term);
  /// Its classes come in the order of their numbers.
  Prediction (*predict)(const Scores& scores);
};
extern const Task kClassification;
extern const Task kMultiLabel;
extern const Task kRegression;
extern const Task kTranscription;
extern const Task kDetection;
extern const Task kEmbedding;
const Task& task_of(TaskKind kind);

/// Counts, for each class, the positions that were labelled as it and taken for it.
std::unique_ptr<Metric> class_metric(const LossTerm& term);
/// Throws unless the scores are one list.
std::vector<double> class_scores(const Scores& scores);
/// Names the probabilities of classes 0, 1, ...
Prediction named_classes(const std::vector<double>& probabilities, const ClassNames& names);
/// Takes boxes from the input's pixels to the photo's, and cuts off what lies outside it.
void place_in_photo(std::vector<FoundBox>& boxes, const Placement& photo);

/// The objective of a recipe's terms. `sample` has the arrays that a loss from a file may read.
Objective objective_of(const Recipe& recipe, const Tuning& tuning, const LossOptions& options, const Batch& sample);

}  // namespace regio
