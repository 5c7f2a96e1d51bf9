#include "backend_cpu/kernels/integer/bytes.hpp"
#include "backend_cpu/kernels/integer/table.hpp"
#include "backend_cpu/kernels/xsimd.hpp"  // for the intrinsics, without their warnings

namespace regio::cpu {
namespace {

struct Avx512Vnni {
  using Floats = float __attribute__((vector_size(64)));
  using Ints = int32_t __attribute__((vector_size(64)));
  using Unsigned = uint32_t __attribute__((vector_size(64)));
  using Bytes = uint8_t __attribute__((vector_size(64)));
  static constexpr LhsFormat kWindowFormat = LhsFormat::UInt8;
  static constexpr int kWindowGroup = 4;
  static constexpr int kWindowPixels = 8;

  static Floats fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
  static Floats at_least(Floats x, Floats low) { return _mm512_max_ps(low, x); }
  static Floats at_most(Floats x, Floats high) { return _mm512_min_ps(high, x); }
  static Floats nearest(Floats x) { return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC); }
  static ByteVector low_bytes(const Ints (&x)[1]) { return ByteVector(_mm512_cvtepi32_epi8(__m512i(x[0]))); }
  static void zero_extend(ByteVector x, Ints (&wide)[1]) { wide[0] = Ints(_mm512_cvtepu8_epi32(__m128i(x))); }

  static Bytes codes(const Floats (&y)[4], int16_t low) {
    const auto words = [&](Floats a, Floats b) {
      return _mm512_subs_epi16(_mm512_packs_epi32(_mm512_cvtps_epi32(a), _mm512_cvtps_epi32(b)),
                               _mm512_set1_epi16(low));
    };
    const __m512i bytes = _mm512_packus_epi16(words(y[0], y[1]), words(y[2], y[3]));
    return Bytes(_mm512_permutexvar_epi32(__m512i(Ints{0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15}), bytes));
  }

  /// Permutes words, since the first processors with VNNI cannot permute bytes. Each word holds two entries.
  static Bytes look_up(Bytes x, const uint8_t* table) {
    const auto quarter = [&](int64_t number) { return read_as<__m512i, Avx512Vnni>(table + 64 * number); };
    const auto has_bit = [&](int bit) {
      return _mm512_test_epi16_mask(__m512i(x), _mm512_set1_epi16(static_cast<int16_t>(1 << bit)));
    };
    const auto word_for = [&](int first_bit) {
      const __m512i index = _mm512_srli_epi16(__m512i(x), first_bit + 1);
      return _mm512_mask_blend_epi16(has_bit(first_bit + 7), _mm512_permutex2var_epi16(quarter(0), index, quarter(1)),
                                     _mm512_permutex2var_epi16(quarter(2), index, quarter(3)));
    };
    constexpr __mmask64 kOddBytes = 0xaaaaaaaaaaaaaaaa;
    const __m512i even = word_for(0);
    const __m512i odd = word_for(8);
    return Bytes(_mm512_mask_blend_epi8(kOddBytes, _mm512_mask_srli_epi16(even, has_bit(0), even, 8),
                                        _mm512_mask_mov_epi16(_mm512_slli_epi16(odd, 8), has_bit(8), odd)));
  }

  /// GCC would take it through the stack.
  static __m256i half_of(Bytes x, int64_t half) {
    return half == 0 ? _mm512_castsi512_si256(__m512i(x)) : _mm512_extracti64x4_epi64(__m512i(x), 1);
  }

  static void store_some(uint8_t* to, Bytes x, int first, int64_t count) {
    _mm512_mask_storeu_epi8(to - first, ((uint64_t{1} << count) - 1) << first, __m512i(x));
  }

  template <int kRows>
  static void interleave(const ByteVector (&rows)[4], uint8_t flip, Ints (&entry)[1]) {
    constexpr __mmask64 kFirstBytes = 0x1111111111111111;
    const auto columns = __m512i(Ints{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} * 0x1010101);
    const auto in_all_quarters = [&](int r) { return _mm512_broadcast_i32x4(__m128i(rows[r])); };
    __m512i bytes = _mm512_shuffle_epi8(in_all_quarters(0), columns);
    REGIO_UNROLL for (int r = 1; r < kRows; ++r) bytes =
        _mm512_mask_shuffle_epi8(bytes, kFirstBytes << r, in_all_quarters(r), columns);
    entry[0] = Ints(Bytes(bytes) ^ flip);
  }

  /// In assembly, since GCC moves the sums of the intrinsic from register to register.
  static void dot(Ints& sums, Ints taps, Ints weights) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(taps), "v"(weights));
  }
};

template <int kRows>
using Avx512VnniTile = DotTile<Avx512Vnni, kRows, 2>;

template <int kRows>
using Avx512VnniHalfTile = DotTile<Avx512Vnni, kRows, 1, 2>;

/// Panels are wide, and many layers leave half of their last one empty.
void multiply_whole_or_half(const GemmTile& tile, const Requantization& block) {
  if (block.columns - tile.column > kByteLanes)
    return multiply_panel<Avx512VnniTile, 8, LhsFormat::UInt8, false>(tile, block);
  multiply_panel<Avx512VnniHalfTile, 8, LhsFormat::UInt8, false>(tile, block);
}

constexpr GemmKernel kAvx512VnniGemm{multiply_whole_or_half, LhsFormat::UInt8, 8, Avx512VnniTile<1>::kColumns, 4, 0};
constexpr ByteKernels kAvx512VnniBytes = ByteLanes<Avx512Vnni>::table();
constexpr IntegerKernels kAvx512VnniIntegers = integer_kernels_of<Avx512Vnni>(&kAvx512VnniGemm);

}  // namespace

const IntegerKernels* avx512_vnni_integer_kernels() { return &kAvx512VnniIntegers; }
const ByteKernels& avx512_vnni_byte_kernels() { return kAvx512VnniBytes; }

}  // namespace regio::cpu
