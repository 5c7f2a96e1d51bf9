#include "backend_cpu/kernels/integer/gemm.hpp"
#include "backend_cpu/kernels/integer/in_order.hpp"

namespace regio::cpu {
namespace {

/// Each register holds two columns of one row, and then those of the next. A lone row pairs with zeros.
template <int kRows>
struct NeonMatrixTile {
  static constexpr int kColumns = 16;
  static constexpr int kRowPairs = (kRows + 1) / 2;
  static constexpr int kColumnPairs = kColumns / 2;

  void start(const int32_t* starts) {
    REGIO_UNROLL for (int64_t c = 0; c < kColumnPairs; ++c) {
      const int32x2_t pair = vld1_s32(starts + 2 * c);
      REGIO_UNROLL for (int r = 0; r < kRowPairs; ++r) sums[r][c] = vcombine_s32(pair, pair);
    }
  }

  void add_step(const uint8_t* lhs, int64_t stride, const int8_t* rhs) {
    int8x16_t weights = load_in_order<NeonMatrixTile>(rhs);
    int8x16_t rows[kRowPairs];
    REGIO_UNROLL for (int64_t r = 0; r < kRowPairs; ++r) rows[r] =
        load_half_in_order<NeonMatrixTile>(lhs + 2 * r * stride);
    REGIO_UNROLL for (int64_t r = 0; r < kRows / 2; ++r) {
      const auto* lower = reinterpret_cast<const uint8_t(*)[kStepTaps]>(lhs + (2 * r + 1) * stride);
      asm volatile("ld1 {%0.d}[1], %1" : "+w"(rows[r]) : "Q"(*lower));
    }
    REGIO_UNROLL for (int c = 0; c < kColumnPairs; ++c) {
      const int8x16_t next =
          c + 1 < kColumnPairs ? load_in_order<NeonMatrixTile>(rhs + (c + 1) * sizeof weights) : weights;
      REGIO_UNROLL for (int r = 0; r < kRowPairs; ++r) asm volatile(
          "usmmla %0.4s, %1.16b, %2.16b" : "+w"(sums[r][c]) : "w"(rows[r]), "w"(weights));
      weights = next;
    }
  }

  void store(int32_t* to, int64_t stride) const {
    REGIO_UNROLL for (int r = 0; r < kRows; ++r) {
      REGIO_UNROLL for (int64_t c = 0; c < kColumnPairs; c += 2) {
        const auto left = int64x2_t(sums[r / 2][c]);
        const auto right = int64x2_t(sums[r / 2][c + 1]);
        vst1q_s32(to + r * stride + 2 * c, int32x4_t(r % 2 == 0 ? vzip1q_s64(left, right) : vzip2q_s64(left, right)));
      }
    }
  }

  int32x4_t sums[kRowPairs][kColumnPairs];
};

constexpr GemmKernel kNeonMatrixGemm = kGemmKernel<NeonMatrixTile, 6, LhsFormat::UInt8, 8>;

}  // namespace

const GemmKernel* neon_i8mm_gemm_kernels() { return &kNeonMatrixGemm; }

}  // namespace regio::cpu
