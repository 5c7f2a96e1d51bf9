// Many queries are cut into blocks, each with only the keys that a causal mask and its window leave it; the gradients
// follow from those commands. A few queries on a long cache get a live range instead, so one plan serves every
// position.
#include "geometry/rules/visible_keys.hpp"

#include <cmath>

#include "geometry/rules/common.hpp"
#include "geometry/rules/masked_softmax.hpp"

namespace regio::rules {
namespace {

constexpr int64_t kFewestKeys = 128;
constexpr int64_t kMostKeys = 1 << 24;  // their numbers are floats
constexpr int64_t kMostBlocks = 8;
/// A live range moves in such steps, so that its runners last for many tokens and have whole vectors.
constexpr int64_t kRangeStep = 32;

/// The first and the last key that each query sees. One that sees none gets what its softmax makes of all.
struct Reach {
  Value first;
  Value last;
};

Reach reach_of(Value visible) {
  const auto keys = static_cast<double>(visible.extent(-1));
  const Value key = iota(visible.builder(), visible.extent(-1), DType::Float32);
  const Value first = reduce(Combine::Min, select(visible, key, keys), {-1}, false);
  const Value last = reduce(Combine::Max, select(visible, key, -1), {-1}, false);
  const Value sees_none = less(last, 0);
  return {select(sees_none, 0, first), select(sees_none, keys - 1, last)};
}

Value extreme_of_all(Combine combine, Value x) { return reduce(combine, reshape(x, {x.size()}), {0}, true); }

Value steps_in(Value count, int64_t step, Op rounding) { return apply(rounding, {count / static_cast<double>(step)}); }

/// The keys that any query sees.
LiveRange live_keys(Value visible) {
  const Reach reach = reach_of(visible);
  const Value begin = steps_in(extreme_of_all(Combine::Min, reach.first), kRangeStep, Op::Floor) * kRangeStep;
  const Value end = steps_in(extreme_of_all(Combine::Max, reach.last) + 1, kRangeStep, Op::Ceil) * kRangeStep;
  const int64_t keys = visible.extent(-1);
  return {cast(concat({begin, minimum(end, static_cast<double>(keys))}, 0), DType::Int64).id(), keys};
}

/// How far any query looks back from its own key, in whole `step`s; negative if one looks ahead. The queries' own keys
/// are the last. The plan holds for all masks that give the same, however they pad.
int64_t causal_window(Value visible, int64_t step) {
  const Reach reach = reach_of(visible);
  const int64_t queries = visible.extent(-2);
  const Value own =
      iota(visible.builder(), queries, DType::Float32) + static_cast<double>(visible.extent(-1) - queries);
  const Value is_causal = less_equal(extreme_of_all(Combine::Max, reach.last - own), 0);
  const Value back = steps_in(extreme_of_all(Combine::Max, own - reach.first), step, Op::Ceil);
  return visible.builder().evaluate(select(is_causal, back, -1)).to_vector<int64_t>()[0] * step;
}

/// Each further block saves less, and adds as much to the plan: 128 queries get 2 of them, and 2,048 get 8. A budget
/// must not change them: where activations are rounded to bytes, another order of sums moves the loss by half a
/// percent.
int64_t block_length(int64_t queries) {
  const auto balanced = static_cast<int64_t>(std::sqrt(32.0 * static_cast<double>(queries)));
  return round_up(std::max(balanced, ceil_div(queries, kMostBlocks)), kRangeStep);
}

/// No value unless the mask is causal.
Value in_causal_blocks(MaskedSoftmax& softmax, Value values) {
  const int64_t queries = softmax.visible().extent(-2);
  const int64_t past = softmax.visible().extent(-1) - queries;
  const int64_t length = block_length(queries);
  const int64_t window = causal_window(softmax.visible(), length);
  if (window < 0) return {};
  Values blocks;
  for (int64_t first = 0; first < queries; first += length) {
    const int64_t end = std::min(first + length, queries);
    const int64_t first_key = std::max<int64_t>(first + past - window, 0);
    const Value weights = softmax.part({{first, first_key}, {end, end + past}}, {});
    blocks.push_back(matmul(weights, slice(values, -2, first_key, weights.extent(-1))));
  }
  return concat(blocks, -2);
}

/// No value unless the weights are a softmax of enough masked scores.
Value over_visible_keys(Value weights, Value values) {
  if (weights.rank() < 2 || values.rank() < 2 || weights.dtype() != DType::Float32) return {};
  const int64_t queries = weights.extent(-2);
  const int64_t keys = weights.extent(-1);
  if (keys < std::max(kFewestKeys, queries) || keys > kMostKeys || keys != values.extent(-2)) return {};
  if (weights.size() == 0 || values.size() == 0 || values.builder().is_constant(values)) return {};
  MaskedSoftmax softmax(weights);
  const Value visible = softmax.visible();
  if (!visible || visible.rank() < 2 || visible.extent(-1) != keys) return {};
  if (keys < 2 * queries) return visible.extent(-2) == queries ? in_causal_blocks(softmax, values) : Value();
  const LiveRange live = live_keys(visible);
  return with_live_range(matmul(softmax.part({{0, 0}, {queries, keys}}, live), values), live);
}

}  // namespace

Value matmul_over_visible_keys(const Rule& r, Value weights, Value values) {
  const bool skips = kBuildsAttention && r.context().skips_hidden_keys;
  const Value less_work = skips ? over_visible_keys(weights, values) : Value();
  return less_work ? less_work : matmul(weights, values);
}

}  // namespace regio::rules
