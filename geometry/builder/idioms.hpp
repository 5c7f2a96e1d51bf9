// Cheaper forms of what exporters spell out.
#pragma once

#include "geometry/builder/value.hpp"

namespace regio {

/// A cheaper form of op(a, b), or no value.
Value shortcut(Op op, Value a, Value b);
/// x * (1 + tanh(a * x + b * x^3)) / 2, with a gradient that needs nothing but x.
Value gelu_by_tanh(Value x, double a, double b);
/// The value that `y` is a reshape of, or no value.
Value reshaped_source(Value y);

}  // namespace regio
