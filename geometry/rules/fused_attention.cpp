// ONNX Runtime's attention operators and its rotary embedding.
#include <algorithm>

#include "geometry/rules/activation.hpp"
#include "geometry/rules/attention.hpp"

namespace regio::rules {
namespace {

/// Rotates by the rows at `positions`, [batch or 1, position], of the tables that inputs `cosines` and the next hold.
Value rotated_at(const Rule& r, Value x, Value positions, size_t cosines, const char* interleaved) {
  const Value cos = gather(r.float_input(cosines, 2, 2), positions, 0);
  const Value sin = gather(r.float_input(cosines + 1, 2, 2), positions, 0);
  return rotated(x, cos, sin, r.bool_attr(interleaved));
}

/// `count` consecutive positions from each of `starts`, as [start, position].
Value positions_from(Value starts, int64_t count) {
  return reshape(cast(starts, DType::Int64), {starts.size(), 1}) + iota(starts.builder(), count);
}

Outputs fused_rotary_embedding_rule(Rule& r) {
  if (r.float_attr("scale", 1) != 1) fail(ErrorKind::Unsupported, "a scale other than 1 is not supported");
  const Value given = r.float_input(0, 3, 4);
  const int64_t turned = 2 * r.float_input(2, 2, 2).extent(1);
  const int64_t stated = r.int_attr("rotary_embedding_dim", 0);
  if (turned == 0 || (stated != 0 && stated != turned)) {
    fail("tables of shape {} do not fit rotary_embedding_dim = {}", to_string(r.input(2).shape()), stated);
  }
  const int64_t stated_heads = r.int_attr("num_heads", 0);
  const int64_t heads = stated_heads != 0 ? stated_heads : given.extent(2) / turned;
  const Value x = given.rank() == 4 ? given : split_heads(given, heads);
  const Value ids = r.integer_input(1, 0, 2);
  const Value positions = ids.rank() == 2 ? ids : positions_from(r.scalar_input(1), x.extent(2));
  const Value y = rotated_at(r, x, positions, 2, "interleaved");
  return given.rank() == 4 ? y : join_heads(y);
}

/// Queries, keys and values, each as [batch, head, position, feature].
struct Projections {
  Value q;
  Value k;
  Value v;
};

/// Integers as floats from axis `axis` of the scores on. Comparisons of floats fuse with the softmax.
Value beside_scores(Value integers, int64_t axis) { return along(cast(integers, DType::Float32), axis, 4); }

Value key_numbers(Value scores) { return coordinate(scores.builder(), scores.shape(), 3, DType::Float32); }

// GroupQueryAttention's inputs after the query, key and value.
constexpr size_t kPastKey = 3;
constexpr size_t kPastValue = 4;
constexpr size_t kLastPositions = 5;
constexpr size_t kTotalLength = 6;
constexpr size_t kCosines = 7;
constexpr size_t kPositionIds = 9;
constexpr size_t kScoreBias = 10;
constexpr size_t kHeadSink = 11;

Projections grouped_projections(const Rule& r) {
  const int64_t heads = r.int_attr("num_heads");
  const int64_t groups = r.int_attr("kv_num_heads");
  const Value query = r.float_input(0, 3, 3);
  if (r.has_input(1)) {
    return {split_heads(query, heads), split_heads(r.float_input(1, 3, 3), groups),
            split_heads(r.float_input(2, 3, 3), groups)};
  }
  const Value packed = split_heads(query, checked_add(heads, checked_mul(2, groups)));
  const Values parts = split(packed, 1, {heads, groups, groups});
  return {parts[0], parts[1], parts[2]};
}

/// The cache's capacity. A past that is long enough keeps its shape, whatever part of it is in use.
int64_t cache_length(const Rule& r, int64_t tokens) {
  const int64_t past = r.has_input(kPastKey) ? r.input(kPastKey, 4, 4).extent(2) : 0;
  r.integer_input(kTotalLength);
  const Value capacity = maximum(r.scalar_input(kTotalLength), static_cast<double>(past));
  const int64_t length = r.builder().evaluate(capacity).to_vector<int64_t>()[0];
  if (length < tokens) fail("total_sequence_length = {} is less than the {} new tokens", length, tokens);
  return length;
}

/// The cache slot of each new token, as [batch or 1, token]. It is data, so a new length needs no new plan.
Value cache_slots(const Rule& r, int64_t batch, int64_t tokens, int64_t length) {
  const Value last = cast(r.integer_input(kLastPositions), DType::Int64);
  require_count("seqlens_k", last.size(), batch);
  if (length == tokens) return unsqueeze(iota(r.builder(), tokens), 0);
  // A first prompt starts at 0, however much of it is padding.
  return positions_from(maximum(last + static_cast<double>(1 - tokens), 0), tokens);
}

/// The cache of an input, grown to `length`, with `rows` written at their slots.
Value written_cache(const Rule& r, size_t past_number, Value rows, Value slots, int64_t length) {
  // A copy: for the sake of a view, the backward pass would keep all of a packed projection.
  if (length == rows.extent(2)) return apply(Op::Cast, {rows});
  std::vector<Piece> pieces;
  if (r.has_input(past_number) && r.input(past_number).size() != 0) {
    const int64_t past = r.input(past_number, 4, 4).extent(2);
    pieces.push_back(whole(r.shaped_input(past_number, with_entry(rows.shape(), 2, past))));
  }
  const Indices i = indices(rows.shape());
  pieces.push_back(Piece{rows(i), i}.indexed(2, slots({i[0], i[2]})));
  return assemble(with_entry(rows.shape(), 2, length), pieces);
}

/// Whether the cache is a sliding one that the text has outgrown. Until then it is a buffer like any other.
bool cache_slides(const Rule& r) {
  if (!r.bool_attr("sliding_window_cache") || !r.has_input(kPastKey) || r.input(kPastKey).size() == 0) return false;
  const int64_t capacity = r.input(kPastKey, 4, 4).extent(2);
  const Value is_outgrown = less(static_cast<double>(capacity), r.scalar_input(kTotalLength));
  if (r.builder().evaluate(is_outgrown).to_vector<int64_t>()[0] == 0) return false;
  const int64_t window = r.int_attr("local_window_size", -1);
  if (window < 1 || window > capacity) {
    fail("a sliding_window_cache of {} tokens cannot hold local_window_size = {}", capacity, window);
  }
  if (r.has_input(kScoreBias)) fail(ErrorKind::Unsupported, "sliding_window_cache takes no attention_bias");
  return true;
}

/// How many of `lengths` tokens a sliding cache has dropped. Whenever it is full, it drops all that no query will see.
Value dropped_tokens(const Rule& r, Value lengths) {
  const auto window = static_cast<double>(r.int_attr("local_window_size"));
  const double stride = static_cast<double>(r.input(kPastKey).extent(2)) - window + 1;
  return maximum(lengths - window, 0) / stride * stride;
}

/// Whether each query sees each slot of the cache.
Value visible_slots(const Rule& r, Value scores, Value slots) {
  const Value key = key_numbers(scores);
  const Value own = beside_scores(unsqueeze(slots, 1), 0);
  const int64_t window = r.int_attr("local_window_size", -1);
  if (!r.bool_attr("causal", true)) {
    if (window > 0) fail("local_window_size = {} needs causal = 1", window);
    return less_equal(key, beside_scores(reshape(r.input(kLastPositions), {scores.extent(0)}), 0));
  }
  const Value is_past = less_equal(key, own);
  return window > 0 ? logical_and(is_past, less(own - static_cast<double>(window), key)) : is_past;
}

/// A softmax over the keys. A sink is one more logit, which takes its share and gives nothing.
Value softmax_with_sink(const Rule& r, Value scores) {
  if (!r.has_input(kHeadSink) && r.int_attr("smooth_softmax", 0) != 1) return softmax_in_mode(r, scores, 3);
  const Value sink = r.has_input(kHeadSink) ? along(r.shaped_input(kHeadSink, {scores.extent(1)}), 1, 4)
                                            : r.builder().scalar(0, scores.dtype());
  const Value extended = concat({scores, expand(sink, with_entry(scores.shape(), 3, 1))}, 3);
  return slice(softmax(extended, 3), 3, 0, scores.extent(3));
}

Outputs group_query_attention_rule(Rule& r) {
  for (const char* quantisation : {"k_quant_type", "v_quant_type"}) r.choice_attr(quantisation, {"NONE"});
  Projections heads = grouped_projections(r);
  const int64_t tokens = heads.q.extent(2);
  const Shape new_rows = with_entry(heads.q.shape(), 1, heads.k.extent(1));
  if (heads.k.shape() != new_rows || heads.v.shape() != new_rows) {
    fail("keys {} and values {} must both be {}, as [batch, head, position, feature]", to_string(heads.k.shape()),
         to_string(heads.v.shape()), to_string(new_rows));
  }
  const bool slides = cache_slides(r);
  const int64_t length = slides ? r.input(kPastKey).extent(2) + tokens : cache_length(r, tokens);
  Value slots = cache_slots(r, heads.q.extent(0), tokens, length);
  if (r.bool_attr("do_rotary")) {
    const Value positions = r.has_input(kPositionIds) ? r.integer_input(kPositionIds, 2, 2) : slots;
    heads.q = rotated_at(r, heads.q, positions, kCosines, "rotary_interleaved");
    heads.k = rotated_at(r, heads.k, positions, kCosines, "rotary_interleaved");
  }
  const Value dropped = slides ? dropped_tokens(r, slice(slots, 1, 0, 1)) : Value();
  if (slides) slots = slots - dropped;
  const Value keys = written_cache(r, kPastKey, heads.k, slots, length);
  const Value values = written_cache(r, kPastValue, heads.v, slots, length);

  Value scores = soft_capped(r, attention_scores(r, heads.q, keys));
  if (r.has_input(kScoreBias)) {
    const Value bias = r.float_input(kScoreBias, 4, 4);
    const Value over_cache = pad_with_zeros(bias, {0, 0, 0, 0}, {0, 0, 0, length - bias.extent(3)});
    scores = scores + fitted(over_cache, scores.shape(), "attention_bias");
  }
  const Value weights = softmax_with_sink(r, select(visible_slots(r, scores, slots), scores, -kInfinity));
  const Value y = join_heads(weighted_values(r, weights, values));
  if (!slides) return {y, keys, values};

  const Value lengths = reshape(cast(r.input(kLastPositions), DType::Int64), dropped.shape()) + 1;
  const Value kept =
      minimum(positions_from(dropped_tokens(r, lengths) - dropped, length - tokens), static_cast<double>(length - 1));
  const Indices i = indices(r.input(kPastKey).shape());
  const auto slid = [&](Value cache) { return raster(i, cache(with_entry(i, 2, 0)).indexed(2, kept({i[0], i[2]}))); };
  return {y, slid(keys), slid(values)};
}

/// Whether each key is no padding, from lengths, from ends and then starts, or from flags for each key or score.
Value unpadded_keys(Value mask, Value scores) {
  const int64_t batch = scores.extent(0);
  if (mask.rank() > 1) {
    const Value by_query = mask.rank() == 2 ? unsqueeze(mask, 1) : mask;
    return less(0, fitted(beside_scores(unsqueeze(by_query, 1), 0), scores.shape(), "the mask"));
  }
  if (mask.size() != batch && mask.size() != 2 * batch) {
    fail("a mask of {} entries holds neither the lengths of {} examples, nor their ends and starts", mask.size(),
         batch);
  }
  const Value key = key_numbers(scores);
  const Value before_end = less(key, beside_scores(slice(mask, 0, 0, batch), 0));
  if (mask.size() == batch) return before_end;
  return logical_and(before_end, less_equal(beside_scores(slice(mask, 0, batch, batch), 0), key));
}

/// What Attention and MultiHeadAttention share. Their keys and values include the past, and both have their
/// attention_bias at input 5. Gives the result and the scores.
Values padded_attention(const Rule& r, const Projections& heads, size_t mask_number, int64_t past) {
  Value scores = attention_scores(r, heads.q, heads.k);
  if (r.has_input(5)) scores = scores + fitted(r.float_input(5), scores.shape(), "attention_bias");
  if (r.has_input(mask_number)) {
    const Value kept = unpadded_keys(r.integer_input(mask_number, 1, 3), scores);
    scores = select(kept, scores, scores + r.float_attr("mask_filter_value", -10000));
  }
  if (r.bool_attr("unidirectional") && scores.extent(2) > 1) {
    const Value own = coordinate(r.builder(), scores.shape(), 2, DType::Float32) + static_cast<double>(past);
    scores = select(less_equal(key_numbers(scores), own), scores, -kInfinity);
  }
  return {join_heads(weighted_values(r, softmax_in_mode(r, scores, 3), heads.v)), scores};
}

Projections multi_head_projections(const Rule& r) {
  const int64_t count = r.int_attr("num_heads");
  const Value query = r.float_input(0, 3, 3);
  const Value key = r.float_input(1, 3, 4);
  const Value value = r.float_input(2, key.rank(), key.rank());
  Values inputs{query, key, value};
  const bool is_cached = key.rank() == 4;  // such keys and values have their heads and their bias already
  if (r.has_input(3)) {
    const int64_t width = query.extent(2);
    const Value bias = r.float_input(3, 1, 1);
    const Values biases = split(bias, 0, {width, width, bias.size() - 2 * width});
    for (size_t k = 0; k < (is_cached ? 1 : 3); ++k) {
      inputs[k] = inputs[k] + fitted(biases[k], inputs[k].shape(), "bias");
    }
  }
  if (is_cached) return {split_heads(inputs[0], count), key, value};
  return {split_heads(inputs[0], count), split_heads(inputs[1], count), split_heads(inputs[2], count)};
}

Outputs multi_head_attention_rule(Rule& r) {
  Projections heads = multi_head_projections(r);
  if (r.has_input(6)) {
    heads.k = concat({r.input(6), heads.k}, 2);
    heads.v = concat({r.input(7), heads.v}, 2);
  }
  const Values attended = padded_attention(r, heads, 4, r.has_input(6) ? r.input(6).extent(2) : 0);
  return {attended[0], heads.k, heads.v, attended[1]};
}

Outputs projected_attention_rule(Rule& r) {
  const Value x = r.float_input(0, 3, 3);
  Value projected = matmul(x, r.input(1, 2, 2));
  if (r.has_input(2)) projected = projected + r.shaped_input(2, {projected.extent(2)});
  const Integers widths = r.ints_attr("qkv_hidden_sizes", Integers(3, projected.extent(2) / 3));
  require_count("qkv_hidden_sizes", widths.size(), 3);
  const Values parts = split(projected, 2, widths);
  const int64_t count = r.int_attr("num_heads");
  Projections heads{split_heads(parts[0], count), split_heads(parts[1], count), split_heads(parts[2], count)};
  if (r.has_input(4)) {
    require_count("the first axis of past", r.input(4, 5, 5).extent(0), 2);
    heads.k = concat({pick(r.input(4), 0, 0), heads.k}, 2);
    heads.v = concat({pick(r.input(4), 0, 1), heads.v}, 2);
  }
  const Value y = padded_attention(r, heads, 3, r.has_input(4) ? r.input(4).extent(3) : 0)[0];
  if (!r.has_output(1)) return y;
  return {y, stack({heads.k, heads.v}, 0)};
}

}  // namespace

RuleRows fused_attention_rules() {
  using enum Gradient;
  static constexpr RuleInfo kRows[] = {
      {"com.microsoft.Attention", 1, "xwb!.!!", Yes, projected_attention_rule,
       "do_rotary=0 mask_filter_value num_heads past_present_share_buffer=0 qkv_hidden_sizes rotary_embedding_dim "
       "scale unidirectional",
       "No `do_rotary` or `past_present_share_buffer`."},
      {"com.microsoft.GroupQueryAttention", 1, "ggg..!!!!!!b", Yes, group_query_attention_rule,
       "causal do_rotary k_norm_epsilon k_quant_type kv_cache_bit_width kv_num_heads local_window_size num_heads "
       "q_norm_epsilon qk_norm_epsilon qk_output=0 rotary_interleaved scale sliding_window_cache smooth_softmax "
       "softcap v_quant_type",
       "A past of `total_sequence_length` or more is a buffer: `seqlens_k` may change without a new plan, and unused "
       "slots keep their contents. No `qk_output`, quantised cache or inputs after "
       "`head_sink`."},
      {"com.microsoft.MultiHeadAttention", 1, "gggb!!..", Yes, multi_head_attention_rule,
       "mask_filter_value num_heads scale unidirectional", "No packed inputs, shared buffer or `cache_indirection`."},
      {"com.microsoft.RotaryEmbedding", 1, ".!!!", Yes, fused_rotary_embedding_rule,
       "interleaved is_packed_batching=0 num_heads rotary_embedding_dim scale", "No `is_packed_batching`."},
  };
  return built_rows<kRows>();
}

}  // namespace regio::rules
