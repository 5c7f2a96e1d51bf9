#pragma once

#include "backend_cpu/kernels/decoding/widening.hpp"

namespace regio::cpu {

using FourFloats [[gnu::vector_size(16)]] = float;
using FourInts [[gnu::vector_size(16)]] = int32_t;

/// What the instruction sets of 128 bits share. It names the `Isa` only so that each file has its own instance.
template <class Isa>
struct FourLanes {
  static constexpr int64_t kLanes = 4;
  using Floats = FourFloats;
  using Ints = FourInts;
  using Bytes [[gnu::vector_size(16)]] = int8_t;
  static constexpr int8_t kRowOffset = 0;

  static Floats by_column(const float* first, int64_t stride, bool /*has_two*/) {
    return Floats{first[0], first[stride], first[2 * stride], first[3 * stride]};
  }
  static Ints read_groups(const std::byte* from, int64_t /*count*/) { return read_as<Ints, Isa>(from); }
  static FourInts to_shorts(Ints first, Ints last) {
    using Shorts [[gnu::vector_size(16)]] = int16_t;
    return FourInts(__builtin_shufflevector(Shorts(first), Shorts(last), 0, 2, 4, 6, 8, 10, 12, 14));
  }
  static float sum_of_lanes(Floats x) { return (x[0] + x[2]) + (x[1] + x[3]); }
  static int32_t largest_lane(Ints x) {
    const auto larger = [](int32_t a, int32_t b) { return a > b ? a : b; };
    return larger(larger(x[0], x[1]), larger(x[2], x[3]));
  }
};

}  // namespace regio::cpu
