// Softmaxes for rows that a mask may hide entirely. The plain ones of ops.hpp make NaN of a row of -infinity.
#pragma once

#include "geometry/builder/value.hpp"

namespace regio {

/// A row of -infinity gives zeros, and passes no gradient. Other rows have the bits of `softmax`.
Value safe_softmax(Value x, int64_t axis);
/// A row of -infinity stays so.
Value safe_log_softmax(Value x, int64_t axis);

}  // namespace regio
