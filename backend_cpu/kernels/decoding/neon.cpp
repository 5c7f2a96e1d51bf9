#include "backend_cpu/kernels/decoding/neon.hpp"

#include "backend_cpu/kernels/decoding/nibble_dot.hpp"
#include "backend_cpu/kernels/decoding/nibble_packers.hpp"
#include "backend_cpu/kernels/decoding/nibble_tile.hpp"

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
  using NeonLanes::add_pairs;
  static Partial add_pairs(Partial a, Partial b) {
    return {{vpaddq_s16(a.val[0], a.val[1]), vpaddq_s16(b.val[0], b.val[1])}};
  }
  static Ints totals(Partial sums) { return vpaddlq_s16(vpaddq_s16(sums.val[0], sums.val[1])); }
};

constexpr WideningKernels kNeonWidening = widening_kernels_for<NeonDecoding>();
constexpr NibbleDot kNeonRoundedDot = nibble_dot_for<NeonDecoding, RoundedChunk<NeonDecoding>>();
constexpr NibbleKernels kNeonNibbles{kNeonExactDot, kNeonRoundedDot, kNeonNibblePackers, nullptr,
                                     nibble_tile_kernel<NeonDecoding>};

}  // namespace

constexpr NibbleDot kNeonExactDot = nibble_dot_for<NeonDecoding, ExactChunk<NeonDecoding>>();
constexpr NibblePackers kNeonNibblePackers = nibble_packers_for<NeonDecoding>();

const WideningKernels& neon_widening_kernels() { return kNeonWidening; }
const NibbleKernels& neon_nibble_kernels() { return kNeonNibbles; }

}  // namespace regio::cpu
