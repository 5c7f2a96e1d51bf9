#include "backend_cpu/kernels/table.hpp"
#include "backend_cpu/kernels/unmasked.hpp"

namespace regio::cpu {
namespace {

struct Sse2 : Unmasked<xsimd::batch<float, xsimd::sse2>> {
  static constexpr int kTileRows[] = {0, 8, 5};

  static Floats fma(Floats a, Floats b, Floats c) { return a * b + c; }
  static Floats at_least(Floats x, Floats low) { return _mm_max_ps(low, x); }
  static Floats at_most(Floats x, Floats high) { return _mm_min_ps(high, x); }
};

constexpr Kernels kSse2 = kernels_for<Sse2>("sse2");

}  // namespace

const Kernels& sse2_kernels() { return kSse2; }

}  // namespace regio::cpu
