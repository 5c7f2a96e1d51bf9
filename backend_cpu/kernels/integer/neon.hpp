// What the integer kernels of NEON, and of its extensions, share.
#pragma once

#include <arm_neon.h>

#include "backend_cpu/kernels/integer/vectors.hpp"

namespace regio::cpu {

/// All but the products. `Isa` keeps each instance in its file.
template <class Isa>
struct NeonByteLanes {
  using Floats = float32x4_t;
  using Ints = int32x4_t;
  using Unsigned = uint32x4_t;
  using Bytes = ByteVector;
  static constexpr int kWindowPixels = 4;

  static Floats fma(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
  static Floats at_least(Floats x, Floats low) { return vmaxq_f32(x, low); }
  static Floats at_most(Floats x, Floats high) { return vminq_f32(x, high); }

  static void zero_extend(ByteVector x, Ints (&wide)[4]) {
    const uint16x8_t halves[] = {vmovl_u8(vget_low_u8(uint8x16_t(x))), vmovl_high_u8(uint8x16_t(x))};
    REGIO_UNROLL for (int64_t half = 0; half < 2; ++half) {
      wide[2 * half] = Ints(vmovl_u16(vget_low_u16(halves[half])));
      wide[2 * half + 1] = Ints(vmovl_high_u16(halves[half]));
    }
  }

  static Bytes codes(const Floats (&y)[4], int16_t low) {
    const auto words = [&](Floats a, Floats b) {
      return vqsubq_s16(vqmovn_high_s32(vqmovn_s32(vcvtnq_s32_f32(a)), vcvtnq_s32_f32(b)), vdupq_n_s16(low));
    };
    return Bytes(vqmovun_high_s16(vqmovun_s16(words(y[0], y[1])), words(y[2], y[3])));
  }

  /// Each instruction reads 64 entries, and leaves the bytes alone whose index is beyond them.
  static Bytes look_up(Bytes x, const uint8_t* table) {
    uint8x16_t found{};
    REGIO_UNROLL for (int first = 0; first < kCodeCount; first += 64) found =
        vqtbx4q_u8(found, vld1q_u8_x4(table + first), uint8x16_t(x - static_cast<uint8_t>(first)));
    return Bytes(found);
  }
};

/// For an instruction that adds the products of four bytes to each lane.
template <class Isa>
struct NeonDotLanes : NeonByteLanes<Isa> {
  static constexpr int kWindowGroup = 4;

  template <int kRows>
  static void interleave(const ByteVector (&rows)[4], uint8_t flip, int32x4_t (&entry)[4]) {
    const auto row = [&](int r) { return uint8x16_t(r < kRows ? rows[r] ^ flip : rows[r]); };
    const uint8x16x2_t upper = vzipq_u8(row(0), row(1));
    const uint8x16x2_t lower = vzipq_u8(row(2), row(3));
    REGIO_UNROLL for (int64_t half = 0; half < 2; ++half) {
      entry[2 * half] = int32x4_t(vzip1q_u16(uint16x8_t(upper.val[half]), uint16x8_t(lower.val[half])));
      entry[2 * half + 1] = int32x4_t(vzip2q_u16(uint16x8_t(upper.val[half]), uint16x8_t(lower.val[half])));
    }
  }
};

}  // namespace regio::cpu
