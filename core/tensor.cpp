#include "regio/tensor.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"
#include "core/convert.hpp"
#include "core/os/memory.hpp"

namespace regio {
namespace {

struct TypeTraits {
  DType type;
  const char* name;
  int64_t size_bytes;
};

constexpr TypeTraits kTypeTraits[] = {
    {DType::Float32, "float32", 4}, {DType::Int64, "int64", 8},       {DType::UInt8, "uint8", 1},
    {DType::Bool, "bool", 1},       {DType::Float64, "float64", 8},   {DType::Int32, "int32", 4},
    {DType::Int8, "int8", 1},       {DType::UInt16, "uint16", 2},     {DType::Int16, "int16", 2},
    {DType::Float16, "float16", 2}, {DType::BFloat16, "bfloat16", 2}, {DType::UInt32, "uint32", 4},
    {DType::UInt64, "uint64", 8},   {DType::UInt4, "uint4", 0},       {DType::Int4, "int4", 0},
};

const TypeTraits& traits_of(DType type) {
  for (const TypeTraits& traits : kTypeTraits) {
    if (traits.type == type) return traits;
  }
  fail(ErrorKind::Unsupported, "element type {} is not supported", static_cast<int>(type));
}

/// One byte for each element of a tensor of four bits.
Tensor unpacked_nibbles(const Tensor& packed) {
  Tensor bytes(DType::Int8, packed.shape());
  const int sign_bit = packed.dtype() == DType::Int4 ? 8 : 0;
  int64_t position = 0;
  for (int8_t& element : bytes.values<int8_t>()) {
    const int nibble = (std::to_integer<int>(packed.data()[position / 2]) >> (position % 2 * 4)) & 15;
    element = static_cast<int8_t>((nibble ^ sign_bit) - sign_bit);
    ++position;
  }
  return bytes;
}

Tensor packed_nibbles(const Tensor& bytes, DType type) {
  Tensor packed(type, bytes.shape());
  for (int64_t position = 0; position < bytes.size(); ++position)
    packed.data()[position / 2] |= (bytes.data()[position] & std::byte{15}) << (position % 2 * 4);
  return packed;
}

}  // namespace

int64_t element_bytes(DType type) {
  const TypeTraits& traits = traits_of(type);
  if (traits.size_bytes == 0)
    fail(ErrorKind::Unsupported, "{} only holds a model's weights; use a type of 8 bits or more", traits.name);
  return traits.size_bytes;
}

std::string to_string(DType type) { return traits_of(type).name; }

bool is_float(DType type) {
  return type == DType::Float32 || type == DType::Float64 || type == DType::Float16 || type == DType::BFloat16;
}

int64_t element_count(const Shape& shape) {
  int64_t count = 1;  // of the non-empty axes, so that an empty tensor's strides cannot overflow either
  bool empty = false;
  for (const int64_t extent : shape) {
    if (extent < 0) fail("shape {} has a negative extent", to_string(shape));
    empty |= extent == 0;
    if (extent != 0 && __builtin_mul_overflow(count, extent, &count)) {
      fail(ErrorKind::Limit, "shape {} is too large: its element count overflows", to_string(shape));
    }
  }
  return empty ? 0 : count;
}

std::string to_string(const Shape& shape) {
  std::string list;
  for (const int64_t extent : shape) list += text("{}{}", list.empty() ? "" : ", ", extent);
  return "[" + list + "]";
}

Tensor::Tensor(DType type, Shape shape) : type_(type), shape_(std::move(shape)), size_(element_count(shape_)) {
  std::shared_ptr<std::byte> block = allocate_zeroed(size_bytes());
  data_ = block.get();
  owner_ = std::move(block);
}

Tensor Tensor::borrow(DType type, Shape shape, void* data, std::shared_ptr<const void> owner) {
  Tensor tensor;
  tensor.type_ = type;
  tensor.size_ = element_count(shape);
  tensor.shape_ = std::move(shape);
  tensor.data_ = static_cast<std::byte*>(data);
  tensor.owner_ = std::move(owner);
  if (tensor.size_bytes() != 0 && data == nullptr) fail("a tensor's data pointer is null");
  if (needs_alignment(type) && reinterpret_cast<uintptr_t>(data) % element_bytes(type) != 0) {
    fail("a {} tensor's data is not aligned to {} bytes", to_string(type), element_bytes(type));
  }
  return tensor;
}

int64_t Tensor::size_bytes() const { return packed_bytes(type_, size_); }

Tensor Tensor::clone() const {
  Tensor copy(type_, shape_);
  std::copy_n(data_, size_bytes(), copy.data_);
  return copy;
}

Tensor Tensor::cast(DType type) const {
  if (type == type_) return *this;
  if (is_four_bit(type_)) return unpacked_nibbles(*this).cast(type);
  if (is_four_bit(type)) return packed_nibbles(cast(DType::Int8), type);
  Tensor result(type, shape_);
  convert(type_, data_, 1, type, result.data_, 1, size_);
  return result;
}

Tensor Tensor::reshaped(Shape shape) const {
  if (element_count(shape) != size_) fail("cannot reshape {} to {}", to_string(shape_), to_string(shape));
  return borrow(type_, std::move(shape), data_, owner_);
}

Tensor Tensor::rows(int64_t begin, int64_t end) const {
  if (shape_.empty() || begin < 0 || begin > end || end > shape_[0]) {
    fail("rows [{}, {}) are outside shape {}", begin, end, to_string(shape_));
  }
  Shape shape = shape_;
  shape[0] = end - begin;
  const int64_t row_bytes = shape_[0] == 0 ? 0 : size_ / shape_[0] * element_bytes(type_);
  return borrow(type_, std::move(shape), data_ + begin * row_bytes, owner_);
}

void Tensor::require_type(DType type) const {
  if (type != type_) fail("a {} tensor was read as {}", to_string(type_), to_string(type));
}

void Tensor::require_size(int64_t size) const {
  if (size != size_) fail("{} values do not fill shape {}", size, to_string(shape_));
}

}  // namespace regio
