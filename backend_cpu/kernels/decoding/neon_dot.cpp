#include "backend_cpu/kernels/decoding/neon.hpp"

namespace regio::cpu {
namespace {

struct NeonDotDecoding : NeonLanes<NeonDotDecoding> {
  using Partial = int32x4_t;

  static Partial products(Ints codes, Ints bytes) { return add_products(Partial{}, codes, bytes); }
  static Partial add_products(Partial sums, Ints codes, Ints bytes) {
    return vdotq_s32(sums, int8x16_t(codes), int8x16_t(bytes));
  }
  static Ints totals(Partial sums) { return sums; }
};

constexpr NibbleKernels kNeonDotNibbles = nibble_kernels_for<NeonDotDecoding>();

}  // namespace

const NibbleKernels& neon_dot_nibble_kernels() { return kNeonDotNibbles; }

}  // namespace regio::cpu
