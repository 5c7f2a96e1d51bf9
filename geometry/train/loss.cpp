#include "geometry/train/loss.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "geometry/builder/ops.hpp"

namespace regio {
namespace {

int64_t class_axis(const Objective& objective, Value scores) {
  return objective.classes_last ? scores.rank() - 1 : std::min<int64_t>(1, scores.rank() - 1);
}

/// The scores with a class axis, which a lone value for each example lacks.
Value with_class_axis(const Objective& objective, Value scores) {
  if (scores.rank() >= 2) return scores;
  return reshape(scores, {scores.size() / objective.classes, objective.classes});
}

/// A tensor of Targets, in the shape and type in which it meets the scores.
Value aligned(const Objective& objective, Value scores, Value given, bool per_class) {
  Shape shape = scores.shape();
  const int64_t classes = shape[class_axis(objective, scores)];
  if (!per_class) shape[class_axis(objective, scores)] = 1;
  if (element_count(shape) != given.size() || (classes != objective.classes && !(objective.dense && per_class))) {
    fail("{} labels for each example do not fit an output of shape {}", given.extent(1), to_string(scores.shape()));
  }
  return cast(reshape(given, shape), scores.dtype());
}

/// A vector, turned along the class axis.
Value along_classes(const Objective& objective, Value scores, Value vector) {
  Shape shape(scores.rank(), 1);
  shape[class_axis(objective, scores)] = vector.size();
  return cast(reshape(vector, shape), scores.dtype());
}

/// What the model should give at each element of the scores.
Value wanted_values(const Objective& objective, Value scores, Value targets) {
  Builder& builder = scores.builder();
  const Value given = aligned(objective, scores, targets, objective.dense);
  if (objective.dense) return given;
  const Value classes = along_classes(objective, scores, iota(builder, objective.classes, DType::Float32));
  return select(equal(given, classes), builder.scalar(1, scores.dtype()), 0.0);
}

Value class_weighted(const Objective& objective, Value scores, Value wanted, Value terms) {
  const std::vector<double>& weights = objective.options.class_weights;
  if (weights.empty()) return terms;
  if (objective.classes == 1) return terms * (wanted * weights[1] + (1.0 - wanted) * weights[0]);
  const Tensor vector = Tensor::of({objective.classes}, weights).cast(scores.dtype());
  return terms * along_classes(objective, scores, scores.builder().constant(vector));
}

Value cross_entropy_terms(const Objective& objective, Value scores, Value wanted, Value weights) {
  const double smoothing = objective.options.label_smoothing;
  if (smoothing > 0) wanted = wanted * (1 - smoothing) + smoothing / objective.classes;
  const Value share = class_weighted(objective, scores, wanted, wanted) * -weights;
  // A class that the model rules out has a logarithm of minus infinity, which must not meet a zero.
  return share * select(less(share, 0.0), log_softmax(scores, class_axis(objective, scores)), 0.0);
}

Value binary_cross_entropy_terms(const Objective& objective, Value x, Value wanted) {
  const double smoothing = objective.options.label_smoothing;
  const Value t = smoothing > 0 ? wanted * (1 - smoothing) + smoothing / 2 : wanted;
  const Value terms = with_gradient(relu(x) - x * t + apply(Op::Log1p, {exp(-abs(x))}), {x},
                                    [x, t](Value dy) { return Values{dy * (sigmoid(x) - t)}; });
  return class_weighted(objective, x, wanted, terms);
}

Value winners(const Objective& objective, Value values) {
  const Indices at = indices(values.shape());
  Indices positions = at;
  const int64_t axis = class_axis(objective, values);
  positions.erase(positions.begin() + axis);
  return extreme(Combine::Max, positions, {at[axis]}, values(at)).winner;
}

}  // namespace

Value summed_loss(const Objective& objective, Value scores, Value targets, Value weights) {
  const Loss kind = objective.options.kind;
  const Value x = with_class_axis(objective, scores);
  const Value wanted = wanted_values(objective, x, targets);
  const Value weight = aligned(objective, x, weights, objective.dense && kind != Loss::CrossEntropy);
  const Value terms = kind == Loss::CrossEntropy         ? cross_entropy_terms(objective, x, wanted, weight)
                      : kind == Loss::BinaryCrossEntropy ? binary_cross_entropy_terms(objective, x, wanted) * weight
                                                         : (x - wanted) * (x - wanted) * weight;
  const Value by_position = sum(terms, {class_axis(objective, x)}, false);
  return sum(by_position, all_axes(by_position.rank()), false);
}

Values picked_classes(const Objective& objective, Value scores, Value targets) {
  const Value x = with_class_axis(objective, scores);
  const Value given = aligned(objective, x, targets, objective.dense);
  if (!objective.dense) return {winners(objective, x), given};
  if (objective.options.kind == Loss::CrossEntropy) return {winners(objective, x), winners(objective, given)};
  return {less(0.0, x), less(0.5, given)};
}

}  // namespace regio
