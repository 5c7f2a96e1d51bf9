// Scaled dot-product attention and rotary position embeddings.
#include "geometry/rules/attention.hpp"

#include <cmath>

#include "geometry/builder/softmax.hpp"
#include "geometry/rules/visible_keys.hpp"

namespace regio::rules {
namespace {

/// An input as [batch, head, position, feature].
Value heads_input(const Rule& r, size_t number, const char* count_name) {
  const Value x = r.float_input(number, 3, 4);
  return x.rank() == 4 ? x : split_heads(x, r.int_attr(count_name));
}

/// Undoes heads_input for the node's first input.
Value heads_output(const Rule& r, Value y) { return r.input(0).rank() == 4 ? y : join_heads(y); }

/// The scores with `attn_mask` applied. The keys beyond a short mask are hidden.
Value with_given_mask(const Rule& r, Value scores) {
  if (!r.has_input(3)) return scores;
  Value mask = r.input(3, 1, 4);
  const bool adds = mask.dtype() != DType::Bool;
  if (adds) mask = cast(mask, scores.dtype());
  if (const int64_t missing = scores.extent(3) - mask.extent(-1); missing > 0) {
    const Shape rest = with_entry(mask.shape(), mask.rank() - 1, missing);
    mask = concat({mask, full(r.builder(), rest, adds ? -kInfinity : 0, mask.dtype())}, mask.rank() - 1);
  }
  fitted(mask, scores.shape(), "attn_mask");
  return adds ? scores + mask : select(mask, scores, -kInfinity);
}

/// Hides the keys that are padding, or too far from their query. The queries follow the past, or else are the last of
/// the keys that are no padding.
Value within_reach(const Rule& r, Value scores) {
  const Shape shape = scores.shape();
  const Value key = coordinate(r.builder(), shape, 3);
  Value own = coordinate(r.builder(), shape, 2);
  Value seen;
  const auto restrict_to = [&](Value more) { seen = seen ? logical_and(seen, more) : more; };
  if (r.has_input(4)) own = own + static_cast<double>(r.input(4).extent(2));
  if (r.has_input(6)) {
    const Value lengths = along(r.shaped_input(6, {shape[0]}), 0, 4);
    restrict_to(less(key, lengths));
    if (!r.has_input(4)) own = own + (lengths - static_cast<double>(shape[2]));
  }
  const auto window = [&](const char* name) {
    const int64_t size = r.int_attr(name, -1);
    if (size < -1) fail("{} = {} must be -1, or not negative", name, size);
    return static_cast<double>(std::min(size, shape[2] + shape[3]));
  };
  const double left = window("left_window_size");
  const double right = r.bool_attr("is_causal") ? 0 : window("right_window_size");
  if (left >= 0) restrict_to(less_equal(own - left, key));
  if (right >= 0) restrict_to(less_equal(key, own + right));
  return seen ? select(seen, scores, -kInfinity) : scores;
}

Outputs attention_rule(Rule& r) {
  const Value q = heads_input(r, 0, "q_num_heads");
  Value k = heads_input(r, 1, "kv_num_heads");
  Value v = heads_input(r, 2, "kv_num_heads");
  if (r.has_input(4) || r.has_input(5)) {
    k = concat({r.input(4, 4, 4), k}, 2);
    v = concat({r.input(5, 4, 4), v}, 2);
  }
  const Value scores = attention_scores(r, q, k);
  const Value capped = soft_capped(r, scores);
  const Value masked = within_reach(r, with_given_mask(r, capped));
  const Value weights = safe_softmax(masked, 3);
  const Value y = weighted_values(r, cast(weights, v.dtype()), v);

  const int64_t shown = r.int_attr("qk_matmul_output_mode", 0);
  if (shown < 0 || shown > 3) fail("qk_matmul_output_mode = {} must lie between 0 and 3", shown);
  return {cast(heads_output(r, y), q.dtype()), k, Slot(v, r.stated_type(2)),
          Values{scores, capped, masked, weights}[shown]};
}

Outputs rotary_embedding_rule(Rule& r) {
  const Value x = heads_input(r, 0, "num_heads");
  const int64_t stated = r.int_attr("rotary_embedding_dim", 0);
  const int64_t turned = stated == 0 ? x.extent(3) : stated;
  if (turned < 0 || turned % 2 != 0) fail("cannot rotate {} of a head's {} features in pairs", turned, x.extent(3));
  const auto table = [&](size_t number) {
    const Value rows =
        r.has_input(3) ? gather(r.input(number, 2, 2), r.integer_input(3, 2, 2), 0) : r.input(number, 3, 3);
    return fitted(rows, {x.extent(0), x.extent(2), turned / 2}, "the cache");
  };
  return heads_output(r, rotated(x, table(1), table(2), r.bool_attr("interleaved")));
}

/// Keys or values, repeated for each head of queries that shares them. No copy is made. Their gradients are then taken
/// head by head and added up afterwards, so the scores of one head are all that is needed at a time.
Value for_each_head(Value shared, Value queries) {
  const Indices i = indices(shared.shape());
  const Index& group = i[1];
  if (queries.extent(0) != shared.extent(0) || group.extent() == 0 || queries.extent(1) % group.extent() != 0) {
    fail("{} examples of {} query heads do not fit keys or values of shape {}, as [batch, head, position, feature]",
         queries.extent(0), queries.extent(1), to_string(shared.shape()));
  }
  return raster(with_entry(i, 1, merge({group, index(queries.extent(1) / group.extent())})), shared(i));
}

}  // namespace

Value split_heads(Value x, int64_t heads) {
  if (heads < 1 || x.extent(2) % heads != 0) fail("{} features do not form {} equal heads", x.extent(2), heads);
  const Indices i = indices({x.extent(0), heads, x.extent(1), x.extent(2) / heads});
  return raster(i, x({i[0], i[2], merge({i[1], i[3]})}));
}

Value join_heads(Value x) {
  const Indices i = indices(x.shape());
  return raster({i[0], i[2], merge({i[1], i[3]})}, x(i));
}

Value attention_scores(const Rule& r, Value q, Value k) {
  if (q.extent(3) != k.extent(3)) fail("a query has {} features, but a key {}", q.extent(3), k.extent(3));
  const Index n = index(q.extent(0));
  const Index head = index(q.extent(1));
  const Index query = index(q.extent(2));
  const Index key = index(k.extent(2));
  const Index d = index(q.extent(3));
  const double stated = r.float_attr("scale", 0);
  const Value scaled = q * (stated != 0 ? stated : 1 / std::sqrt(static_cast<double>(q.extent(3))));
  return contract({n, head, query, key}, {d}, scaled({n, head, query, d}), for_each_head(k, q)({n, head, key, d}));
}

Value weighted_values(const Rule& r, Value weights, Value v) {
  if (weights.extent(3) != v.extent(2)) fail("there are {} keys, but {} values", weights.extent(3), v.extent(2));
  return matmul_over_visible_keys(r, weights, for_each_head(v, weights));
}

Value soft_capped(const Rule& r, Value scores) {
  const double cap = r.float_attr("softcap", 0);
  return cap > 0 ? cap * tanh(scores / cap) : scores;
}

Value rotated(Value x, Value cos, Value sin, bool interleaved) {
  const int64_t half = cos.extent(2);
  const int64_t turned = 2 * half;
  if (turned > x.extent(3)) fail("cannot rotate {} of a head's {} features in pairs", turned, x.extent(3));
  const Shape angles{x.extent(0), x.extent(2), half};
  cos = unsqueeze(fitted(cos, angles, "the cosines"), 1);
  sin = unsqueeze(fitted(sin, angles, "the sines"), 1);
  const Value real = slice(x, 3, 0, half, interleaved ? 2 : 1);
  const Value imaginary = interleaved ? slice(x, 3, 1, half, 2) : slice(x, 3, half, half);
  const Value pairs = stack({cos * real - sin * imaginary, sin * real + cos * imaginary}, interleaved ? 4 : 3);
  const Value y = reshape(pairs, with_entry(x.shape(), 3, turned));
  return turned == x.extent(3) ? y : concat({y, slice(x, 3, turned, x.extent(3) - turned)}, 3);
}

RuleRows attention_rules() {
  using enum Gradient;
  static constexpr RuleInfo kRows[] = {
      {"Attention", 23, "ggg!...", Yes, attention_rule,
       "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size scale softcap "
       "softmax_precision",
       "A query that sees no key gives zeros."},
      {"RotaryEmbedding", 23, ".!!!", Yes, rotary_embedding_rule, "interleaved num_heads rotary_embedding_dim"},
  };
  return built_rows<kRows>();
}

}  // namespace regio::rules
