#include "backend_cpu/kernels/decoding/neon.hpp"
#include "backend_cpu/kernels/decoding/nibble_dot.hpp"
#include "backend_cpu/kernels/decoding/nibble_tile.hpp"

namespace regio::cpu {
namespace {

struct NeonDotDecoding : NeonLanes<NeonDotDecoding> {
  using Partial = int32x4_t;

  static Partial products(Ints codes, Ints bytes) { return add_products(Partial{}, codes, bytes); }
  static Partial add_products(Partial sums, Ints codes, Ints bytes) {
    return vdotq_s32(sums, int8x16_t(codes), int8x16_t(bytes));
  }
  /// One load serves four quads of the row.
  static Partial add_quad(Partial sums, Ints codes, const int8_t* row, int64_t quad) {
    const int8x16_t quads = vld1q_s8(row + quad / 4 * 16);
    if (quad % 4 == 0) sums = vdotq_laneq_s32(sums, int8x16_t(codes), quads, 0);
    if (quad % 4 == 1) sums = vdotq_laneq_s32(sums, int8x16_t(codes), quads, 1);
    if (quad % 4 == 2) sums = vdotq_laneq_s32(sums, int8x16_t(codes), quads, 2);
    if (quad % 4 == 3) sums = vdotq_laneq_s32(sums, int8x16_t(codes), quads, 3);
    keep_in_order(sums);
    return sums;
  }
  using NeonLanes::add_pairs;
  static Partial add_pairs(Partial a, Partial b) { return vpaddq_s32(a, b); }
  static Ints totals(Partial sums) { return sums; }
};

constexpr NibbleKernels kNeonDotNibbles{kNeonExactDot, kNeonDotRoundedDot, kNeonNibblePackers, nullptr,
                                        nibble_tile_kernel<NeonDotDecoding>};

}  // namespace

constexpr NibbleDot kNeonDotRoundedDot = nibble_dot_for<NeonDotDecoding, RoundedChunk<NeonDotDecoding>>();

const NibbleKernels& neon_dot_nibble_kernels() { return kNeonDotNibbles; }

}  // namespace regio::cpu
