#include "core/convert.hpp"

#include <fp16.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "core/arithmetic.hpp"

namespace regio {
namespace {

float from_bfloat16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

uint16_t to_bfloat16(float value) {
  if (std::isnan(value)) return 0x7fc0;
  const auto bits = std::bit_cast<uint32_t>(value);
  return static_cast<uint16_t>((bits + 0x7fff + ((bits >> 16) & 1)) >> 16);
}

/// Truncates, without the undefined behaviour of a plain cast on NaN and huge values.
template <class Wide>
uint64_t integer_bits(Wide value) {
  if constexpr (std::is_floating_point_v<Wide>) {
    if (std::isnan(value)) return 0;
    if (value >= 0x1p64) return std::numeric_limits<uint64_t>::max();
    if (value >= 0) return static_cast<uint64_t>(value);
    return static_cast<uint64_t>(static_cast<int64_t>(std::max(value, -0x1p63)));
  } else {
    return static_cast<uint64_t>(value);
  }
}

template <class Wide>
void widen(DType type, const void* source, int64_t stride, Wide* wide, int64_t count) {
  const auto each = [&]<class T>(T, auto decode) {
    for (int64_t i = 0; i < count; ++i) {
      T element;
      std::memcpy(&element, static_cast<const std::byte*>(source) + i * stride * int64_t{sizeof(T)}, sizeof(T));
      wide[i] = decode(element);
    }
  };
  const auto plain = [](auto value) { return static_cast<Wide>(value); };
  if constexpr (std::is_floating_point_v<Wide>) {
    if (type == DType::Float32) return each(float{}, plain);
    if (type == DType::Float16) return each(uint16_t{}, fp16_ieee_to_fp32_value);
    if (type == DType::BFloat16) return each(uint16_t{}, from_bfloat16);
    return each(double{}, plain);
  } else {
    if (type == DType::Bool) return each(uint8_t{}, [](uint8_t value) { return value != 0; });
    if (type == DType::UInt8) return each(uint8_t{}, plain);
    if (type == DType::Int8) return each(int8_t{}, plain);
    if (type == DType::UInt16) return each(uint16_t{}, plain);
    if (type == DType::Int16) return each(int16_t{}, plain);
    if (type == DType::UInt32) return each(uint32_t{}, plain);
    if (type == DType::Int32) return each(int32_t{}, plain);
    return each(Wide{}, plain);
  }
}

template <class Wide>
void narrow(const Wide* wide, DType type, void* target, int64_t stride, int64_t count) {
  const auto each = [&](auto encode) {
    using T = decltype(encode(Wide{}));
    for (int64_t i = 0; i < count; ++i) {
      const T element = encode(wide[i]);
      std::memcpy(static_cast<std::byte*>(target) + i * stride * int64_t{sizeof(T)}, &element, sizeof(T));
    }
  };
  if (type == DType::Float32) return each([](Wide v) { return static_cast<float>(v); });
  if (type == DType::Float64) return each([](Wide v) { return static_cast<double>(v); });
  if (type == DType::Float16) return each([](Wide v) { return fp16_ieee_from_fp32_value(static_cast<float>(v)); });
  if (type == DType::BFloat16) return each([](Wide v) { return to_bfloat16(static_cast<float>(v)); });
  if (type == DType::Bool) return each([](Wide v) { return static_cast<uint8_t>(v != 0); });
  const int64_t width = element_bytes(type);
  if (width == 1) return each([](Wide v) { return static_cast<uint8_t>(integer_bits(v)); });
  if (width == 2) return each([](Wide v) { return static_cast<uint16_t>(integer_bits(v)); });
  if (width == 4) return each([](Wide v) { return static_cast<uint32_t>(integer_bits(v)); });
  each([](Wide v) { return integer_bits(v); });
}

}  // namespace

bool is_unsigned(DType type) {
  return type == DType::UInt4 || type == DType::UInt8 || type == DType::UInt16 || type == DType::UInt32 ||
         type == DType::UInt64;
}

int64_t packed_bytes(DType type, int64_t count) {
  return is_four_bit(type) ? ceil_div(count, 2) : checked_mul(count, element_bytes(type));
}

bool needs_alignment(DType type) { return type != DType::Float16 && type != DType::BFloat16 && !is_four_bit(type); }

Tensor reinterpreted(const Tensor& tensor, DType type, Shape shape) {
  ensure(packed_bytes(type, element_count(shape)) == tensor.size_bytes(), "a tensor keeps its bytes");
  return Tensor::borrow(type, std::move(shape), tensor.data(), std::make_shared<const Tensor>(tensor));
}

Tensor identity_of(Combine combine, DType type) {
  if (combine != Combine::Max && combine != Combine::Min) {
    return Tensor::of<int64_t>({}, {combine == Combine::Product ? 1 : 0}).cast(type);
  }
  const bool lowest = combine == Combine::Max;
  if (is_float(type)) return Tensor::of<double>({}, {lowest ? -HUGE_VAL : HUGE_VAL}).cast(type);
  if (type == DType::Bool || is_unsigned(type)) return Tensor::of<int64_t>({}, {lowest ? 0 : -1}).cast(type);
  const uint64_t sign_bit = uint64_t{1} << (8 * element_bytes(type) - 1);
  return Tensor::of<uint64_t>({}, {lowest ? sign_bit : sign_bit - 1}).cast(type);
}

void convert(DType from, const void* source, int64_t source_stride, DType to, void* target, int64_t target_stride,
             int64_t count) {
  constexpr int64_t kChunk = 256;
  const auto through = [&]<class Wide>(Wide) {
    Wide wide[kChunk];
    for (int64_t done = 0; done < count; done += kChunk) {
      const int64_t part = std::min(kChunk, count - done);
      const int64_t read_bytes = done * source_stride * element_bytes(from);
      const int64_t written_bytes = done * target_stride * element_bytes(to);
      widen(from, static_cast<const std::byte*>(source) + read_bytes, source_stride, wide, part);
      narrow(wide, to, static_cast<std::byte*>(target) + written_bytes, target_stride, part);
    }
  };
  if (is_float(from)) return through(double{});
  if (from == DType::UInt64) return through(uint64_t{});
  through(int64_t{});
}

}  // namespace regio
