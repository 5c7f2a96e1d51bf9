#include "backend_cpu/kernels/integer/avx2.hpp"
#include "backend_cpu/kernels/integer/table.hpp"

namespace regio::cpu {
namespace {

struct AvxVnni : Avx2ByteLanes<AvxVnni> {
  static constexpr LhsFormat kWindowFormat = LhsFormat::UInt8;
  static constexpr int kWindowGroup = 4;

  template <int kRows>
  static void interleave(const ByteVector (&rows)[4], uint8_t flip, Ints (&entry)[2]) {
    const auto row = [&](int r) { return r < kRows ? spread_over_halves(rows[r] ^ flip) : __m256i{}; };
    const __m256i upper = _mm256_unpacklo_epi8(row(0), row(1));
    const __m256i lower = _mm256_unpacklo_epi8(row(2), row(3));
    entry[0] = Ints(_mm256_unpacklo_epi16(upper, lower));
    entry[1] = Ints(_mm256_unpackhi_epi16(upper, lower));
  }

  /// In assembly, since GCC moves the sums of the intrinsic from register to register.
  static void dot(Ints& sums, Ints taps, Ints weights) {
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(taps), "x"(weights));
  }
};

template <int kRows>
using AvxVnniTile = DotTile<AvxVnni, kRows, 2>;

constexpr GemmKernel kAvxVnniGemm = kGemmKernel<AvxVnniTile, 6, LhsFormat::UInt8, 4>;
constexpr IntegerKernels kAvxVnniIntegers = integer_kernels_of<AvxVnni>(&kAvxVnniGemm);

}  // namespace

const IntegerKernels* avx_vnni_integer_kernels() { return &kAvxVnniIntegers; }

}  // namespace regio::cpu
