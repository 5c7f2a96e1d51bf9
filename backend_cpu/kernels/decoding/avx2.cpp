#include <immintrin.h>

#include "backend_cpu/kernels/decoding/nibble_product.hpp"

namespace regio::cpu {
namespace {

struct Avx2Decoding {
  static constexpr int64_t kLanes = 8;
  using Floats [[gnu::vector_size(32)]] = float;
  using Ints [[gnu::vector_size(32)]] = int32_t;
  using Partial = __m256i;  ///< 16 bits hold eight pairs of products: 16 * 15 * 127 < 2^15.

  static const __m128i* half(const std::byte* from) { return reinterpret_cast<const __m128i*>(from); }
  static Ints from_bytes(const std::byte* from) { return Ints(_mm256_cvtepu8_epi32(_mm_loadl_epi64(half(from)))); }
  static Ints from_shorts(const std::byte* from) { return Ints(_mm256_cvtepu16_epi32(_mm_loadu_si128(half(from)))); }
  static Floats from_halves(const std::byte* from) { return _mm256_cvtph_ps(_mm_loadu_si128(half(from))); }
  static __m256i to_shorts(Ints first, Ints last) {
    return _mm256_permute4x64_epi64(_mm256_packs_epi32(__m256i(first), __m256i(last)), 0xd8);
  }

  static Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
  static Floats by_group(float first, float last) {
    return _mm256_blend_ps(_mm256_set1_ps(first), _mm256_set1_ps(last), 0xf0);
  }
  static float sum_of_lanes(Floats x) {
    __m128 sums = _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1);
    sums += _mm_movehl_ps(sums, sums);
    return sums[0] + sums[1];
  }

  static int32_t largest_lane(Ints x) {
    __m128i most = _mm_max_epi32(_mm256_castsi256_si128(__m256i(x)), _mm256_extracti128_si256(__m256i(x), 1));
    most = _mm_max_epi32(most, _mm_shuffle_epi32(most, 0x4e));
    return _mm_cvtsi128_si32(_mm_max_epi32(most, _mm_shuffle_epi32(most, 0xb1)));
  }

  static Ints nearest(Floats x) { return Ints(_mm256_cvtps_epi32(x)); }
  static void store_even_and_odd(const Ints (&x)[4], int8_t* even, int8_t* odd) {
    const __m256i mixed = _mm256_packs_epi16(_mm256_packs_epi32(__m256i(x[0]), __m256i(x[1])),
                                             _mm256_packs_epi32(__m256i(x[2]), __m256i(x[3])));
    const __m256i in_order = _mm256_permutevar8x32_epi32(mixed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    const __m128i evens_first = _mm_setr_epi8(0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15);
    const __m256i sorted =
        _mm256_permute4x64_epi64(_mm256_shuffle_epi8(in_order, _mm256_broadcastsi128_si256(evens_first)), 0xd8);
    _mm256_storeu2_m128i(reinterpret_cast<__m128i*>(odd), reinterpret_cast<__m128i*>(even), sorted);
  }

  static Ints read_groups(const std::byte* from, int64_t count) {
    return count == 2 ? read_as<Ints, Avx2Decoding>(from) : Ints(_mm256_zextsi128_si256(_mm_loadu_si128(half(from))));
  }
  static Partial products(Ints codes, Ints bytes) { return _mm256_maddubs_epi16(__m256i(codes), __m256i(bytes)); }
  static Partial add_products(Partial sums, Ints codes, Ints bytes) {
    sums = _mm256_add_epi16(sums, products(codes, bytes));
    asm("" : "+x"(sums));  // or the compiler takes all products first, and spills them
    return sums;
  }
  static Ints totals(Partial sums) { return Ints(_mm256_madd_epi16(sums, _mm256_set1_epi16(1))); }
};

constexpr WideningKernels kAvx2Widening = widening_kernels_for<Avx2Decoding>();
constexpr NibbleKernels kAvx2Nibbles = nibble_kernels_for<Avx2Decoding>();

}  // namespace

const WideningKernels& avx2_widening_kernels() { return kAvx2Widening; }
const NibbleKernels& avx2_nibble_kernels() { return kAvx2Nibbles; }

}  // namespace regio::cpu
