// The derivative of every elementwise function, written with the primitives.
#pragma once

#include "geometry/builder/value.hpp"

namespace regio {

/// Whether the derivative is zero wherever it exists, as for rounding and comparisons.
bool is_flat(Op op);

/// `dy` times the derivative of y = op(x...) by x[operand], in the shape of y; no value where that is zero.
Value derivative(Op op, size_t operand, Value dy, const Values& x, Value y);

}  // namespace regio
