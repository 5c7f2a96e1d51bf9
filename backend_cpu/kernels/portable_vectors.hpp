// Vectors of 128 bits in the compiler's own types, for any processor. They become SSE2 on x86, and SIMD in WebAssembly.
#pragma once

#include <bit>
#include <cfloat>
#include <cstdint>

#if defined(__SSE2__)
#include <emmintrin.h>
#elif defined(__wasm_simd128__)
#include <wasm_simd128.h>
#endif

namespace regio::cpu::portable {

static_assert(std::endian::native == std::endian::little, "the kernels regroup lanes in little-endian order");
static_assert(FLT_EVAL_METHOD != 2, "the kernels round by adding floats; on 32-bit x86, pass -msse2 -mfpmath=sse");

using Floats [[gnu::vector_size(16)]] = float;
using Ints [[gnu::vector_size(16)]] = int32_t;
using Unsigned [[gnu::vector_size(16)]] = uint32_t;
using Words [[gnu::vector_size(16)]] = int16_t;
using Bytes [[gnu::vector_size(16)]] = uint8_t;

/// Relaxed SIMD rounds once where the processor can, and always does the same on one machine.
inline Floats multiply_add(Floats a, Floats b, Floats c) {
#if defined(__wasm_relaxed_simd__)
  return Floats(wasm_f32x4_relaxed_madd(Ints(a), Ints(b), Ints(c)));
#else
  return a * b + c;
#endif
}

inline Floats at_least(Floats x, Floats low) { return low > x ? low : x; }
inline Floats at_most(Floats x, Floats high) { return high < x ? high : x; }

/// Ties go to the even number.
inline Floats nearest(Floats x) {
  constexpr float kAlwaysWhole = 0x1p23F;
  const Ints sign = Ints(x) & INT32_MIN;
  const auto size = Floats(Ints(x) ^ sign);
  return Floats(Ints(size < kAlwaysWhole ? size + kAlwaysWhole - kAlwaysWhole : size) | sign);
}

/// The same as integers, for numbers of at most 2^22.
inline Ints nearest_small(Floats x) {
  constexpr float kRounder = 0x1.8p23F;
  return Ints(x + kRounder) - std::bit_cast<int32_t>(kRounder);
}

inline Bytes interleave_low(Bytes a, Bytes b) {
  return __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
}
inline Bytes interleave_high(Bytes a, Bytes b) {
  return __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
}
inline Bytes even_bytes(Bytes a, Bytes b) {
  return __builtin_shufflevector(a, b, 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
}
inline Bytes odd_bytes(Bytes a, Bytes b) {
  return __builtin_shufflevector(a, b, 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31);
}

/// The lowest byte of each lane of four vectors.
inline Bytes low_bytes(const Ints* x) {
  return even_bytes(even_bytes(Bytes(x[0]), Bytes(x[1])), even_bytes(Bytes(x[2]), Bytes(x[3])));
}

/// The first lane from memory, and zeros.
template <class Lane>
Bytes read_lane(const void* from) {
  using Lanes [[gnu::vector_size(16)]] = Lane;
  Lane lane;
  __builtin_memcpy(&lane, from, sizeof lane);
  return Bytes(Lanes{lane});
}

/// For each word, the sum of the products of its two signed bytes.
inline Words signed_byte_products(Words a, Words b) { return (a << 8 >> 8) * (b << 8 >> 8) + (a >> 8) * (b >> 8); }

/// Likewise, where no byte of `codes` is negative.
inline Words byte_products(Words codes, Words bytes) {
#if defined(__wasm_relaxed_simd__)
  return Words(wasm_i16x8_relaxed_dot_i8x16_i7x16(Ints(bytes), Ints(codes)));
#else
  return signed_byte_products(codes, bytes);
#endif
}

/// For each lane, the sum of the products of its two signed halves. They must not all be -32768.
inline Ints plain_word_products(Ints a, Ints b) {
  const auto low = [](Ints x) { return Ints(Unsigned(x) << 16) >> 16; };
  return low(a) * low(b) + (a >> 16) * (b >> 16);
}

#if defined(__SSE2__) || defined(__wasm_simd128__)
constexpr bool kHasWordProducts = true;
#else
constexpr bool kHasWordProducts = false;
#endif

/// The one instruction that compilers do not find by themselves.
inline Ints word_products(Ints a, Ints b) {
#if defined(__SSE2__)
  return Ints(_mm_madd_epi16(__m128i(a), __m128i(b)));
#elif defined(__wasm_simd128__)
  return wasm_i32x4_dot_i16x8(a, b);
#else
  return plain_word_products(a, b);
#endif
}

/// The sums wrap around.
inline void add_word_products(Ints& sums, Ints a, Ints b) {
  sums = Ints(Unsigned(sums) + Unsigned(word_products(a, b)));
#if defined(__SSE2__)
  asm("" : "+x"(sums));  // GCC would put the additions of a step off, and spill their operands
#endif
}

}  // namespace regio::cpu::portable
