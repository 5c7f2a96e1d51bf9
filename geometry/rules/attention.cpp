// Scaled dot-product attention and rotary position embeddings.
#include "geometry/rules/attention.hpp"

#include <cmath>

namespace regio::rules {
namespace {

/// An input as [batch, head, position, feature].
Value heads_input(const Rule& r, size_t number, const char* count_name) {
  const Value x = r.float_input(number, 3, 4);
  return x.rank() == 4 ? x : split_heads(x, r.int_attr(count_name));
}

/// Undoes heads_input for the node's first input.
Value heads_output(const Rule& r, Value y) { return r.input(0).rank() == 4 ? y : join_heads(y); }

/// What a node's masks say about each score. Either may be empty.
struct AttentionMask {
  Value allowed;
  Value bias;

  void restrict_to(Value more) { allowed = allowed ? logical_and(allowed, more) : more; }
  Value hide(Value scores) const { return allowed ? select(allowed, scores, -kInfinity) : scores; }
};

AttentionMask attention_mask(const Rule& r, Value scores, int64_t past) {
  const Shape shape = scores.shape();
  const Value key = coordinate(r.builder(), shape, 3);
  AttentionMask mask;
  if (r.has_input(3)) {
    Value given = r.input(3, 1, 4);
    if (given.dtype() != DType::Bool) given = cast(given, scores.dtype());
    const int64_t length = given.extent(-1);
    if (length < shape[3]) {  // the keys beyond a short mask are hidden
      const Integers none(given.rank());
      given = pad_with_zeros(given, none, with_entry(none, given.rank() - 1, shape[3] - length));
      mask.restrict_to(less(key, static_cast<double>(length)));
    }
    fitted(given, shape, "attn_mask");
    if (given.dtype() == DType::Bool) {
      mask.restrict_to(given);
    } else {
      const Value hidden = equal(given, -kInfinity);
      mask.restrict_to(logical_not(hidden));
      mask.bias = select(hidden, 0, given);
    }
  }
  if (r.bool_attr("is_causal")) {
    mask.restrict_to(less_equal(key, coordinate(r.builder(), shape, 2) + static_cast<double>(past)));
  }
  if (r.has_input(6)) mask.restrict_to(less(key, along(r.shaped_input(6, {shape[0]}), 0, 4)));
  return mask;
}

/// A query that may see no key gets weights of 0, as in PyTorch.
Value attention_weights(const Rule& r, const AttentionMask& mask, Value scores) {
  if (!r.has_input(3) && !r.has_input(6)) return softmax(mask.hide(scores), 3);
  const Value blind = equal(reduce(Combine::Max, cast(mask.allowed, DType::UInt8), {-1}, true), 0);
  return select(blind, 0, softmax(select(logical_or(mask.allowed, blind), scores, -kInfinity), 3));
}

Outputs attention_rule(Rule& r) {
  const Value q = heads_input(r, 0, "q_num_heads");
  Value k = heads_input(r, 1, "kv_num_heads");
  Value v = heads_input(r, 2, "kv_num_heads");
  const bool has_past = r.has_input(4) || r.has_input(5);
  if (has_past) {
    k = concat({r.input(4, 4, 4), k}, 2);
    v = concat({r.input(5, 4, 4), v}, 2);
  }
  const Value scores = attention_scores(r, q, k);
  const AttentionMask mask = attention_mask(r, scores, has_past ? r.input(4).extent(2) : 0);
  const Value biased = mask.bias ? scores + mask.bias : scores;
  const Value capped = soft_capped(r, biased);
  const Value weights = attention_weights(r, mask, capped);
  const Value y = weighted_values(cast(weights, v.dtype()), v);

  const int64_t shown = r.int_attr("qk_matmul_output_mode", 0);
  if (shown < 0 || shown > 3) fail("qk_matmul_output_mode = {} must lie between 0 and 3", shown);
  return {cast(heads_output(r, y), q.dtype()), k, Slot(v, r.stated_type(2)),
          Values{scores, mask.hide(biased), mask.hide(capped), weights}[shown]};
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

Value weighted_values(Value weights, Value v) {
  if (weights.extent(3) != v.extent(2)) fail("there are {} keys, but {} values", weights.extent(3), v.extent(2));
  const Index n = index(v.extent(0));
  const Index head = index(weights.extent(1));
  const Index query = index(weights.extent(2));
  const Index key = index(v.extent(2));
  const Index e = index(v.extent(3));
  return contract({n, head, query, e}, {key}, weights({n, head, query, key}),
                  for_each_head(v, weights)({n, head, key, e}));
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
       "Hidden keys stay hidden under `softcap`. A query that sees no key gives zeros."},
      {"RotaryEmbedding", 23, ".!!!", Yes, rotary_embedding_rule},
  };
  return built_rows<kRows>();
}

}  // namespace regio::rules
