// The objective as a function of the head alone, on features that are known.
#pragma once

#include "tools/libregio/train/feature_folds.hpp"
#include "tools/libregio/train/lbfgs.hpp"

namespace regio {

/// How many of the head's rows may change.
inline int64_t solved_rows(const TrainStep& step) {
  return step.tuning().head.value().classes - std::ssize(step.recipe().edits.kept.absent);
}

/// A point is a change of the present head, in coordinates where one penalty suits all. Each class but the
/// absent ones has a row of them: a weight for each standardised feature, and last its bias.
class HeadProblem {
 public:
  /// With `is_raw`, the features are not standardised and the bias stays. All must outlive it.
  HeadProblem(TrainStep& step, const Objective& objective, const FeatureFolds& folds, bool is_raw,
              const CancelCheck& cancelled);

  /// The head as it is.
  Point origin() const { return Point(solved_rows(step_) * (head_.width + 1)); }
  bool is_bias(size_t coordinate) const { return (coordinate + 1) % (head_.width + 1) == 0; }

  /// The mean loss over all folds but one, as a Differentiable. -1 leaves none out.
  double loss(const Point& x, Point& gradient, int left_out) const;
  /// Where that or its gradient is first not finite, as " (first at ...)"; empty if that is unknown.
  std::string place_not_finite(const Point& x) const;
  /// Over the first folds, each at its own point. The loss is the one that is minimised.
  Evaluation evaluate(const std::vector<Point>& points) const;
  /// Hears the position of each example, and the class whose row scores it highest.
  void visit_winners(const Point& x, const std::function<void(int64_t position, int64_t winner)>& visit) const;
  /// Changes the head's weights, after which the points mean others.
  void apply(const Point& x) const;

 private:
  /// The weight, with the classes first, and any bias.
  Values head_at(const Trace& trace) const;
  Values as_stored(const Trace& trace, const Values& head) const;
  LoweredLoss lower_loss(Trace& trace) const;
  Values loss_and_gradient(Trace& trace) const;
  Tensors with_point(Tensors feeds, const Point& x) const;
  std::vector<Tensor> run(const char* purpose, const Point& x, Tensors feeds, const Session::Define& define) const;

  TrainStep& step_;
  const Objective& objective_;
  const FeatureFolds& folds_;
  const CancelCheck& cancelled_;
  const LinearHead& head_;
  bool is_raw_;
  bool trains_bias_;
  std::vector<double> centres_;
  std::vector<double> gains_;  ///< One over each feature's scale; 0 for one that never varies.
};

}  // namespace regio
