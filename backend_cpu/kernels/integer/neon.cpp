#include <arm_neon.h>

#include "backend_cpu/kernels/integer/bytes.hpp"
#include "backend_cpu/kernels/integer/gemm.hpp"

namespace regio::cpu {
namespace {

struct NeonIntegers {
  using Floats = float32x4_t;
  using Ints = int32x4_t;
  using Unsigned = uint32x4_t;
  static constexpr int kDepthwiseGroup = 1;

  static Floats fma(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
  static Floats at_least(Floats x, Floats low) { return vmaxq_f32(x, low); }
  static Floats at_most(Floats x, Floats high) { return vminq_f32(x, high); }
  static Floats nearest(Floats x) { return vrndnq_f32(x); }

  static ByteVector low_bytes(const Ints (&x)[4]) {
    const auto words = [&](int v) { return uint8x16_t(vuzp1q_u16(uint16x8_t(x[v]), uint16x8_t(x[v + 1]))); };
    return ByteVector(vuzp1q_u8(words(0), words(2)));
  }

  static void store_codes(const Floats (&y)[2][4], int16_t low, uint8_t lowest_code, uint8_t* upper, uint8_t* lower) {
    const auto words = [&](const Floats* half) {
      return vqsubq_s16(vqmovn_high_s32(vqmovn_s32(vcvtnq_s32_f32(half[0])), vcvtnq_s32_f32(half[1])),
                        vdupq_n_s16(low));
    };
    vst1q_u8(upper, vqmovun_high_s16(vqmovun_s16(words(y[0])), words(y[0] + 2)) + lowest_code);
    vst1q_u8(lower, vqmovun_high_s16(vqmovun_s16(words(y[1])), words(y[1] + 2)) + lowest_code);
  }

  static void zero_extend(ByteVector x, Ints (&wide)[4]) {
    const uint16x8_t halves[] = {vmovl_u8(vget_low_u8(uint8x16_t(x))), vmovl_high_u8(uint8x16_t(x))};
    REGIO_UNROLL for (int64_t half = 0; half < 2; ++half) {
      wide[2 * half] = Ints(vmovl_u16(vget_low_u16(halves[half])));
      wide[2 * half + 1] = Ints(vmovl_high_u16(halves[half]));
    }
  }

  template <bool kSigned>
  static void add_tap_pair(Ints (&sums)[4], const uint8_t* a, const uint8_t* b, const int16_t* weights) {
    add_tap<kSigned>(sums, a, weights);
    add_tap<kSigned>(sums, b, weights + kByteLanes);
  }

  template <bool kSigned>
  static void add_tap(Ints (&sums)[4], const uint8_t* from, const int16_t* weights) {
    const uint8x16_t bytes = vld1q_u8(from) ^ vdupq_n_u8(kSigned ? 0x80 : 0);
    const int16x8_t halves[] = {int16x8_t(vmovl_u8(vget_low_u8(bytes))), int16x8_t(vmovl_high_u8(bytes))};
    REGIO_UNROLL for (int64_t half = 0; half < 2; ++half) {
      const int16x8_t factors = vld1q_s16(weights + 8 * half);
      sums[2 * half] = vmlal_s16(sums[2 * half], vget_low_s16(halves[half]), vget_low_s16(factors));
      sums[2 * half + 1] = vmlal_high_s16(sums[2 * half + 1], halves[half], factors);
    }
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

}  // namespace

const GemmKernel* neon_gemm_kernels() { return &kNeonGemm; }
const ByteKernels& neon_byte_kernels() { return kNeonBytes; }

}  // namespace regio::cpu
