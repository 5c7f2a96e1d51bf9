#include "backend_cpu/kernels/decoding/avx2.hpp"

#include "backend_cpu/kernels/decoding/nibble_dot.hpp"
#include "backend_cpu/kernels/decoding/nibble_packers.hpp"
#include "backend_cpu/kernels/decoding/nibble_tile.hpp"

namespace regio::cpu {
namespace {

struct Avx2Decoding : EightLanes<Avx2Decoding> {
  using Partial [[gnu::vector_size(32)]] = int16_t;  ///< 16 bits hold eight pairs of products: 16 * 15 * 127 < 2^15.

  static const __m128i* half(const std::byte* from) { return reinterpret_cast<const __m128i*>(from); }
  static Ints from_bytes(const std::byte* from) { return Ints(_mm256_cvtepu8_epi32(_mm_loadl_epi64(half(from)))); }
  static Ints from_shorts(const std::byte* from) { return Ints(_mm256_cvtepu16_epi32(_mm_loadu_si128(half(from)))); }
  static Floats from_halves(const std::byte* from) { return _mm256_cvtph_ps(_mm_loadu_si128(half(from))); }
  static __m256i to_shorts(Ints first, Ints last) {
    return _mm256_permute4x64_epi64(_mm256_packs_epi32(__m256i(first), __m256i(last)), 0xd8);
  }

  /// A number from each of four rows, in both halves; with `has_two`, their next numbers in the second half.
  static Floats by_column(const float* first, int64_t stride, bool has_two) {
    const auto both_halves = [&](int64_t row) {
      const float* from = first + row * stride;
      return has_two ? __m256(_mm256_set1_pd(read_as<double, Avx2Decoding>(from))) : _mm256_set1_ps(*from);
    };
    const auto two_rows = [&](int64_t row) {
      return _mm256_permutevar_ps(_mm256_blend_ps(both_halves(row), both_halves(row + 1), 0xcc),
                                  _mm256_setr_epi32(0, 2, 0, 2, 1, 3, 1, 3));
    };
    return _mm256_blend_ps(two_rows(0), two_rows(2), 0xcc);
  }
  /// In each half, the sums of neighbouring lanes of `a`, and then those of `b`.
  template <class Vector>
  static Vector add_pairs(Vector a, Vector b) {
    return Vector(_mm256_shuffle_ps(__m256(a), __m256(b), 0x88)) +
           Vector(_mm256_shuffle_ps(__m256(a), __m256(b), 0xdd));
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
  static void store_even_and_odd(const Ints (&x)[4], int8_t* even, int8_t* odd, int8_t offset = 0) {
    const __m256i mixed = _mm256_packs_epi16(_mm256_packs_epi32(__m256i(x[0]), __m256i(x[1])),
                                             _mm256_packs_epi32(__m256i(x[2]), __m256i(x[3])));
    const __m256i in_order = _mm256_permutevar8x32_epi32(mixed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    const __m128i evens_first = _mm_setr_epi8(0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15);
    const __m256i sorted =
        _mm256_permute4x64_epi64(_mm256_shuffle_epi8(in_order, _mm256_broadcastsi128_si256(evens_first)), 0xd8);
    _mm256_storeu2_m128i(reinterpret_cast<__m128i*>(odd), reinterpret_cast<__m128i*>(even),
                         __m256i(Bytes(sorted) ^ offset));
  }
  /// In the order that `scaled_bytes` undoes, since it packs the halves of its vectors apart.
  static void store_shorts(const Ints (&x)[4], int16_t* to) {
    write_as<Avx2Decoding>(to, to_shorts(x[0], x[2]));
    write_as<Avx2Decoding>(to + 16, to_shorts(x[1], x[3]));
  }
  static Bytes scaled_bytes(const int16_t* x, const int16_t* factors) {
    const auto read = read_as<__m256i, Avx2Decoding>;
    return Bytes(_mm256_packs_epi16(_mm256_mulhrs_epi16(read(x), read(factors)),
                                    _mm256_mulhrs_epi16(read(x + 16), read(factors + 16))));
  }

  static Ints read_groups(const std::byte* from, int64_t count) {
    Ints codes =
        count == 2 ? read_as<Ints, Avx2Decoding>(from) : Ints(_mm256_zextsi128_si256(_mm_loadu_si128(half(from))));
    asm("" : "+x"(codes));  // or GCC loads them anew for each use
    return codes;
  }
  static Partial products(Ints unsigned_bytes, Ints bytes) {
    return Partial(_mm256_maddubs_epi16(__m256i(unsigned_bytes), __m256i(bytes)));
  }
  /// The sums wrap around, so only their final values need to fit.
  static Partial add_products(Partial sums, Ints unsigned_bytes, Ints bytes) {
    sums = Partial(_mm256_add_epi16(__m256i(sums), __m256i(products(unsigned_bytes, bytes))));
    asm("" : "+x"(sums));  // or the compiler takes all products first, and spills them
    return sums;
  }
  static Ints totals(Partial sums) { return Ints(_mm256_madd_epi16(__m256i(sums), _mm256_set1_epi16(1))); }
};

constexpr WideningKernels kAvx2Widening = widening_kernels_for<Avx2Decoding>();
constexpr NibbleKernels kAvx2Nibbles{kAvx2ExactDot, kAvx2RoundedDot, kAvx2NibblePackers,
                                     set_starts_kernel<Avx2Decoding>, nibble_tile_kernel<Avx2Decoding>};

}  // namespace

constexpr NibbleDot kAvx2ExactDot = nibble_dot_for<Avx2Decoding, ExactChunk<Avx2Decoding>>();
constexpr NibbleDot kAvx2RoundedDot = nibble_dot_for<Avx2Decoding, RoundedChunk<Avx2Decoding>>();
constexpr NibblePackers kAvx2NibblePackers = nibble_packers_for<Avx2Decoding>();

const WideningKernels& avx2_widening_kernels() { return kAvx2Widening; }
const NibbleKernels& avx2_nibble_kernels() { return kAvx2Nibbles; }

}  // namespace regio::cpu
