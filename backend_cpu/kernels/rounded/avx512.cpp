#include "backend_cpu/kernels/avx512.hpp"

#include "backend_cpu/kernels/rounded/product.hpp"

namespace regio::cpu {
namespace {

template <bool kHasVnni>
struct Avx512Int16 : Int16Codes<Avx512Int16<kHasVnni>> {
  using Isa = Avx512;
  using Ints = int32_t __attribute__((vector_size(64)));
  using Unsigned = uint32_t __attribute__((vector_size(64)));
  static constexpr int kTileRows = 6;
  static constexpr int kTileVectors = 4;

  static __m512i nearest(Isa::Floats x) { return _mm512_cvtps_epi32(x); }
  static Isa::Floats to_floats(Ints x) { return _mm512_cvtepi32_ps(__m512i(x)); }
  static __m512i in_order(Isa::Floats x, Isa::Floats y) {
    return _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7),
                                    _mm512_packs_epi32(nearest(x), nearest(y)));
  }

  /// In assembly, since GCC moves the sums of the intrinsics from register to register, and spills them.
  static Ints plus_products(Ints sums, Ints a, Ints b) {
    if constexpr (kHasVnni) {
      asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    } else {
      Ints products;
      asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sums), "=&v"(products) : "v"(a), "v"(b));
    }
    return sums;
  }
};

constexpr RoundedKernels kAvx512Rounded = rounded_kernels_for<Avx512Int16<false>>(1.3);
constexpr RoundedKernels kAvx512VnniRounded = rounded_kernels_for<Avx512Int16<true>, Avx512Int16<false>>(2);

}  // namespace

const RoundedKernels& avx512_rounded_kernels() { return kAvx512Rounded; }
const RoundedKernels& avx512_vnni_rounded_kernels() { return kAvx512VnniRounded; }

}  // namespace regio::cpu
