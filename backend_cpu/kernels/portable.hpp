#pragma once

#include "backend_cpu/kernels/portable_batch.hpp"
#include "backend_cpu/kernels/unmasked.hpp"

namespace regio::cpu {

struct Portable : Unmasked<portable::Batch> {
  static constexpr int kTileRows[] = {0, 8, 5};

  static Floats fma(Floats a, Floats b, Floats c) { return portable::multiply_add(a, b, c); }
  static Floats at_least(Floats x, Floats low) { return portable::at_least(x, low); }
  static Floats at_most(Floats x, Floats high) { return portable::at_most(x, high); }
};

}  // namespace regio::cpu
