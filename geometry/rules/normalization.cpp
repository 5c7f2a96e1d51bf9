// Normalisations.
#include <algorithm>

#include "geometry/rules/common.hpp"

namespace regio::rules {
namespace {

double epsilon_of(const Rule& r) { return r.float_attr("epsilon", 1e-5F); }

/// An input with one entry for each channel of `x`, ready to broadcast.
Value per_channel(const Rule& r, size_t number, Value x) {
  const int64_t last = r.bool_attr("spatial", true) ? 2 : x.rank();
  return along(cast(r.shaped_input(number, part(x.shape(), 1, last)), x.dtype()), 1, x.rank());
}

Outputs batch_normalization_rule(Rule& r) {
  const Value given = r.float_input(0, 1);
  const Value x = given.rank() == 1 ? unsqueeze(given, 1) : given;
  const Value scale = per_channel(r, 1, x);
  const Value bias = per_channel(r, 2, x);
  const Value running_mean = per_channel(r, 3, x);
  const Value running_variance = per_channel(r, 4, x);
  if (!r.bool_attr("training_mode", r.opset() < 14 && r.has_output(1))) {
    const Value factor = scale / sqrt(running_variance + epsilon_of(r));
    return reshape((x - running_mean) * factor + bias, given.shape());
  }
  Axes axes = axis_range(r.bool_attr("spatial", true) ? 2 : x.rank(), x.rank());
  axes.insert(axes.begin(), 0);
  const Standardized batch = standardize(x, axes, epsilon_of(r));
  const Value batch_mean = mean(x, axes, true);
  const Value batch_variance = mean(power(x - batch_mean, 2), axes, true);
  const double momentum = r.float_attr("momentum", 0.9F);
  const auto like_input = [&](Value y, size_t number) {
    return Slot(cast(reshape(y, r.input(number).shape()), r.input(number).dtype()), r.stated_type(number));
  };
  return {like_input(batch.value * scale + bias, 0),
          like_input(running_mean * momentum + batch_mean * (1 - momentum), 3),
          like_input(running_variance * momentum + batch_variance * (1 - momentum), 4), like_input(batch_mean, 3),
          like_input(batch_variance, 4)};
}

Outputs instance_normalization_rule(Rule& r) {
  const Value x = r.float_input(0, 3);
  return standardize(x, axis_range(2, x.rank()), epsilon_of(r)).value * per_channel(r, 1, x) + per_channel(r, 2, x);
}

Outputs group_normalization_rule(Rule& r) {
  const Value x = r.float_input(0, 2);
  const int64_t groups = r.int_attr("num_groups");
  if (groups < 1 || x.extent(1) % groups != 0) fail("{} channels do not form {} equal groups", x.extent(1), groups);
  Shape shape = with_entry(x.shape(), 1, x.extent(1) / groups);
  shape.insert(shape.begin() + 1, groups);
  const Value y = standardize(reshape(x, shape), axis_range(2, x.rank() + 1), epsilon_of(r)).value;
  if (r.opset() >= 21) return reshape(y, x.shape()) * per_channel(r, 1, x) + per_channel(r, 2, x);
  return reshape(y * per_channel(r, 1, y) + per_channel(r, 2, y), x.shape());  // one scale for each group
}

Axes trailing_axes(const Rule& r, Value x) {
  return axis_range(normalized_axis(r.int_attr("axis", -1), x.rank()), x.rank());
}

/// An input that broadcasts against `x` without enlarging it.
Value affine_operand(const Rule& r, size_t number, Value x) {
  fitted(r.input(number), x.shape(), number == 1 ? "the scale" : "the bias");
  return r.input(number);
}

Outputs layer_normalization_rule(Rule& r) {
  const Value x = r.float_input(0, 1);
  const Standardized standard = standardize(x, trailing_axes(r, x), epsilon_of(r));
  Value y = standard.value * affine_operand(r, 1, x);
  if (r.has_input(2)) y = y + affine_operand(r, 2, x);
  if (r.output_count() == 1) return y;
  const DType stash = r.type_attr("stash_type", DType::Float32);
  return {y, converted(standard.mean, stash), converted(standard.inverse_deviation, stash)};
}

Outputs rms_normalization_rule(Rule& r) {
  const Value x = r.float_input(0, 1);
  const Value scale = affine_operand(r, 1, x);
  const Value y = x * (1 / sqrt(mean(x * x, trailing_axes(r, x), true) + epsilon_of(r)));
  return Slot(cast(y, scale.dtype()) * scale, r.stated_type(1));
}

Outputs mean_variance_normalization_rule(Rule& r) {
  const Value x = r.float_input(0);
  const Axes axes = distinct_axes(r.ints_attr("axes", {0, 2, 3}), x.rank());
  const Value centred = x - mean(x, axes, true);
  return centred / (norm_root(mean(centred * centred, axes, true), 2) + 1e-9);
}

Outputs lp_normalization_rule(Rule& r) {
  const Value x = r.float_input(0, 1);
  const int64_t p = r.int_attr("p", 2);
  if (p != 1 && p != 2) fail("p = {} must be 1 or 2", p);
  const Value total = sum(p == 1 ? abs(x) : x * x, {normalized_axis(r.int_attr("axis", -1), x.rank())}, true);
  return x / power(select(equal(total, 0), 1, total), p == 1 ? 1 : 0.5);
}

Outputs lrn_rule(Rule& r) {
  const Value x = r.float_input(0, 2);
  const int64_t size = r.int_attr("size");
  if (size < 1) fail("size = {} must be positive", size);
  const int64_t before = std::min((size - 1) / 2, x.extent(1));
  const Indices i = indices(x.shape());
  const Index tap = index(before + 1 + std::min(size / 2, x.extent(1)));
  const Value total = reduce(Combine::Sum, i, {tap}, (x * x).padded(with_entry(i, 1, i[1] + tap - before)));
  const double alpha = r.float_attr("alpha", 1e-4F) / static_cast<double>(size);
  return x * power(r.float_attr("bias", 1) + alpha * total, -r.float_attr("beta", 0.75));
}

}  // namespace

RuleRows normalization_rules() {
  using enum Gradient;
  static constexpr RuleInfo kRows[] = {
      {"BatchNormalization", 1, 5, Yes, batch_normalization_rule},
      {"GroupNormalization", 18, 3, Yes, group_normalization_rule},
      {"InstanceNormalization", 1, 3, Yes, instance_normalization_rule},
      {"LRN", 1, 1, Yes, lrn_rule},
      {"LayerNormalization", 17, 3, Yes, layer_normalization_rule},
      {"LpNormalization", 1, 1, Yes, lp_normalization_rule},
      {"MeanVarianceNormalization", 9, 1, Yes, mean_variance_normalization_rule},
      {"RMSNormalization", 23, 2, Yes, rms_normalization_rule},
  };
  return kRows;
}

}  // namespace regio::rules
