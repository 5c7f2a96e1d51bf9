// Conversion between element types.
#pragma once

#include "core/function.hpp"
#include "regio/tensor.hpp"

namespace regio {

/// Converts `count` elements as Tensor::cast does. Strides count elements.
void convert(DType from, const void* source, int64_t source_stride, DType to, void* target, int64_t target_stride,
             int64_t count);

bool is_unsigned(DType type);

/// A scalar that leaves any element of `type` unchanged when combined with it.
Tensor identity_of(Combine combine, DType type);

}  // namespace regio
