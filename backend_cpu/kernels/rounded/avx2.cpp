#include "backend_cpu/kernels/avx2.hpp"

#include "backend_cpu/kernels/rounded/product.hpp"

namespace regio::cpu {
namespace {

template <bool kHasVnni>
struct Avx2Int16 : Int16Codes<Avx2Int16<kHasVnni>> {
  using Isa = Avx2;
  using Ints = int32_t __attribute__((vector_size(32)));
  using Unsigned = uint32_t __attribute__((vector_size(32)));
  static constexpr int kTileRows = 6;
  static constexpr int kTileVectors = 2;

  static __m256i nearest(Isa::Floats x) { return _mm256_cvtps_epi32(x); }
  static Isa::Floats to_floats(Ints x) { return _mm256_cvtepi32_ps(__m256i(x)); }
  static __m256i in_order(Isa::Floats x, Isa::Floats y) {
    return _mm256_permute4x64_epi64(_mm256_packs_epi32(nearest(x), nearest(y)), 0b11'01'10'00);
  }

  /// In assembly, since GCC moves the sums of the intrinsics from register to register, and spills them. The
  /// clobber keeps clang from loading a whole step ahead, for which there are no registers.
  static Ints plus_products(Ints sums, Ints a, Ints b) {
    if constexpr (kHasVnni) {
      asm volatile("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b) : "memory");
    } else {
      Ints products;
      asm volatile("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
                   : "+x"(sums), "=&x"(products)
                   : "x"(a), "x"(b)
                   : "memory");
    }
    return sums;
  }
};

constexpr RoundedKernels kAvx2Rounded = rounded_kernels_for<Avx2Int16<false>>(1.6);
constexpr RoundedKernels kAvxVnniRounded = rounded_kernels_for<Avx2Int16<true>, Avx2Int16<false>>(2);

}  // namespace

const RoundedKernels& avx2_rounded_kernels() { return kAvx2Rounded; }
const RoundedKernels& avx_vnni_rounded_kernels() { return kAvxVnniRounded; }

}  // namespace regio::cpu
