// What the integer kernels of AVX2 and of AVX-VNNI share.
#pragma once

#include <immintrin.h>

#include "backend_cpu/kernels/integer/vectors.hpp"

namespace regio::cpu {

/// All but the products. `Isa` keeps each instance in its file.
template <class Isa>
struct Avx2ByteLanes {
  using Floats = float __attribute__((vector_size(32)));
  using Ints = int32_t __attribute__((vector_size(32)));
  using Unsigned = uint32_t __attribute__((vector_size(32)));
  using Bytes = uint8_t __attribute__((vector_size(32)));
  static constexpr int kWindowPixels = 4;

  static Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
  static Floats at_least(Floats x, Floats low) { return _mm256_max_ps(low, x); }
  static Floats at_most(Floats x, Floats high) { return _mm256_min_ps(high, x); }

  static void zero_extend(ByteVector x, Ints (&wide)[2]) {
    wide[0] = Ints(_mm256_cvtepu8_epi32(__m128i(x)));
    wide[1] = Ints(_mm256_cvtepu8_epi32(_mm_unpackhi_epi64(__m128i(x), __m128i(x))));
  }

  static Bytes codes(const Floats (&y)[4], int16_t low) {
    const auto words = [&](Floats a, Floats b) {
      return _mm256_subs_epi16(_mm256_packs_epi32(_mm256_cvtps_epi32(a), _mm256_cvtps_epi32(b)),
                               _mm256_set1_epi16(low));
    };
    const __m256i bytes = _mm256_packus_epi16(words(y[0], y[1]), words(y[2], y[3]));
    return Bytes(_mm256_permutevar8x32_epi32(bytes, __m256i(Ints{0, 4, 1, 5, 2, 6, 3, 7})));
  }

  /// A shuffle reads 16 entries, and gives 0 for an index from 128 on, where the addition takes all others.
  static Bytes look_up(Bytes x, const uint8_t* table) {
    Bytes found{};
    REGIO_UNROLL for (int first = 0; first < kCodeCount; first += 16) {
      const __m256i entries = _mm256_broadcastsi128_si256(read_as<__m128i, Isa>(table + first));
      found |= Bytes(_mm256_shuffle_epi8(entries, _mm256_adds_epu8(__m256i(x), _mm256_set1_epi8(0x70))));
      x -= 16;
      asm("" : "+x"(x), "+x"(found));  // or the compiler keeps 16 constants
    }
    return found;
  }

  /// The halves of a vector are interleaved apart. This gives each the columns that it needs for that.
  static __m256i spread_over_halves(ByteVector x) {
    return _mm256_permutevar8x32_epi32(_mm256_castsi128_si256(__m128i(x)), __m256i(Ints{0, 2, 0, 0, 1, 3, 0, 0}));
  }
};

}  // namespace regio::cpu
