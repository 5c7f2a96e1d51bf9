// The steps that ONNX's attention and ONNX Runtime's fused ones share. Tensors are [batch, head, position, feature].
#pragma once

#include "geometry/rules/common.hpp"

namespace regio::rules {

/// From [batch, position, head * feature].
Value split_heads(Value x, int64_t heads);
Value join_heads(Value x);

/// Each query times each key, as [batch, head, query, key]. Consecutive query heads may share a head of keys. The
/// attribute `scale`, where it is absent or 0, is one over the root of a head's features.
Value attention_scores(const Rule& r, Value q, Value k);
/// Each query's sum of the values, by weights in the shape of the scores.
Value weighted_values(const Rule& r, Value weights, Value v);
/// The scores, kept within the attribute `softcap` if there is one.
Value soft_capped(const Rule& r, Value scores);

/// Rotates pairs of each head's first features by angles of shape [batch, position, pair].
Value rotated(Value x, Value cos, Value sin, bool interleaved);

}  // namespace regio::rules
