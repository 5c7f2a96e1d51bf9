// The tile kernel with `smmla`, whose sums hold two columns of one row, and then those of the next.
#include "backend_cpu/kernels/decoding/neon.hpp"
#include "backend_cpu/kernels/decoding/nibble_tile.hpp"

namespace regio::cpu {
namespace {

struct NeonMatrixDecoding : NeonLanes<NeonMatrixDecoding> {};

constexpr int kRowPairs = kNibbleTileRows / 2;
constexpr int kColumnPairs = 2 * kNibbleTileVectors;

/// The first or the second halves of two vectors.
template <class Vector>
Vector halves(Vector a, Vector b, int64_t half) {
  return Vector(half == 0 ? vzip1q_s64(int64x2_t(a), int64x2_t(b)) : vzip2q_s64(int64x2_t(a), int64x2_t(b)));
}

/// Puts two quads of each column side by side. Of four columns, the first two take the place of the even quad.
void pair_quads(PanelGroup* panel, int64_t groups) {
  for (; groups > 0; --groups, ++panel) {
    for (int quad = 0; quad < kGroupQuads; quad += 2) {
      for (int column = 0; column < kNibblePanelColumns; column += 4) {
        const int32x4_t even = vld1q_s32(panel->quads[quad] + column);
        const int32x4_t odd = vld1q_s32(panel->quads[quad + 1] + column);
        vst1q_s32(panel->quads[quad] + column, vzip1q_s32(even, odd));
        vst1q_s32(panel->quads[quad + 1] + column, vzip2q_s32(even, odd));
      }
    }
  }
}

void add_group_by_pairs(const RowGroup<int8_t>& rows, const PanelGroup& panel,
                        float32x4_t (&sums)[kRowPairs][kColumnPairs]) {
  int32x4_t totals[kRowPairs][kColumnPairs] = {};
  REGIO_UNROLL for (int64_t step = 0; step < kGroupQuads / 2; ++step) {
    REGIO_UNROLL for (int64_t r = 0; r < kRowPairs; ++r) {
      const auto row = [&](int64_t number) { return vld1q_s8(rows.numbers[number] + step / 2 * 16); };
      const int8x16_t pair = halves(row(2 * r), row(2 * r + 1), step % 2);
      REGIO_UNROLL for (int64_t c = 0; c < kColumnPairs; ++c) {
        const int32x4_t codes = vld1q_s32(panel.quads[2 * step + c % 2] + c / 2 * 4);
        asm("smmla %0.4s, %1.16b, %2.16b" : "+w"(totals[r][c]) : "w"(pair), "w"(codes));
        NeonMatrixDecoding::keep_in_order(totals[r][c]);
      }
    }
  }
  const float32x4_t scales = vld1q_f32(rows.scales);
  const float32x4_t row_scales[kRowPairs] = {vzip1q_f32(scales, scales), vzip2q_f32(scales, scales)};
  REGIO_UNROLL for (int64_t c = 0; c < kColumnPairs; ++c) {
    const auto column_scales = float32x4_t(vdupq_n_s64((read_as<int64_t, NeonMatrixDecoding>(panel.scales + 2 * c))));
    REGIO_UNROLL for (int r = 0; r < kRowPairs; ++r) {
      sums[r][c] = vfmaq_f32(sums[r][c], vcvtq_f32_s32(totals[r][c]), column_scales * row_scales[r]);
    }
  }
}

[[gnu::flatten]] void matrix_tile_kernel(const NibbleTile& tile) {
  for (int64_t column = 0; column < kNibblePanelColumns; column += int64_t{2} * kColumnPairs) {
    float32x4_t pairs[kRowPairs][kColumnPairs] = {};
    for_each_group<NeonMatrixDecoding>(
        tile, column, [&](const auto& rows, const auto& panel) { add_group_by_pairs(rows, panel, pairs); });
    FourFloats sums[kNibbleTileRows][kNibbleTileVectors];
    REGIO_UNROLL for (int r = 0; r < kNibbleTileRows; ++r) {
      REGIO_UNROLL for (int64_t v = 0; v < kNibbleTileVectors; ++v) {
        sums[r][v] = halves(pairs[r / 2][2 * v], pairs[r / 2][2 * v + 1], r % 2);
      }
    }
    store_nibble_tile<NeonMatrixDecoding>(tile, column, sums);
  }
}

constexpr NibbleKernels kNeonMatrixNibbles{kNeonExactDot, kNeonDotRoundedDot, kNeonNibblePackers, pair_quads,
                                           matrix_tile_kernel};

}  // namespace

const NibbleKernels& neon_i8mm_nibble_kernels() { return kNeonMatrixNibbles; }

}  // namespace regio::cpu
