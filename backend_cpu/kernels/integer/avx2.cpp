#include "backend_cpu/kernels/integer/avx2.hpp"

#include "backend_cpu/kernels/integer/bytes.hpp"
#include "backend_cpu/kernels/integer/table.hpp"

namespace regio::cpu {
namespace {

struct Avx2Integers : Avx2ByteLanes<Avx2Integers> {
  static constexpr LhsFormat kWindowFormat = LhsFormat::Int16;
  static constexpr int kWindowGroup = 2;

  static Floats nearest(Floats x) { return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC); }

  static ByteVector low_bytes(const Ints (&x)[2]) {
    const __m256i first = _mm256_shuffle_epi8(__m256i(x[0]), _mm256_set1_epi32(0x0c080400));
    const __m256i second = _mm256_shuffle_epi8(__m256i(x[1]), _mm256_set1_epi32(0x0c080400));
    const __m256i both = _mm256_blend_epi32(first, second, 0xaa);
    return ByteVector(_mm256_castsi256_si128(_mm256_permutevar8x32_epi32(both, __m256i(Ints{0, 4, 1, 5}))));
  }

  static Ints widen_weights(const int8_t* from) {
    return Ints(_mm256_cvtepi8_epi16(read_as<__m128i, Avx2Integers>(from)));
  }

  /// In assembly, since GCC would put the additions of a step off, and spill their operands.
  static void add_word_products(Ints& sums, Ints a, Ints b) {
    asm("vpaddd %1, %0, %0" : "+x"(sums) : "x"(_mm256_madd_epi16(__m256i(a), __m256i(b))));
  }

  template <int kRows>
  static void interleave(const ByteVector (&rows)[4], uint8_t flip, Ints (&entry)[2]) {
    if constexpr (kRows == 1) return zero_extend(rows[0] ^ flip, entry);
    const auto pairs =
        __m256i(Bytes(_mm256_unpacklo_epi8(spread_over_halves(rows[0]), spread_over_halves(rows[1]))) ^ flip);
    entry[0] = Ints(_mm256_unpacklo_epi8(pairs, __m256i{}));
    entry[1] = Ints(_mm256_unpackhi_epi8(pairs, __m256i{}));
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
constexpr IntegerKernels kAvx2Integers = integer_kernels_of<Avx2Integers>(kAvx2Gemm);

}  // namespace

const IntegerKernels* avx2_integer_kernels() { return &kAvx2Integers; }
const ByteKernels& avx2_byte_kernels() { return kAvx2Bytes; }

}  // namespace regio::cpu
