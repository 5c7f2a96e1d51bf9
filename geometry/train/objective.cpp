#include "geometry/train/objective.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/text.hpp"
#include "geometry/train/feeds.hpp"
#include "geometry/train/micro_batches.hpp"

namespace regio {
namespace {

using Activation = OutputEnd::Activation;

Shape squeezed(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

/// Finds the class axis from the shapes for one example. False if the labels fit the value in no way.
bool match_labels(Objective& objective, const Shape& value, const Shape& labels) {
  objective.dense = squeezed(value) == squeezed(labels);
  const bool image = value.size() >= 4;  // which has its classes first, should both axes fit
  for (const bool last : {!image, image}) {
    Shape rest = value;
    objective.classes_last = last;
    objective.classes = std::exchange(last || value.size() < 2 ? rest.back() : rest[1], 1);
    if (objective.dense || squeezed(rest) == squeezed(labels)) return true;
  }
  return false;
}

Loss implied_loss(const Objective& objective, Activation activation, const Tensor& labels) {
  if (activation == Activation::Sigmoid) return Loss::BinaryCrossEntropy;
  if (activation == Activation::Softmax || !objective.dense) return Loss::CrossEntropy;
  if (is_float(labels.dtype())) return Loss::MeanSquaredError;
  return objective.classes == 1 ? Loss::BinaryCrossEntropy : Loss::CrossEntropy;
}

void check_options(const Objective& objective, Activation activation) {
  const LossOptions& options = objective.options;
  if (options.kind == Loss::CrossEntropy && objective.classes < 2) {
    fail("cross-entropy needs two or more classes, but the output has one value; use binary cross-entropy or MSE");
  }
  if (options.kind == Loss::BinaryCrossEntropy && activation == Activation::Softmax) {
    fail("binary cross-entropy does not suit an output that ends in Softmax; use cross-entropy");
  }
  if (options.kind == Loss::MeanSquaredError && (options.label_smoothing > 0 || !options.class_weights.empty())) {
    fail("label smoothing and class weights do not apply to MSE");
  }
  if (options.balance_classes && !objective.picks_one_class()) fail("balancing classes needs class numbers as labels");
  if (!options.class_weights.empty() && options.class_weights.size() != objective.label_values()) {
    fail("{} class weights were given for {} classes", options.class_weights.size(), objective.label_values());
  }
  if (objective.classes > 1 << 24) fail(ErrorKind::Limit, "{} classes are too many", objective.classes);
}

}  // namespace

bool Objective::picks_one_class() const { return options.kind != Loss::MeanSquaredError && (!dense || classes == 1); }

Objective choose_objective(const Session& session, const OutputEnd& end, const LossOptions& options,
                           const Batch& batch) {
  Objective objective{options, options.kind == Loss::MeanSquaredError ? end.output : end.logits};
  const int64_t rows = batch.labels.shape()[0];
  const RowRange part = split_for(session.network().graph()).ranges(rows)[0];
  Shape shape;
  session.trace({part.of_inputs(batch.inputs)}, [&](Trace& trace) {
    const Value value = trace.lower({objective.value})[0];
    if (!is_float(value.dtype())) {
      fail("output \"{}\" is {}, so it has no loss; choose an output that holds scores", end.output,
           to_string(value.dtype()));
    }
    shape = value.shape();
  });

  Shape example = shape;
  const bool has_batch_axis = !shape.empty() && shape[0] % part.padded_rows == 0;
  if (has_batch_axis) example[0] /= part.padded_rows;
  if (shape.empty()) example = {1};
  if ((!has_batch_axis && part.padded_rows > 1) || element_count(example) == 0 ||
      !match_labels(objective, example, batch.labels.rows(0, 1).shape())) {
    fail(
        "labels of shape {} do not fit output \"{}\", which has shape {} for {} examples: give one class number for "
        "each example or token, or targets in the output's shape",
        to_string(batch.labels.shape()), end.output, to_string(shape), part.padded_rows);
  }
  if (options.kind == Loss::Auto) objective.options.kind = implied_loss(objective, end.activation, batch.labels);
  check_options(objective, end.activation);
  return objective;
}

void Targets::normalize() {
  for (float& weight : weights.values<float>()) weight = total > 0 ? static_cast<float>(weight / total) : 0;
}

Targets make_targets(const Objective& objective, const Tensor& labels,
                     const std::function<std::string(int64_t)>& describe) {
  const LossOptions& options = objective.options;
  const int64_t rows = labels.shape()[0];
  const int64_t per_row = labels.size() / rows;
  const bool distributions = objective.dense && options.kind == Loss::CrossEntropy;
  const int64_t per_position = distributions ? objective.classes : 1;
  if (per_row == 0 || per_row % per_position != 0) {
    fail("labels of shape {} do not fit {} classes", to_string(labels.shape()), objective.classes);
  }
  Targets targets{Tensor(DType::Float32, {rows, per_row}), Tensor(DType::Float32, {rows, per_row / per_position})};
  const std::span<float> values = targets.values.values<float>();
  const std::span<float> weights = targets.weights.values<float>();
  const bool may_ignore = !distributions && !(objective.dense && options.kind == Loss::MeanSquaredError);

  const Tensor numbers = labels.cast(DType::Float64);
  for (int64_t i = 0; const double label : numbers.values<double>()) {
    const int64_t at = i++;
    if (may_ignore && label == static_cast<double>(options.ignore_index)) continue;
    if (!std::isfinite(static_cast<float>(label))) fail("{}: label {} is not finite", describe(at / per_row), label);
    if (!objective.dense && (label != std::floor(label) || label < 0 || label >= objective.classes)) {
      fail("{}: label {} is not a class of the model, whose {} classes are numbered 0 to {}{}", describe(at / per_row),
           label, objective.classes, objective.classes - 1,
           label >= objective.classes ? "; for other classes, give it a new head" : "");
    }
    if (objective.dense && options.kind != Loss::MeanSquaredError && (label < 0 || label > 1)) {
      fail("{}: label {} is outside [0, 1], which a cross-entropy needs; to fit numbers, use MSE",
           describe(at / per_row), label);
    }
    values[at] = static_cast<float>(label);
    if (at % per_position != 0) continue;
    weights[at / per_position] = 1;
    if (objective.dense) {
      targets.total += 1;
    } else if (options.kind != Loss::CrossEntropy) {
      targets.total += objective.classes;
    } else {
      targets.total += options.class_weights.empty() ? 1 : options.class_weights[static_cast<size_t>(label)];
    }
  }
  return targets;
}

void require_counted_labels(double total) {
  if (total == 0) fail("no label of the data counts: all are ignored or have a class weight of 0");
}

}  // namespace regio
