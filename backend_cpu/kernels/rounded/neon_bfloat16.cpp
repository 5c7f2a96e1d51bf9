#include "backend_cpu/kernels/integer/in_order.hpp"
#include "backend_cpu/kernels/neon.hpp"
#include "backend_cpu/kernels/rounded/product.hpp"

namespace regio::cpu {
namespace {

/// BFMMLA multiplies two rows by two columns over four taps. Each register holds two columns of one row, and then those
/// of the next. A lone row pairs with zeros.
template <int kRows, int kVectors>
struct MatrixSums {
  static constexpr int kRowPairs = (kRows + 1) / 2;

  static float32x4_t plus_products(float32x4_t square, float32x4_t rows, float32x4_t columns) {
    asm volatile("bfmmla %0.4s, %1.8h, %2.8h" : "+w"(square) : "w"(rows), "w"(columns));
    return square;
  }

  void start() {
    REGIO_UNROLL for (int r = 0; r < kRowPairs; ++r) {
      REGIO_UNROLL for (int c = 0; c < 2 * kVectors; ++c) sums[r][c] = vdupq_n_f32(0);
    }
  }

  void add_step(const float* rows, const float* panel) {
    const auto column_pair = [&](int64_t c) {
      return float32x4_t(load_in_order<MatrixSums>(reinterpret_cast<const int8_t*>(panel + 4 * c)));
    };
    float32x4_t next = column_pair(0);
    float32x4_t taps[kRowPairs];
    REGIO_UNROLL for (int64_t r = 0; r < kRowPairs; ++r) {
      const float32x2_t lower = 2 * r + 1 < kRows ? vld1_f32(rows + (2 * r + 1) * kRowWords) : vdup_n_f32(0);
      taps[r] = vcombine_f32(vld1_f32(rows + 2 * r * kRowWords), lower);
    }
    REGIO_UNROLL for (int64_t c = 0; c < int64_t{2} * kVectors; ++c) {
      const float32x4_t columns = next;
      if (c + 1 < int64_t{2} * kVectors) next = column_pair(c + 1);
      REGIO_UNROLL for (int r = 0; r < kRowPairs; ++r) sums[r][c] = plus_products(sums[r][c], taps[r], columns);
    }
  }

  Neon::Floats at(int r, int v) const {
    const auto left = int64x2_t(sums[r / 2][v]);
    const auto right = int64x2_t(sums[r / 2][kVectors + v]);
    return float32x4_t(r % 2 == 0 ? vzip1q_s64(left, right) : vzip2q_s64(left, right));
  }

  float32x4_t sums[kRowPairs][2 * kVectors];
};

struct NeonBfloat16 {
  using Isa = Neon;
  static constexpr const char* kName = "bfloat16";
  static constexpr bool kIsScaled = false;
  static constexpr int kTileRows = 6;
  static constexpr int kTileVectors = 4;
  template <int kRows, int kVectors>
  using Sums = MatrixSums<kRows, kVectors>;

  static uint16x8_t in_order(Isa::Floats x, Isa::Floats y) {
    uint16x8_t codes;
    asm("bfcvtn %0.4h, %1.4s\n\tbfcvtn2 %0.8h, %2.4s" : "=&w"(codes) : "w"(float32x4_t(x)), "w"(float32x4_t(y)));
    return codes;
  }
  static uint32x4_t interleaved(Isa::Floats even, Isa::Floats odd) {
    return uint32x4_t(in_order(vzip1q_f32(even, odd), vzip2q_f32(even, odd)));
  }
  /// Each column's two words lie side by side in a panel.
  static void order_step(uint32x4_t& first, uint32x4_t& second) {
    second = vzip2q_u32(std::exchange(first, vzip1q_u32(first, second)), second);
  }
};

constexpr RoundedKernels kNeonBfloat16 = rounded_kernels_for<NeonBfloat16>(2);

}  // namespace

const RoundedKernels& neon_bfloat16_kernels() { return kNeonBfloat16; }

}  // namespace regio::cpu
