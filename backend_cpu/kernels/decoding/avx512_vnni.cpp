#include "backend_cpu/kernels/decoding/nibble_tile.hpp"
#include "backend_cpu/kernels/xsimd.hpp"  // for the intrinsics, without their warnings

namespace regio::cpu {
namespace {

struct Avx512VnniDecoding {
  static constexpr int64_t kLanes = 16;
  using Floats [[gnu::vector_size(64)]] = float;
  using Ints [[gnu::vector_size(64)]] = int32_t;
  using Bytes [[gnu::vector_size(64)]] = int8_t;
  using Partial = Ints;
  static constexpr int8_t kRowOffset = INT8_MIN;

  static Floats fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
  /// In assembly, since GCC moves the sums of the intrinsic from register to register.
  static Partial add_products(Partial sums, Ints unsigned_bytes, Ints bytes) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(unsigned_bytes), "v"(bytes));
    return sums;
  }
  static Ints totals(Partial sums) { return sums; }
};

constexpr NibbleKernels kAvx512VnniNibbles{kAvx2ExactDot, kAvx2RoundedDot, kAvx2NibblePackers,
                                           set_starts_kernel<Avx512VnniDecoding>,
                                           nibble_tile_kernel<Avx512VnniDecoding>};

}  // namespace

const NibbleKernels& avx512_vnni_nibble_kernels() { return kAvx512VnniNibbles; }

}  // namespace regio::cpu
