#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "regio/export.h"

namespace regio {

/// Element types. The numbers are those of ONNX's TensorProto.DataType.
enum class DType : uint8_t {
  Float32 = 1,
  UInt8 = 2,
  Int8 = 3,
  UInt16 = 4,
  Int16 = 5,
  Int32 = 6,
  Int64 = 7,
  Bool = 9,
  Float16 = 10,
  Float64 = 11,
  UInt32 = 12,
  UInt64 = 13,
  BFloat16 = 16,
  /// Two to a byte, the first in the low half. They only hold a model's weights; `cast` unpacks them.
  UInt4 = 21,
  Int4 = 22,
};

/// Throws for the types of four bits.
REGIO_API int64_t element_bytes(DType type);
REGIO_API bool is_float(DType type);
/// NumPy's name for the type, such as "float32".
REGIO_API std::string to_string(DType type);

/// The DType of a C++ arithmetic type.
template <class T>
constexpr DType dtype_of() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8);
  if (std::is_same_v<T, bool>) return DType::Bool;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? DType::Float32 : DType::Float64;
  if (sizeof(T) == 1) return std::is_signed_v<T> ? DType::Int8 : DType::UInt8;
  if (sizeof(T) == 2) return std::is_signed_v<T> ? DType::Int16 : DType::UInt16;
  if (sizeof(T) == 4) return std::is_signed_v<T> ? DType::Int32 : DType::UInt32;
  return std::is_signed_v<T> ? DType::Int64 : DType::UInt64;
}

using Shape = std::vector<int64_t>;

/// The product of the extents. Throws on a negative extent and on overflow.
REGIO_API int64_t element_count(const Shape& shape);
/// Such as "[2, 3]".
REGIO_API std::string to_string(const Shape& shape);

/// A dense row-major array. Copies share their elements; `clone` does not.
class REGIO_API Tensor {
 public:
  /// An empty float32 vector.
  Tensor() = default;
  /// A tensor of zeros.
  Tensor(DType type, Shape shape);

  /// Copies `values`, whose count must fit `shape`.
  template <class T>
  static Tensor of(Shape shape, const std::vector<T>& values) {
    Tensor tensor(dtype_of<T>(), std::move(shape));
    tensor.require_size(static_cast<int64_t>(values.size()));
    T* out = tensor.values<T>().data();
    for (const T value : values) *out++ = value;
    return tensor;
  }

  /// Uses the caller's memory, which must be aligned for the type. The tensor keeps `owner` alive; without one, the
  /// memory must outlive every copy of the tensor.
  static Tensor borrow(DType type, Shape shape, void* data, std::shared_ptr<const void> owner = nullptr);

  DType dtype() const { return type_; }
  const Shape& shape() const { return shape_; }
  int64_t rank() const { return static_cast<int64_t>(shape_.size()); }
  int64_t size() const { return size_; }
  int64_t size_bytes() const;
  std::byte* data() const { return data_; }

  /// The elements. Throws unless T is the tensor's type.
  template <class T>
  std::span<T> values() const {
    require_type(dtype_of<std::remove_const_t<T>>());
    return {reinterpret_cast<T*>(data_), static_cast<size_t>(size_)};
  }

  /// A copy of the elements, converted as by `cast`.
  template <class T>
  std::vector<T> to_vector() const {
    const Tensor converted = cast(dtype_of<T>());
    const std::span<T> all = converted.values<T>();
    return {all.begin(), all.end()};
  }

  Tensor clone() const;
  /// Floats round to nearest; a float becomes an integer by truncation; integers wrap. Shares the elements when the
  /// type is already `type`.
  Tensor cast(DType type) const;
  /// The same elements, shared, under another shape.
  Tensor reshaped(Shape shape) const;
  /// Entries [begin, end) of the first axis, shared.
  Tensor rows(int64_t begin, int64_t end) const;

 private:
  void require_type(DType type) const;
  void require_size(int64_t size) const;

  DType type_ = DType::Float32;
  Shape shape_{0};
  int64_t size_ = 0;
  std::byte* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

/// Tensors by name.
using Tensors = std::map<std::string, Tensor>;

}  // namespace regio
