// Sorting, and results whose shape depends on data. The host only finds positions; the elements move by a gather, so
// the gradient passes.
#include <algorithm>
#include <bit>
#include <cmath>

#include "geometry/rules/common.hpp"

namespace regio::rules {
namespace {

/// Integers that order as the elements do, with NaN last.
Integers sort_keys(const Tensor& tensor) {
  if (!is_float(tensor.dtype())) {
    Integers keys = tensor.to_vector<int64_t>();
    for (int64_t& key : keys) key ^= tensor.dtype() == DType::UInt64 ? INT64_MIN : 0;
    return keys;
  }
  Integers keys;
  for (const double x : tensor.to_vector<double>()) {
    const auto magnitude = std::bit_cast<int64_t>(std::abs(x));
    keys.push_back(std::isnan(x) ? INT64_MAX : x < 0 ? -magnitude : magnitude);
  }
  return keys;
}

/// The first `kept` of 0, ... count - 1 in the given order; equals keep their own.
Integers first_in_order(int64_t count, int64_t kept, const std::function<bool(int64_t, int64_t)>& before) {
  Integers order = axis_range(0, count);
  std::partial_sort(order.begin(), order.begin() + kept, order.end(),
                    [&](int64_t a, int64_t b) { return a < b ? !before(b, a) : a != b && before(a, b); });
  order.resize(kept);
  return order;
}

Outputs top_k_rule(Rule& r) {
  const int64_t axis = r.int_attr("axis", -1);
  const Value x = move_axis(r.input(0, 1), axis, -1);
  const int64_t length = x.extent(-1);
  const int64_t k = r.opset() < 10 ? r.int_attr("k") : r.integer(1);
  if (k < 0 || k > length) fail("k = {} must lie between 0 and {}, the extent of the axis", k, length);
  const auto rank_rows = [=, largest = r.bool_attr("largest", true)](std::span<const Tensor> in,
                                                                     std::span<Tensor> out) {
    const Integers keys = sort_keys(in[0]);
    auto target = out[0].values<int64_t>().begin();
    for (auto row = keys.begin(); row != keys.end(); row += length) {
      const Integers order =
          first_in_order(length, k, [&](int64_t a, int64_t b) { return largest ? row[a] > row[b] : row[a] < row[b]; });
      target = std::copy(order.begin(), order.end(), target);
    }
  };
  const Value positions = host("top k", {x}, {{DType::Int64, with_entry(x.shape(), x.rank() - 1, k)}}, rank_rows)[0];
  return {move_axis(take_along(x, positions, x.rank() - 1), -1, axis), move_axis(positions, -1, axis)};
}

Integers nonzero_positions(const Rule& r, Value x) {
  const Tensor flags = r.builder().evaluate(x).cast(DType::Bool);
  Integers positions;
  for (int64_t k = 0; k < flags.size(); ++k) {
    if (flags.data()[k] != std::byte{0}) positions.push_back(k);
  }
  return positions;
}

Outputs non_zero_rule(Rule& r) {
  const Shape shape = r.input(0).shape();
  const Integers positions = nonzero_positions(r, r.input(0));
  Integers coordinates;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const int64_t step = element_count(part(shape, axis + 1, std::ssize(shape)));
    for (const int64_t position : positions) coordinates.push_back(position / step % shape[axis]);
  }
  return r.builder().constant(Tensor::of({std::ssize(shape), std::ssize(positions)}, coordinates));
}

/// The first input and the node's axis; without an axis, the input flattened.
std::pair<Value, int64_t> input_and_axis(const Rule& r) {
  const Value x = r.input(0);
  if (!r.has_attr("axis")) return {reshape(x, {x.size()}), 0};
  return {x, normalized_axis(r.int_attr("axis"), x.rank())};
}

Outputs compress_rule(Rule& r) {
  const auto [x, axis] = input_and_axis(r);
  const Integers positions = nonzero_positions(r, r.input(1, 1, 1));
  if (!positions.empty() && positions.back() >= x.extent(axis)) {
    fail("the condition selects entry {} of only {}", positions.back(), x.extent(axis));
  }
  return take(x, axis, positions);
}

Outputs unique_rule(Rule& r) {
  const auto [x, axis] = input_and_axis(r);
  const int64_t count = x.extent(axis);
  const int64_t width = count == 0 ? 0 : x.size() / count;
  const Integers keys = sort_keys(r.builder().evaluate(move_axis(x, axis, 0)));
  const auto before = [&](int64_t a, int64_t b) {
    const auto row = [&](int64_t number) { return keys.begin() + number * width; };
    return std::lexicographical_compare(row(a), row(a + 1), row(b), row(b + 1));
  };
  Integers firsts;
  Integers first_equal(count);
  for (const int64_t entry : first_in_order(count, count, before)) {
    if (firsts.empty() || before(firsts.back(), entry)) firsts.push_back(entry);
    first_equal[entry] = firsts.back();
  }
  if (!r.bool_attr("sorted", true)) std::sort(firsts.begin(), firsts.end());
  Integers place(count);
  for (int64_t k = 0; k < std::ssize(firsts); ++k) place[firsts[k]] = k;
  Integers inverse;
  Integers counts(firsts.size());
  for (const int64_t first : first_equal) ++counts[inverse.emplace_back(place[first])];
  Builder& builder = r.builder();
  return {take(x, axis, firsts), integer_list(builder, firsts), integer_list(builder, inverse),
          integer_list(builder, counts)};
}

/// Intersection over union, of two boxes given by opposite corners, or by centre and size.
float box_overlap(const float* a, const float* b, bool centred) {
  float shared = 1;
  float area_a = 1;
  float area_b = 1;
  for (int k = 0; k < 2; ++k) {
    const auto ends = [&](const float* box) -> std::pair<float, float> {
      if (centred) return {box[k] - box[k + 2] / 2, box[k] + box[k + 2] / 2};
      return std::minmax(box[k], box[k + 2]);
    };
    const auto [low_a, high_a] = ends(a);
    const auto [low_b, high_b] = ends(b);
    shared *= std::max(std::min(high_a, high_b) - std::max(low_a, low_b), 0.0F);
    area_a *= high_a - low_a;
    area_b *= high_b - low_b;
  }
  return shared > 0 ? shared / (area_a + area_b - shared) : 0;
}

Outputs non_max_suppression_rule(Rule& r) {
  const Shape shape = r.float_input(1, 3, 3).shape();
  const int64_t count = shape[2];
  const std::vector<Tensor> contents =
      r.builder().evaluate(Values{r.shaped_input(0, {shape[0], count, 4}), r.input(1)});
  const std::vector<float> boxes = contents[0].to_vector<float>();
  const std::vector<float> scores = contents[1].to_vector<float>();
  const Integers keys = sort_keys(contents[1]);
  const int64_t most = r.has_input(2) ? r.integer(2) : 0;
  const double overlap_bound = r.has_input(3) ? r.number(3) : 0;
  const double score_bound = r.has_input(4) ? r.number(4) : -kInfinity;
  const bool centred = r.bool_attr("center_point_box");

  Integers triples;
  for (int64_t row = 0; row * count < std::ssize(scores); ++row) {
    const int64_t image = row / shape[1];
    const auto box = [&](int64_t number) { return &boxes[(image * count + number) * 4]; };
    const auto is_better = [&](int64_t a, int64_t b) { return keys[row * count + a] > keys[row * count + b]; };
    Integers kept;
    for (const int64_t candidate : first_in_order(count, count, is_better)) {
      if (std::ssize(kept) >= most) break;
      const auto suppresses = [&](int64_t other) {
        return box_overlap(box(other), box(candidate), centred) > overlap_bound;
      };
      if (!(scores[row * count + candidate] > score_bound) || std::any_of(kept.begin(), kept.end(), suppresses))
        continue;
      kept.push_back(candidate);
      triples.insert(triples.end(), {image, row % shape[1], candidate});
    }
  }
  return r.builder().constant(Tensor::of({std::ssize(triples) / 3, 3}, triples));
}

}  // namespace

RuleRows selection_rules() {
  using enum Gradient;
  static constexpr RuleInfo kRows[] = {
      {"Compress", 9, 2, Copy, compress_rule, "axis", "The shape depends on data."},
      {"NonMaxSuppression", 10, "!!!!!", Discrete, non_max_suppression_rule, "center_point_box",
       "Host step. The shape depends on data."},
      {"NonZero", 9, 1, Discrete, non_zero_rule, "", "Host step. The shape depends on data."},
      {"TopK", 1, 2, Copy, top_k_rule, "axis k<10 largest sorted", "Host step. Always sorted."},
      {"Unique", 11, 1, Yes, unique_rule, "axis sorted",
       "Host step. The shape depends on data. The first of equals takes the gradient."},
  };
  return built_rows<kRows>();
}

}  // namespace regio::rules
