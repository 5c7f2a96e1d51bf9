#pragma once

#include <immintrin.h>

#include <cstdint>

namespace regio::cpu {

/// What AVX2 and AVX-VNNI share. It names the `Isa` only so that each file has its own instance.
template <class Isa>
struct EightLanes {
  static constexpr int64_t kLanes = 8;
  using Floats [[gnu::vector_size(32)]] = float;
  using Ints [[gnu::vector_size(32)]] = int32_t;
  using Bytes [[gnu::vector_size(32)]] = int8_t;
  static constexpr int8_t kRowOffset = INT8_MIN;

  static Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
};

}  // namespace regio::cpu
