#include "backend_cpu/kernels/integer/bytes.hpp"
#include "backend_cpu/kernels/integer/gemm.hpp"
#include "backend_cpu/kernels/xsimd.hpp"  // for the intrinsics, without their warnings

namespace regio::cpu {
namespace {

struct Avx512Vnni {
  using Floats = float __attribute__((vector_size(64)));
  using Ints = int32_t __attribute__((vector_size(64)));
  using Unsigned = uint32_t __attribute__((vector_size(64)));
  static constexpr int kDepthwiseGroup = 2;

  static Floats fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
  static Floats at_least(Floats x, Floats low) { return _mm512_max_ps(low, x); }
  static Floats at_most(Floats x, Floats high) { return _mm512_min_ps(high, x); }
  static Floats nearest(Floats x) { return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC); }
  static ByteVector low_bytes(const Ints (&x)[1]) { return ByteVector(_mm512_cvtepi32_epi8(__m512i(x[0]))); }
  static void zero_extend(ByteVector x, Ints (&wide)[1]) { wide[0] = Ints(_mm512_cvtepu8_epi32(__m128i(x))); }

  static void store_codes(const Floats (&y)[2][1], int16_t low, uint8_t lowest_code, uint8_t* upper, uint8_t* lower) {
    const __m512i rounded = _mm512_packs_epi32(_mm512_cvtps_epi32(y[0][0]), _mm512_cvtps_epi32(y[1][0]));
    const __m512i words = _mm512_subs_epi16(rounded, _mm512_set1_epi16(low));
    const __m512i in_order =
        _mm512_permutexvar_epi32(__m512i(Ints{0, 4, 8, 12, 1, 5, 9, 13}), _mm512_packus_epi16(words, words));
    const __m256i codes =
        _mm256_add_epi8(_mm512_castsi512_si256(in_order), _mm256_set1_epi8(static_cast<char>(lowest_code)));
    write_as<Avx512Vnni>(upper, _mm256_castsi256_si128(codes));
    write_as<Avx512Vnni>(lower, _mm256_extracti128_si256(codes, 1));
  }

  template <bool kSigned>
  static void add_tap_pair(Ints (&sums)[1], const uint8_t* a, const uint8_t* b, const int16_t* weights) {
    constexpr __mmask64 kFirstBytes = 0x1111111111111111;
    const auto columns = __m512i(Ints{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} * 0x10001);
    const auto in_all_quarters = [](const uint8_t* from) {
      return _mm512_broadcast_i32x4(read_as<__m128i, Avx512Vnni>(from));
    };
    const __m512i first = _mm512_maskz_shuffle_epi8(kFirstBytes, in_all_quarters(a), columns);
    const auto pairs = Ints(_mm512_mask_shuffle_epi8(first, kFirstBytes << 2, in_all_quarters(b), columns));
    const Ints taps = kSigned ? pairs ^ 0x800080 : pairs;
    asm("vpdpwssd %2, %1, %0" : "+v"(sums[0]) : "v"(taps), "v"(read_as<Ints, Avx512Vnni>(weights)));
  }

  /// In assembly, since GCC moves the sums of the intrinsic from register to register.
  static void dot(Ints& sums, Ints taps, Ints weights) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(taps), "v"(weights));
  }
};

template <int kRows>
using Avx512VnniTile = DotTile<Avx512Vnni, kRows, 2>;

constexpr GemmKernel kAvx512VnniGemm = kGemmKernel<Avx512VnniTile, 8, LhsFormat::UInt8, 4>;
constexpr ByteKernels kAvx512VnniBytes = ByteLanes<Avx512Vnni>::table();

}  // namespace

const GemmKernel* avx512_vnni_gemm_kernels() { return &kAvx512VnniGemm; }
const ByteKernels& avx512_vnni_byte_kernels() { return kAvx512VnniBytes; }

}  // namespace regio::cpu
