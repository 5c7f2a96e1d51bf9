#pragma once

#include "geometry/builder/value.hpp"

namespace regio {

/// -log softmax(scores) at each position's label: a log-sum-exp minus a gather. The integer `labels`, and the result,
/// have the shape of `scores` with an extent of 1 on `axis`.
Value cross_entropy(Value scores, Value labels, int64_t axis);

}  // namespace regio
