// Conversion between element types.
#pragma once

#include "core/ir/op.hpp"
#include "regio/tensor.hpp"

namespace regio {

/// Converts `count` elements as Tensor::cast does. Strides count elements.
void convert(DType from, const void* source, int64_t source_stride, DType to, void* target, int64_t target_stride,
             int64_t count);

bool is_unsigned(DType type);
inline bool is_four_bit(DType type) { return type == DType::UInt4 || type == DType::Int4; }
/// The bytes that `count` elements take, of any type.
int64_t packed_bytes(DType type, int64_t count);
/// Types that C++ lacks are only ever read as bytes, so they may stay wherever a file has them.
bool needs_alignment(DType type);
/// The bytes of `tensor`, shared, as a tensor of another type and shape that takes as many.
Tensor reinterpreted(const Tensor& tensor, DType type, Shape shape);

/// A scalar that leaves any element of `type` unchanged when combined with it.
Tensor identity_of(Combine combine, DType type);

}  // namespace regio
