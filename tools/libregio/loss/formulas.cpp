#include "tools/libregio/loss/formulas.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "geometry/builder/cross_entropy.hpp"
#include "geometry/builder/ops.hpp"

namespace regio {
namespace {

int64_t class_axis(const LossTerm& term, Value scores) {
  return term.scores.class_axis < 0 ? scores.rank() - 1 : std::min(term.scores.class_axis, scores.rank() - 1);
}

/// The scores with a class axis, which a lone value for each example lacks.
Value with_class_axis(const LossTerm& term, Value scores) {
  if (scores.rank() >= 2) return scores;
  return reshape(scores, {scores.size() / term.scores.classes, term.scores.classes});
}

/// Labels or their weights, in the shape and type in which it meets the scores.
Value aligned(const LossTerm& term, Value scores, Value given, bool per_class) {
  Shape shape = scores.shape();
  const int64_t classes = shape[class_axis(term, scores)];
  if (!per_class) shape[class_axis(term, scores)] = 1;
  if (element_count(shape) != given.size() || (classes != term.scores.classes && !(term.dense && per_class))) {
    fail("{} labels for each example do not fit an output of shape {}", given.extent(1), to_string(scores.shape()));
  }
  return cast(reshape(given, shape), scores.dtype());
}

/// A vector, turned along the class axis.
Value along_classes(const LossTerm& term, Value scores, Value vector) {
  Shape shape(scores.rank(), 1);
  shape[class_axis(term, scores)] = vector.size();
  return cast(reshape(vector, shape), scores.dtype());
}

/// What the model should give at each element of the scores.
Value wanted_values(const LossTerm& term, Value scores, Value labels) {
  Builder& builder = scores.builder();
  const Value given = aligned(term, scores, labels, term.dense);
  if (term.dense) return given;
  const Value classes = along_classes(term, scores, iota(builder, term.scores.classes, DType::Float32));
  return select(equal(given, classes), builder.scalar(1, scores.dtype()), 0.0);
}

Value class_weights(const LossTerm& term, Value scores) {
  return scores.builder().constant(Tensor::of({term.scores.classes}, term.class_weights).cast(scores.dtype()));
}

Value class_weighted(const LossTerm& term, Value scores, Value wanted, Value terms) {
  const std::vector<double>& weights = term.class_weights;
  if (weights.empty()) return terms;
  if (term.scores.classes == 1) return terms * (wanted * weights[1] + (1.0 - wanted) * weights[0]);
  return terms * along_classes(term, scores, class_weights(term, scores));
}

/// Against probabilities, which `shares` gives for each class with the position's weight.
Value soft_cross_entropy(const LossTerm& term, Value scores, Value shares) {
  const int64_t axis = class_axis(term, scores);
  const Value weighted = class_weighted(term, scores, shares, shares);
  // A class that the model rules out has a logarithm of minus infinity, which must not meet a zero.
  return -sum(weighted * select(less(0.0, weighted), log_softmax(scores, axis), 0.0), {axis}, true);
}

Value hard_cross_entropy(const LossTerm& term, Value scores, Value labels, Value weights) {
  const Value numbers = cast(labels, DType::Int64);
  if (!term.class_weights.empty()) weights = weights * gather(class_weights(term, scores), numbers, 0);
  return weights * select(less(0.0, weights), cross_entropy(scores, numbers, class_axis(term, scores)), 0.0);
}

/// Smoothing moves a share of each label to all classes alike.
Value cross_entropy_terms(const LossTerm& term, Value scores, Value labels, Value weights) {
  const double smoothing = term.label_smoothing;
  const double even_share = smoothing / term.scores.classes;
  const Value given = aligned(term, scores, labels, term.dense);
  if (term.dense) return soft_cross_entropy(term, scores, (given * (1 - smoothing) + even_share) * weights);
  const Value hard = hard_cross_entropy(term, scores, given, weights);
  if (smoothing == 0) return hard;
  return hard * (1 - smoothing) + soft_cross_entropy(term, scores, weights * even_share);
}

Value binary_cross_entropy_terms(const LossTerm& term, Value x, Value wanted) {
  const double smoothing = term.label_smoothing;
  const Value t = smoothing > 0 ? wanted * (1 - smoothing) + smoothing / 2 : wanted;
  const Value terms = with_gradient(relu(x) - x * t + apply(Op::Log1p, {exp(-abs(x))}), {x},
                                    [x, t](Value dy) { return Values{dy * (sigmoid(x) - t)}; });
  return class_weighted(term, x, wanted, terms);
}

Value winners(const LossTerm& term, Value values) {
  const Indices at = indices(values.shape());
  Indices positions = at;
  const int64_t axis = class_axis(term, values);
  positions.erase(positions.begin() + axis);
  return extreme(Combine::Max, positions, {at[axis]}, values(at)).winner;
}

/// For each position, or for each score.
Value losses(const LossTerm& term, Value scores, Value labels, Value weights) {
  if (term.kind == Loss::CrossEntropy) {
    return cross_entropy_terms(term, scores, labels, aligned(term, scores, weights, false));
  }
  const Value wanted = wanted_values(term, scores, labels);
  const Value weight = aligned(term, scores, weights, term.dense);
  if (term.kind == Loss::BinaryCrossEntropy) return binary_cross_entropy_terms(term, scores, wanted) * weight;
  const Value error = scores - wanted;
  return (term.kind == Loss::L1 ? abs(error) : error * error) * weight;
}

}  // namespace

Value summed_loss(const LossTerm& term, Value scores, Value labels, Value weights) {
  const Value x = with_class_axis(term, scores);
  const Value by_position = sum(losses(term, x, labels, weights), {class_axis(term, x)}, false);
  return sum(by_position, iota(by_position.rank()), false);
}

Values picked_classes(const LossTerm& term, Value scores, Value labels) {
  const Value x = with_class_axis(term, scores);
  const Value given = aligned(term, x, labels, term.dense);
  if (!term.dense) return {winners(term, x), given};
  if (term.kind == Loss::CrossEntropy) return {winners(term, x), winners(term, given)};
  return {less(0.0, x), less(0.5, given)};
}

Value values_by_column(const LossTerm& term, Value scores) {
  const Value x = with_class_axis(term, scores);
  const Shape shape = x.shape();
  const auto column = shape.begin() + class_axis(term, x);
  return cast(reshape(x, {element_count({shape.begin(), column}), *column, element_count({column + 1, shape.end()})}),
              DType::Float32);
}

}  // namespace regio
