#include "backend_cpu/kernels/integer/gemm.hpp"

namespace regio::cpu {
namespace {

struct AvxVnni {
  using Ints = int32_t __attribute__((vector_size(32)));

  /// In assembly, since GCC moves the sums of the intrinsic from register to register.
  static void dot(Ints& sums, Ints taps, Ints weights) {
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(taps), "x"(weights));
  }
};

template <int kRows>
using AvxVnniTile = DotTile<AvxVnni, kRows, 2>;

constexpr GemmKernel kAvxVnniGemm = kGemmKernel<AvxVnniTile, 6, LhsFormat::UInt8, 4>;

}  // namespace

const GemmKernel* avx_vnni_gemm_kernels() { return &kAvxVnniGemm; }

}  // namespace regio::cpu
