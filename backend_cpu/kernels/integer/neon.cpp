#include "backend_cpu/kernels/integer/neon.hpp"

#include "backend_cpu/kernels/integer/bytes.hpp"
#include "backend_cpu/kernels/integer/table.hpp"

namespace regio::cpu {
namespace {

struct NeonIntegers : NeonByteLanes<NeonIntegers> {
  static constexpr LhsFormat kWindowFormat = LhsFormat::Int16;
  static constexpr int kWindowGroup = 1;

  static Floats nearest(Floats x) { return vrndnq_f32(x); }

  static ByteVector low_bytes(const Ints (&x)[4]) {
    const auto words = [&](int v) { return uint8x16_t(vuzp1q_u16(uint16x8_t(x[v]), uint16x8_t(x[v + 1]))); };
    return ByteVector(vuzp1q_u8(words(0), words(2)));
  }

  template <int kRows>
  static void interleave(const ByteVector (&rows)[4], uint8_t flip, Ints (&entry)[2]) {
    const auto bytes = uint8x16_t(rows[0] ^ flip);
    entry[0] = Ints(vmovl_u8(vget_low_u8(bytes)));
    entry[1] = Ints(vmovl_high_u8(bytes));
  }

  static void add_half_products(Ints& sums, Ints a, Ints b, int half) {
    const auto taps = int16x8_t(a);
    const auto weights = int16x8_t(b);
    sums = half == 0 ? vmlal_s16(sums, vget_low_s16(taps), vget_low_s16(weights)) : vmlal_high_s16(sums, taps, weights);
  }
};

/// Widens the weights of one tap after another, and multiplies them by that lane of each row.
template <int kRows>
struct NeonWordTile : ColumnSums<NeonIntegers, kRows, 4> {
  void add_step(const uint8_t* lhs, int64_t stride, const int8_t* rhs) {
    int16x8_t rows[kRows];
    REGIO_UNROLL for (int r = 0; r < kRows; ++r) rows[r] = read_as<int16x8_t, NeonIntegers>(lhs + r * stride);
    add_taps<0>(rows, rhs);
  }

  template <int kTap>
  void add_taps(const int16x8_t (&rows)[kRows], const int8_t* rhs) {
    const int8x16_t bytes = vld1q_s8(rhs);
    const int16x8_t halves[] = {vmovl_s8(vget_low_s8(bytes)), vmovl_high_s8(bytes)};
    REGIO_UNROLL for (int r = 0; r < kRows; ++r) {
      int32x4_t* row = this->sums[r];
      REGIO_UNROLL for (int64_t half = 0; half < 2; ++half) {
        row[2 * half] = vmlal_laneq_s16(row[2 * half], vget_low_s16(halves[half]), rows[r], kTap);
        row[2 * half + 1] = vmlal_high_laneq_s16(row[2 * half + 1], halves[half], rows[r], kTap);
      }
    }
    if constexpr (kTap + 1 < kStepTaps) add_taps<kTap + 1>(rows, rhs + sizeof bytes);
  }
};

constexpr GemmKernel kNeonGemm = kGemmKernel<NeonWordTile, 4, LhsFormat::Int16, 1>;
constexpr ByteKernels kNeonBytes = ByteLanes<NeonIntegers>::table();
constexpr IntegerKernels kNeonIntegers = integer_kernels_of<NeonIntegers>(&kNeonGemm);

}  // namespace

const IntegerKernels* neon_integer_kernels() { return &kNeonIntegers; }
const ByteKernels& neon_byte_kernels() { return kNeonBytes; }

}  // namespace regio::cpu
