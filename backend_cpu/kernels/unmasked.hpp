#pragma once

#include "backend_cpu/kernels/vector.hpp"

namespace regio::cpu {

/// Partial loads and stores for an instruction set without masks.
template <class Batch>
struct Unmasked {
  using Floats = Batch;
  using Tail = int64_t;
  static constexpr int64_t kSize = Batch::size;

  static Tail tail(int64_t count) { return count; }

  static Floats load(const float* from, Tail tail) {
    return tail == kSize ? Floats::load_unaligned(from) : load_few(from, tail);
  }
  static void store(float* to, Floats x, Tail tail) { tail == kSize ? x.store_unaligned(to) : store_few(to, x, tail); }

  static Floats from_bytes(const uint8_t* from) {
    float lanes[kSize];
    for (int64_t i = 0; i < kSize; ++i) lanes[i] = from[i];
    return Floats::load_unaligned(lanes);
  }
  static void to_bytes(uint8_t* to, Floats x) {
    float lanes[kSize];
    x.store_unaligned(lanes);
    for (int64_t i = 0; i < kSize; ++i) to[i] = static_cast<uint8_t>(lanes[i]);
  }

 private:
  static Floats load_few(const float* from, Tail tail) {
    static_assert(kSize == 4);
    return {from[0], tail > 1 ? from[1] : 0.0F, tail > 2 ? from[2] : 0.0F, 0.0F};
  }
  static void store_few(float* to, Floats x, Tail tail) {
    float lanes[kSize];
    x.store_unaligned(lanes);
    to[0] = lanes[0];
    if (tail > 1) to[1] = lanes[1];
    if (tail > 2) to[2] = lanes[2];
  }
};

}  // namespace regio::cpu
