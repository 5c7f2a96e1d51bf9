// Steps that the quantised operators share.
//
// They are stated in floats: bytes are cast, centred on their zero point and scaled. The gradient is derived from that
// form, and passes straight through each rounding by way of Slot::real. Only afterwards does a pass find the products
// that can run on the bytes themselves.
#pragma once

#include "geometry/rules/common.hpp"

namespace regio::rules {

/// Rounds, adds the zero point if there is one, and saturates. The gradient passes where nothing saturates.
Slot quantize(Value scaled, Value zero_point, DType type);

/// Integers as numbers of `type`, less the zero point and times the scale. Both broadcast, and either may be missing.
Value dequantize(const Slot& integers, Value zero_point, Value scale, DType type);

/// A scale or zero point for the whole tensor, or for each entry of `axis`, ready to broadcast.
Value per_axis(Value parameter, const Shape& shape, int64_t axis);

/// An integer input less its zero point, which may differ along `axis`.
Value centred_input(const Rule& r, size_t number, size_t zero_number, int64_t axis, DType type = DType::Float32);

/// A scale among the inputs as float32, ready to broadcast against `scaled`.
Value scale_input(const Rule& r, size_t number, Value scaled, int64_t axis);

/// The bytes, scale and zero point that cover the range of `x`.
Slots quantize_dynamically(Value x);

Outputs quantize_linear_rule(Rule& r);
Outputs dequantize_linear_rule(Rule& r);

}  // namespace regio::rules
