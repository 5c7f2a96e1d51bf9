// The part of xsimd's interface that the float kernels use, for processors that xsimd need not know.
#pragma once

#include "backend_cpu/kernels/portable_vectors.hpp"

namespace regio::cpu::portable {

/// All ones or all zeros in each lane.
struct Mask {
  Ints bits;
};

inline Mask operator&&(Mask a, Mask b) { return {a.bits & b.bits}; }
inline Mask operator||(Mask a, Mask b) { return {a.bits | b.bits}; }
inline bool all(Mask a) { return (a.bits[0] & a.bits[1] & a.bits[2] & a.bits[3]) != 0; }

struct Batch {
  using register_type = Floats;
  static constexpr int64_t size = 4;

  Batch() = default;
  Batch(Floats x) : lanes(x) {}
  Batch(float a, float b, float c, float d) : lanes{a, b, c, d} {}
  explicit Batch(float x) : lanes{x, x, x, x} {}
  operator Floats() const { return lanes; }

  static Batch load_unaligned(const float* from) {
    Floats x;
    __builtin_memcpy(&x, from, sizeof x);
    return x;
  }
  void store_unaligned(float* to) const { __builtin_memcpy(to, &lanes, sizeof lanes); }

  Floats lanes;
};

inline Batch operator-(Batch a) { return -a.lanes; }
inline Batch operator+(Batch a, Batch b) { return a.lanes + b.lanes; }
inline Batch operator-(Batch a, Batch b) { return a.lanes - b.lanes; }
inline Batch operator*(Batch a, Batch b) { return a.lanes * b.lanes; }
inline Batch operator/(Batch a, Batch b) { return a.lanes / b.lanes; }
inline Batch operator&(Batch a, Batch b) { return Floats(Ints(a.lanes) & Ints(b.lanes)); }
inline Batch operator|(Batch a, Batch b) { return Floats(Ints(a.lanes) | Ints(b.lanes)); }
inline Batch operator^(Batch a, Batch b) { return Floats(Ints(a.lanes) ^ Ints(b.lanes)); }
inline Mask operator==(Batch a, Batch b) { return {a.lanes == b.lanes}; }
inline Mask operator<(Batch a, Batch b) { return {a.lanes < b.lanes}; }
inline Mask operator<=(Batch a, Batch b) { return {a.lanes <= b.lanes}; }
inline Mask operator>(Batch a, Batch b) { return b < a; }
inline Mask operator>=(Batch a, Batch b) { return b <= a; }

inline Batch select(Mask mask, Batch a, Batch b) {
  return Floats((mask.bits & Ints(a.lanes)) | (~mask.bits & Ints(b.lanes)));
}
inline Mask isnan(Batch x) { return {x.lanes != x.lanes}; }  // NOLINT(misc-redundant-expression): NaN alone does
inline Batch abs(Batch x) { return Floats(Ints(x.lanes) & INT32_MAX); }
inline Batch nearbyint(Batch x) { return nearest(x); }
inline Batch floor(Batch x) { return nearbyint(x) - select(nearbyint(x) > x, Batch(1.0F), Batch(0.0F)); }
inline Batch ceil(Batch x) { return -floor(-x); }
inline Batch sqrt(Batch x) {
  const auto root = [&](int lane) { return __builtin_sqrtf(x.lanes[lane]); };
  return {root(0), root(1), root(2), root(3)};
}

// These are in portable.cpp, and within a few units of the last place.
Batch expm1(Batch x);
Batch log(Batch x);
Batch log1p(Batch x);
Batch atan(Batch x);
inline Batch asin(Batch x) { return atan(x / sqrt((Batch(1.0F) - x) * (Batch(1.0F) + x))); }
inline Batch acos(Batch x) { return Batch(2.0F) * atan(sqrt((Batch(1.0F) - x) / (Batch(1.0F) + x))); }

}  // namespace regio::cpu::portable
