#pragma once

#include "backend_cpu/kernels/decoding/widening.hpp"

namespace regio::cpu {

constexpr float kBytePeak = 127;

/// Magnitudes compare as integers, where NaN is the largest. It then spoils the scale, and so the results.
template <class Isa, class Ints = typename Isa::Ints>
Ints larger_magnitudes(Ints largest, const float* x) {
  const Ints magnitudes = read_as<Ints, Isa>(x) & INT32_MAX;
  return magnitudes > largest ? magnitudes : largest;
}

/// A group of floats as whole numbers, the largest of which is `peak`, and their scale.
template <class Isa>
struct RoundedGroup {
  static constexpr int64_t kVectors = kGroupTaps / Isa::kLanes;

  RoundedGroup(const float* x, float peak) {
    typename Isa::Ints largest{};
    REGIO_UNROLL for (int64_t v = 0; v < kVectors; ++v) largest = larger_magnitudes<Isa>(largest, x + v * Isa::kLanes);
    scale = __builtin_bit_cast(float, Isa::largest_lane(largest)) / peak;
    const float inverse = scale >= __FLT_MIN__ ? 1 / scale : 0;
    REGIO_UNROLL for (int64_t v = 0; v < kVectors; ++v) {
      numbers[v] = Isa::nearest(read_as<typename Isa::Floats, Isa>(x + v * Isa::kLanes) * inverse);
    }
  }

  typename Isa::Ints numbers[kVectors];
  float scale;
};

}  // namespace regio::cpu
