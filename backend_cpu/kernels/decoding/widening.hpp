// Kernels that turn codes into floats.
//
// Each takes an `Isa` with the compiler's vector types `Floats` and `Ints`, and the loads that widen their lanes.
#pragma once

#include "backend_cpu/kernels/decoding/kernels.hpp"
#include "backend_cpu/kernels/unaligned.hpp"
#include "backend_cpu/kernels/unroll.hpp"
#include "core/parts.hpp"

namespace regio::cpu {

template <class Isa>
typename Isa::Floats as_floats(typename Isa::Ints x) {
  return __builtin_convertvector(x, typename Isa::Floats);
}

/// The formats of codes. `widen` reads one for each lane.
template <class Isa>
struct Float16Codes {
  static constexpr int64_t kBits = 16;
  static auto widen(const std::byte* from) { return Isa::from_halves(from); }
};

template <class Isa>
struct BFloat16Codes {
  static constexpr int64_t kBits = 16;
  static auto widen(const std::byte* from) {
    return reinterpret_cast<typename Isa::Floats>(Isa::from_shorts(from) << 16);
  }
};

/// `kSign` is the sign bit, or 0.
template <class Isa, int kSign>
struct ByteCodes {
  static constexpr int64_t kBits = 8;
  static auto widen(const std::byte* from) { return as_floats<Isa>((Isa::from_bytes(from) ^ kSign) - kSign); }
};

template <class Isa, int kSign>
struct NibbleCodes {
  static constexpr int64_t kBits = 4;
  static auto widen(const std::byte* from) {
    using Ints = typename Isa::Ints;
    static constexpr int32_t kShifts[] = {0, 4, 8, 12, 16, 20, 24, 28};
    int32_t word = 0;
    __builtin_memcpy(&word, from, Isa::kLanes / 2);
    const Ints codes = ((Ints{} + word) >> read_as<Ints, Isa>(kShifts)) & 15;
    return as_floats<Isa>((codes ^ kSign) - kSign);
  }
};

/// Widens fewer codes than fill a vector, without touching a byte past them.
template <class Isa, class Codes>
void widen_few(const std::byte* from, int64_t skipped, int64_t count, float* out) {
  std::byte bytes[Isa::kLanes * Codes::kBits / 8] = {};
  __builtin_memcpy(bytes, from, ((skipped + count) * Codes::kBits + 7) / 8);
  const auto numbers = Codes::widen(bytes);
  for (int64_t i = 0; i < count; ++i) out[i] = numbers[skipped + i];
}

template <class Isa, class Codes>
[[gnu::flatten]] void widen_kernel(const std::byte* elements, int64_t first, int64_t count, float* out) {
  const std::byte* from = elements + first * Codes::kBits / 8;
  if (first * Codes::kBits % 8 != 0 && count > 0) {  // the first code is the second of its byte
    widen_few<Isa, Codes>(from++, 1, 1, out++);
    --count;
  }
  for (; count >= Isa::kLanes; count -= Isa::kLanes, from += Isa::kLanes * Codes::kBits / 8, out += Isa::kLanes)
    write_as<Isa>(out, Codes::widen(from));
  if (count > 0) widen_few<Isa, Codes>(from, 0, count, out);
}

template <class Isa>
[[gnu::flatten]] void scale_runs_kernel(float* x, int64_t count, int64_t first_run, int64_t run, const float* scales,
                                        const float* zero_points) {
  using Floats = typename Isa::Floats;
  for (int64_t i = 0, end = first_run; i < count; end += run) {
    const int64_t stop = end < count ? end : count;
    const float scale = *scales++;
    const float zero_point = *zero_points++;
    for (; i + Isa::kLanes <= stop; i += Isa::kLanes)
      write_as<Isa>(x + i, (read_as<Floats, Isa>(x + i) - zero_point) * scale);
    for (; i < stop; ++i) x[i] = (x[i] - zero_point) * scale;
  }
}

template <class Isa>
[[gnu::flatten]] void scale_columns_kernel(float* x, int64_t rows, int64_t columns, const float* scales,
                                           const float* zero_points) {
  const auto read = read_as<typename Isa::Floats, Isa>;
  for (; rows > 0; --rows, x += columns) {
    int64_t j = 0;
    for (; j + Isa::kLanes <= columns; j += Isa::kLanes)
      write_as<Isa>(x + j, (read(x + j) - read(zero_points + j)) * read(scales + j));
    for (; j < columns; ++j) x[j] = (x[j] - zero_points[j]) * scales[j];
  }
}

/// The bits of the nearest bfloat16, sign-extended, for one float or a vector of them. Halves go to the even one.
template <class Isa, class Ints, class Floats>
Ints bfloat16_bits(Floats x) {
  const Ints bits = x == x ? __builtin_bit_cast(Ints, x) : Ints{} + 0x7fc00000;  // NOLINT(misc-redundant-expression)
  return (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}

template <class Isa>
[[gnu::flatten]] void to_bfloat16_kernel(const float* x, int64_t count, std::byte* out) {
  const auto rounded = [&](int64_t i) {
    return bfloat16_bits<Isa, typename Isa::Ints>(read_as<typename Isa::Floats, Isa>(x + i));
  };
  int64_t i = 0;
  for (; i + 2 * Isa::kLanes <= count; i += 2 * Isa::kLanes)
    write_as<Isa>(out + 2 * i, Isa::to_shorts(rounded(i), rounded(i + Isa::kLanes)));
  for (; i < count; ++i) write_as<Isa>(out + 2 * i, static_cast<int16_t>(bfloat16_bits<Isa, int32_t>(x[i])));
}

template <class Isa>
constexpr WideningKernels widening_kernels_for() {
  return {.from_float16 = widen_kernel<Isa, Float16Codes<Isa>>,
          .from_bfloat16 = widen_kernel<Isa, BFloat16Codes<Isa>>,
          .from_uint8 = widen_kernel<Isa, ByteCodes<Isa, 0>>,
          .from_int8 = widen_kernel<Isa, ByteCodes<Isa, 128>>,
          .from_uint4 = widen_kernel<Isa, NibbleCodes<Isa, 0>>,
          .from_int4 = widen_kernel<Isa, NibbleCodes<Isa, 8>>,
          .to_bfloat16 = kMixedPart.is_built ? to_bfloat16_kernel<Isa> : nullptr,
          .scale_runs = scale_runs_kernel<Isa>,
          .scale_columns = scale_columns_kernel<Isa>};
}

}  // namespace regio::cpu
