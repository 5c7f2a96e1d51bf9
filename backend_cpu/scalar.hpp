// The definition of every function, on the widest type of each kind. Other types convert to these and back.
#pragma once

#include "core/convert.hpp"

namespace regio::cpu {

/// `type` is that of the operands.
double apply_scalar(Op op, DType type, double a, double b, double c);
/// Throws on a division by zero.
int64_t apply_scalar(Op op, DType type, int64_t a, int64_t b, int64_t c);
uint64_t apply_scalar(Op op, DType type, uint64_t a, uint64_t b, uint64_t c);

/// The function that does what `combine` does.
constexpr Op op_of(Combine combine) {
  return combine == Combine::Sum       ? Op::Add
         : combine == Combine::Product ? Op::Mul
         : combine == Combine::Max     ? Op::Max
                                       : Op::Min;
}

/// Calls `work` with a zero of the wide type that holds every value of `type`.
template <class Work>
void with_wide_type(DType type, const Work& work) {
  if (is_float(type)) return work(double{});
  if (type == DType::UInt64) return work(uint64_t{});
  work(int64_t{});
}

/// A buffer of any type, read and written through a wide one.
struct Elements {
  std::byte* data;
  DType type;

  template <class Wide>
  void read(int64_t offset, int64_t stride, Wide* wide, int64_t count) const {
    if (type != DType::Float32)
      return convert(type, data + offset * element_bytes(type), stride, dtype_of<Wide>(), wide, 1, count);
    for (int64_t i = 0; i < count; ++i)
      wide[i] = static_cast<Wide>(reinterpret_cast<const float*>(data)[offset + i * stride]);
  }

  template <class Wide>
  void write(int64_t offset, int64_t stride, const Wide* wide, int64_t count) const {
    if (type != DType::Float32)
      return convert(dtype_of<Wide>(), wide, 1, type, data + offset * element_bytes(type), stride, count);
    for (int64_t i = 0; i < count; ++i)
      reinterpret_cast<float*>(data)[offset + i * stride] = static_cast<float>(wide[i]);
  }
};

}  // namespace regio::cpu
