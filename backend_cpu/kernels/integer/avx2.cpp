#include <immintrin.h>

#include "backend_cpu/kernels/integer/bytes.hpp"
#include "backend_cpu/kernels/integer/gemm.hpp"

namespace regio::cpu {
namespace {

struct Avx2Integers {
  using Floats = float __attribute__((vector_size(32)));
  using Ints = int32_t __attribute__((vector_size(32)));
  using Unsigned = uint32_t __attribute__((vector_size(32)));
  static constexpr int kDepthwiseGroup = 2;

  static Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
  static Floats at_least(Floats x, Floats low) { return _mm256_max_ps(low, x); }
  static Floats at_most(Floats x, Floats high) { return _mm256_min_ps(high, x); }
  static Floats nearest(Floats x) { return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC); }

  static ByteVector low_bytes(const Ints (&x)[2]) {
    const __m256i first = _mm256_shuffle_epi8(__m256i(x[0]), _mm256_set1_epi32(0x0c080400));
    const __m256i second = _mm256_shuffle_epi8(__m256i(x[1]), _mm256_set1_epi32(0x0c080400));
    const __m256i both = _mm256_blend_epi32(first, second, 0xaa);
    return ByteVector(_mm256_castsi256_si128(_mm256_permutevar8x32_epi32(both, __m256i(Ints{0, 4, 1, 5}))));
  }

  static void store_codes(const Floats (&y)[2][2], int16_t low, uint8_t lowest_code, uint8_t* upper, uint8_t* lower) {
    const auto words = [&](const Floats(&row)[2]) {
      const __m256i rounded = _mm256_packs_epi32(_mm256_cvtps_epi32(row[0]), _mm256_cvtps_epi32(row[1]));
      return _mm256_subs_epi16(rounded, _mm256_set1_epi16(low));
    };
    const __m256i codes = _mm256_add_epi8(_mm256_packus_epi16(words(y[0]), words(y[1])),
                                          _mm256_set1_epi8(static_cast<char>(lowest_code)));
    const __m256i in_order = _mm256_permutevar8x32_epi32(codes, __m256i(Ints{0, 4, 1, 5, 2, 6, 3, 7}));
    write_as<Avx2Integers>(upper, _mm256_castsi256_si128(in_order));
    write_as<Avx2Integers>(lower, _mm256_extracti128_si256(in_order, 1));
  }

  static void zero_extend(ByteVector x, Ints (&wide)[2]) {
    wide[0] = Ints(_mm256_cvtepu8_epi32(__m128i(x)));
    wide[1] = Ints(_mm256_cvtepu8_epi32(_mm_unpackhi_epi64(__m128i(x), __m128i(x))));
  }

  static Ints widen_weights(const int8_t* from) {
    return Ints(_mm256_cvtepi8_epi16(read_as<__m128i, Avx2Integers>(from)));
  }

  /// In assembly, since GCC would put the additions of a step off, and spill their operands.
  static void add_word_products(Ints& sums, Ints a, Ints b) {
    asm("vpaddd %1, %0, %0" : "+x"(sums) : "x"(_mm256_madd_epi16(__m256i(a), __m256i(b))));
  }

  template <bool kSigned>
  static void add_tap_pair(Ints (&sums)[2], const uint8_t* a, const uint8_t* b, const int16_t* weights) {
    const auto in_both_halves = [](const uint8_t* from) {
      const __m256i bytes = _mm256_broadcastsi128_si256(read_as<__m128i, Avx2Integers>(from));
      return kSigned ? _mm256_xor_si256(bytes, _mm256_set1_epi8(-128)) : bytes;
    };
    const __m256i first = in_both_halves(a);
    const __m256i second = in_both_halves(b);
    const __m256i to_words = _mm256_setr_epi8(0, -1, 1, -1, 2, -1, 3, -1, 4, -1, 5, -1, 6, -1, 7, -1, 8, -1, 9, -1, 10,
                                              -1, 11, -1, 12, -1, 13, -1, 14, -1, 15, -1);
    add_word_products(sums[0], Ints(_mm256_shuffle_epi8(_mm256_unpacklo_epi8(first, second), to_words)),
                      read_as<Ints, Avx2Integers>(weights));
    add_word_products(sums[1], Ints(_mm256_shuffle_epi8(_mm256_unpackhi_epi8(first, second), to_words)),
                      read_as<Ints, Avx2Integers>(weights + kByteLanes));
  }

  /// Each 16-bit lane gets the sum of two products, which saturates.
  static __m256i pair_sums(Ints taps, Ints weights) { return _mm256_maddubs_epi16(__m256i(taps), __m256i(weights)); }
  static void add_words(Ints& sums, __m256i words) { add_word_products(sums, Ints(words), Ints(_mm256_set1_epi16(1))); }
  static void dot(Ints& sums, Ints taps, Ints weights) { add_words(sums, pair_sums(taps, weights)); }
};

/// Adds four products in 16 bits, which takes three multiplications for eight taps where `dot` takes four.
template <int kRows>
struct Avx2QuadTile : ColumnSums<Avx2Integers, kRows, 2> {
  using Isa = Avx2Integers;
  using Ints = Isa::Ints;

  void add_step(const uint8_t* lhs, int64_t stride, const int8_t* rhs) {
    REGIO_UNROLL for (int r = 0; r < kRows; ++r) {
      const Ints first = Ints{} + read_as<int32_t, Isa>(lhs + r * stride);
      const Ints second = Ints{} + read_as<int32_t, Isa>(lhs + r * stride + 4);
      REGIO_UNROLL for (int v = 0; v < 2; ++v) {
        const __m256i early = Isa::pair_sums(first, read_as<Ints, Isa>(rhs + v * sizeof(Ints)));
        const __m256i late = Isa::pair_sums(second, read_as<Ints, Isa>(rhs + (2 + v) * sizeof(Ints)));
        Isa::add_words(this->sums[r][v], _mm256_add_epi16(early, late));
      }
    }
  }
};

template <int kRows>
using Avx2PairTile = DotTile<Avx2Integers, kRows, 2>;
template <int kRows>
using Avx2WordTile = WordTile<Avx2Integers, kRows, 2>;

constexpr GemmKernel kAvx2Gemm[] = {kGemmKernel<Avx2QuadTile, 4, LhsFormat::UInt8, 4, 4>,
                                    kGemmKernel<Avx2PairTile, 4, LhsFormat::UInt8, 4, 2>,
                                    kGemmKernel<Avx2WordTile, 6, LhsFormat::Int16, 2>};
constexpr ByteKernels kAvx2Bytes = ByteLanes<Avx2Integers>::table();

}  // namespace

const GemmKernel* avx2_gemm_kernels() { return kAvx2Gemm; }
const ByteKernels& avx2_byte_kernels() { return kAvx2Bytes; }

}  // namespace regio::cpu
