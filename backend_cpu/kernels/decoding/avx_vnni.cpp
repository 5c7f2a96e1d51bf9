#include "backend_cpu/kernels/decoding/avx2.hpp"
#include "backend_cpu/kernels/decoding/nibble_tile.hpp"

namespace regio::cpu {
namespace {

struct AvxVnniDecoding : EightLanes<AvxVnniDecoding> {
  using Partial = Ints;

  /// In assembly, since GCC moves the sums of the intrinsic from register to register.
  static Partial add_products(Partial sums, Ints unsigned_bytes, Ints bytes) {
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(unsigned_bytes), "x"(bytes));
    return sums;
  }
  static Ints totals(Partial sums) { return sums; }
};

constexpr NibbleKernels kAvxVnniNibbles{kAvx2ExactDot, kAvx2RoundedDot, kAvx2NibblePackers,
                                        set_starts_kernel<AvxVnniDecoding>, nibble_tile_kernel<AvxVnniDecoding>};

}  // namespace

const NibbleKernels& avx_vnni_nibble_kernels() { return kAvxVnniNibbles; }

}  // namespace regio::cpu
