#include "backend_cpu/kernels/decoding/neon.hpp"

namespace regio::cpu {
namespace {

struct NeonDecoding : NeonLanes<NeonDecoding> {
  using Partial = int16x8x2_t;

  static Partial products(Ints codes, Ints bytes) {
    const auto a = int8x16_t(codes);
    const auto b = int8x16_t(bytes);
    return {{vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b)}};
  }
  static Partial add_products(Partial sums, Ints codes, Ints bytes) {
    const auto a = int8x16_t(codes);
    const auto b = int8x16_t(bytes);
    return {{vmlal_s8(sums.val[0], vget_low_s8(a), vget_low_s8(b)), vmlal_high_s8(sums.val[1], a, b)}};
  }
  static Ints totals(Partial sums) { return vpaddlq_s16(vpaddq_s16(sums.val[0], sums.val[1])); }
};

constexpr WideningKernels kNeonWidening = widening_kernels_for<NeonDecoding>();
constexpr NibbleKernels kNeonNibbles = nibble_kernels_for<NeonDecoding>();

}  // namespace

const WideningKernels& neon_widening_kernels() { return kNeonWidening; }
const NibbleKernels& neon_nibble_kernels() { return kNeonNibbles; }

}  // namespace regio::cpu
