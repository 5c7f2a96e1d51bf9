#include "backend_cpu/kernels/integer/in_order.hpp"
#include "backend_cpu/kernels/integer/neon.hpp"
#include "backend_cpu/kernels/integer/table.hpp"

namespace regio::cpu {
namespace {

struct NeonMatrix : NeonDotLanes<NeonMatrix> {
  static constexpr LhsFormat kWindowFormat = LhsFormat::UInt8;

  static void dot(Ints& sums, Ints taps, Ints weights) {
    asm("usdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(taps), "w"(weights));
  }
};

/// Each register holds two columns of one row, and then those of the next. A lone row pairs with zeros.
template <int kRows>
struct NeonMatrixTile {
  using Finisher = TileFinisher<NeonMatrix, 4>;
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

  [[gnu::always_inline]] void finish(const Finisher& finisher, int64_t row) const {
    int32x4_t rows[kRows][4];
    REGIO_UNROLL for (int r = 0; r < kRows; ++r) {
      REGIO_UNROLL for (int64_t v = 0; v < 4; ++v) {
        const auto left = int64x2_t(sums[r / 2][2 * v]);
        const auto right = int64x2_t(sums[r / 2][2 * v + 1]);
        rows[r][v] = int32x4_t(r % 2 == 0 ? vzip1q_s64(left, right) : vzip2q_s64(left, right));
      }
    }
    finisher.finish(row, kRows, rows);
  }

  int32x4_t sums[kRowPairs][kColumnPairs];
};

constexpr GemmKernel kNeonMatrixGemm = kGemmKernel<NeonMatrixTile, 6, LhsFormat::UInt8, 8>;
constexpr IntegerKernels kNeonMatrixIntegers = integer_kernels_of<NeonMatrix>(&kNeonMatrixGemm);

}  // namespace

const IntegerKernels* neon_i8mm_integer_kernels() { return &kNeonMatrixIntegers; }

}  // namespace regio::cpu
