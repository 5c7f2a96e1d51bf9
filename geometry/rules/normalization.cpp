// Normalisations.
#include <algorithm>

#include "geometry/builder/idioms.hpp"
#include "geometry/rules/common.hpp"

namespace regio::rules {
namespace {

double epsilon_of(const Rule& r) { return r.float_attr("epsilon", 1e-5F); }

/// An input with one entry for each channel of `x`, ready to broadcast.
Value per_channel(const Rule& r, size_t number, Value x) {
  const int64_t last = r.bool_attr("spatial", true) ? 2 : x.rank();
  return along(cast(r.shaped_input(number, part(x.shape(), 1, last)), x.dtype()), 1, x.rank());
}

bool normalizes_by_batch(const Rule& r, int64_t values_per_channel) {
  // A last batch of one value has no variance to learn from.
  if (r.context().mode != Mode::AsExported) return r.context().mode == Mode::Train && values_per_channel > 1;
  return r.bool_attr("training_mode", !r.bool_attr("is_test", r.opset() >= 14 || !r.has_output(1)));
}

/// `y` in the shape and type of an input.
Slot like_input(const Rule& r, size_t number, Value y) {
  return {cast(reshape(y, r.input(number).shape()), r.input(number).dtype()), r.stated_type(number)};
}

/// The running statistic of an input, moved towards that of the batch. Training keeps the result.
Slot moving_average(const Rule& r, size_t number, Value of_batch) {
  const Value stored = r.input(number);
  const double momentum = r.float_attr("momentum", 0.9F);
  std::map<ValueId, Value>& updates = r.context().updates;
  const Value latest = updates.contains(stored.id()) ? updates.at(stored.id()) : stored;  // a layer may run twice
  const Value next = latest * momentum + like_input(r, number, of_batch).value * (1 - momentum);
  if (r.context().mode == Mode::Train) updates[stored.id()] = next;
  return {next, r.stated_type(number)};
}

Outputs batch_normalization_rule(Rule& r) {
  const Value given = r.float_input(0, 1);
  const Value x = given.rank() == 1 ? unsqueeze(given, 1) : given;
  const Value scale = per_channel(r, 1, x);
  const Value bias = per_channel(r, 2, x);
  const Value running_mean = per_channel(r, 3, x);
  const Value running_variance = per_channel(r, 4, x);
  const int64_t count = x.size() / std::max<int64_t>(scale.size(), 1);
  if (!normalizes_by_batch(r, count)) {
    const Value factor = scale / sqrt(running_variance + epsilon_of(r));
    return {reshape((x - running_mean) * factor + bias, given.shape()), r.slot(3), r.slot(4), r.slot(3), r.slot(4)};
  }
  Axes axes = axis_range(r.bool_attr("spatial", true) ? 2 : x.rank(), x.rank());
  axes.insert(axes.begin(), 0);
  const Standardized batch = standardize(x, axes, epsilon_of(r));
  const Value variance = mean(power(x - batch.mean, 2), axes, true);
  // PyTorch keeps the unbiased variance; ONNX defines the biased one.
  const bool unbiased = r.context().mode == Mode::Train;
  const double correction = unbiased ? static_cast<double>(count) / static_cast<double>(count - 1) : 1;
  return {like_input(r, 0, batch.value * scale + bias), moving_average(r, 3, batch.mean),
          moving_average(r, 4, variance * correction), like_input(r, 3, batch.mean), like_input(r, 4, variance)};
}

/// One number for each group, repeated for each of its channels.
Value for_channels(Value of_groups, const Shape& channels) {
  const int64_t groups = of_groups.extent(1);
  const Shape shape{of_groups.extent(0), groups, channels[1] / groups};
  return reshape(expand(reshape(of_groups, {shape[0], groups, 1}), shape), channels);
}

/// Everything large keeps the shape of `x`, and its statistics go by channel, so that channels can stay innermost.
Value standardize_groups(Value x, int64_t groups, double epsilon) {
  if (x.size() == 0) return x;
  const auto average = [groups](Value y) {
    const Value sums = sum(y, axis_range(2, y.rank()), true);
    const Value of_groups = sum(reshape(sums, {y.extent(0), groups, y.extent(1) / groups}), {2}, false);
    const int64_t count = y.size() / y.extent(0) / groups;
    return for_channels(of_groups, sums.shape()) / static_cast<double>(count);
  };
  return standardize_by(average, x, epsilon).value;
}

/// With the rule's scale and bias, which have one entry for each group.
Value normalize_groups(const Rule& r, Value x, int64_t groups) {
  if (x.size() == 0) return x;
  const Shape channels = with_entry(Shape(x.rank(), 1), 1, x.extent(1));
  const auto by_channel = [&](size_t number) {
    // The addition stores what would be a view, which its readers would walk a group at a time.
    return for_channels(reshape(cast(r.shaped_input(number, {groups}), x.dtype()), {1, groups}), channels) + 0;
  };
  return standardize_groups(x, groups, epsilon_of(r)) * by_channel(1) + by_channel(2);
}

/// The tensor of which `x` merges groups of channels with the axes after them, as PyTorch exports GroupNorm. Else none.
Value before_grouping(Value x) {
  const Value source = reshaped_source(x);
  const bool groups = source && x.rank() == 3 && source.rank() > 2 && source.extent(0) == x.extent(0) &&
                      source.extent(1) > x.extent(1) && source.extent(1) % x.extent(1) == 0;
  return groups ? source : Value();
}

Outputs instance_normalization_rule(Rule& r) {
  const Value x = r.float_input(0, 3);
  if (const Value source = before_grouping(x)) return reshape(normalize_groups(r, source, x.extent(1)), x.shape());
  return standardize(x, axis_range(2, x.rank()), epsilon_of(r)).value * per_channel(r, 1, x) + per_channel(r, 2, x);
}

Outputs group_normalization_rule(Rule& r) {
  const Value x = r.float_input(0, 2);
  const int64_t groups = r.int_attr("num_groups");
  if (groups < 1 || x.extent(1) % groups != 0) fail("{} channels do not form {} equal groups", x.extent(1), groups);
  if (r.opset() < 21) return normalize_groups(r, x, groups);
  return standardize_groups(x, groups, epsilon_of(r)) * per_channel(r, 1, x) + per_channel(r, 2, x);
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
  const Value inverse = inverse_rms(x, trailing_axes(r, x), epsilon_of(r));
  return {Slot(cast(x * inverse, scale.dtype()) * scale, r.stated_type(1)), Slot(inverse, inverse.dtype())};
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
      {"BatchNormalization", 1, ".gbmm", Yes, batch_normalization_rule,
       "epsilon is_test momentum spatial training_mode"},
      {"GroupNormalization", 18, ".gb", Yes, group_normalization_rule, "epsilon num_groups stash_type"},
      {"InstanceNormalization", 1, ".gb", Yes, instance_normalization_rule, "epsilon"},
      {"LRN", 1, 1, Yes, lrn_rule, "alpha beta bias size"},
      {"LayerNormalization", 17, ".gb", Yes, layer_normalization_rule, "axis epsilon stash_type"},
      {"LpNormalization", 1, "p", Yes, lp_normalization_rule, "axis p"},
      {"MeanVarianceNormalization", 9, 1, Yes, mean_variance_normalization_rule, "axes"},
      {"RMSNormalization", 23, ".g", Yes, rms_normalization_rule, "axis epsilon stash_type"},
      {"SimplifiedLayerNormalization", 1, ".g", Yes, rms_normalization_rule, "axis epsilon stash_type",
       "ONNX Runtime's name for RMSNormalization."},
  };
  return built_rows<kRows>();
}

}  // namespace regio::rules
