#pragma once

#include "backend_cpu/kernels/unmasked.hpp"
#include "backend_cpu/kernels/xsimd.hpp"

namespace regio::cpu {

struct Neon : Unmasked<xsimd::batch<float, xsimd::neon64>> {
  static constexpr int kTileRows[] = {0, 8, 8, 7, 5};

  static Floats fma(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
  static Floats at_least(Floats x, Floats low) { return vmaxq_f32(x, low); }
  static Floats at_most(Floats x, Floats high) { return vminq_f32(x, high); }
};

}  // namespace regio::cpu
