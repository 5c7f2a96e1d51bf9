#pragma once

#include <arm_neon.h>

#include "backend_cpu/kernels/decoding/four_lanes.hpp"

namespace regio::cpu {

/// All but the products of bytes.
template <class Isa>
struct NeonLanes : FourLanes<Isa> {
  using Floats = FourFloats;
  using Ints = FourInts;

  static uint16x4_t shorts(const std::byte* from) { return read_as<uint16x4_t, Isa>(from); }
  static Ints from_bytes(const std::byte* from) {
    const uint8x8_t bytes = vcreate_u8((read_as<uint32_t, Isa>(from)));
    return Ints(vmovl_u16(vget_low_u16(vmovl_u8(bytes))));
  }
  static Ints from_shorts(const std::byte* from) { return Ints(vmovl_u16(shorts(from))); }
  static Floats from_halves(const std::byte* from) { return vcvt_f32_f16(vreinterpret_f16_u16(shorts(from))); }
  static Floats fma(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
  static Floats add_pairs(Floats a, Floats b) { return vpaddq_f32(a, b); }

  /// GCC would run each sum's steps in a row, where each waits for the last. Clang would load all anew after this.
  static void keep_in_order([[maybe_unused]] int32x4_t& sums) {
#if !defined(__clang__)
    asm volatile("" : "+w"(sums));
#endif
  }

  static Ints nearest(Floats x) { return vcvtnq_s32_f32(x); }
  static void store_even_and_odd(const Ints (&x)[8], int8_t* even, int8_t* odd, int8_t /*offset*/ = 0) {
    const auto shorts_from = [&](int v) { return vmovn_high_s32(vmovn_s32(x[v]), x[v + 1]); };
    const auto bytes_from = [&](int v) { return vmovn_high_s16(vmovn_s16(shorts_from(v)), shorts_from(v + 2)); };
    vst1q_s8(even, vuzp1q_s8(bytes_from(0), bytes_from(4)));
    vst1q_s8(odd, vuzp2q_s8(bytes_from(0), bytes_from(4)));
  }
  static void store_shorts(const Ints (&x)[8], int16_t* to) {
    REGIO_UNROLL for (int64_t v = 0; v < 8; v += 2)
        write_as<Isa>(to + 4 * v, FourLanes<Isa>::to_shorts(x[v], x[v + 1]));
  }
  static int8x16_t scaled_bytes(const int16_t* x, const int16_t* factors) {
    const auto half = [&](int first) {
      return int8x16_t(vqrdmulhq_s16(vld1q_s16(x + first), vld1q_s16(factors + first)));
    };
    return vuzp1q_s8(half(0), half(8));
  }
};

}  // namespace regio::cpu
