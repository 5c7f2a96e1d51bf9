#include "backend_cpu/kernels/portable.hpp"

#include <numbers>

#include "backend_cpu/kernels/table.hpp"

namespace regio::cpu {
namespace {

constexpr Kernels kPortable = kernels_for<Portable>("portable");

}  // namespace

const Kernels& portable_kernels() { return kPortable; }

namespace portable {

Batch expm1(Batch x) {
  const Batch series = Math<Portable>::polynomial(x, 1.0F / 2, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720, 1.0F / 5040,
                                                  1.0F / 40320, 1.0F / 362880, 1.0F / 3628800);
  return select(abs(x) < Batch(1.0F), x * (Batch(1.0F) + x * series), Math<Portable>::exp(x) - Batch(1.0F));
}

/// x = 2^exponent * m, where m is within a factor of the root of 2 from 1, and log(m) = 2 atanh((m - 1) / (m + 1)).
Batch log(Batch x) {
  const Batch zero(0.0F);
  const Mask is_denormal = x < Batch(FLT_MIN);
  const Ints bits = Ints(select(is_denormal, x * Batch(0x1p24F), x).lanes) & INT32_MAX;
  const Ints shift = (bits - std::bit_cast<int32_t>(std::numbers::sqrt2_v<float> / 2)) >> 23;
  const Batch exponent = __builtin_convertvector(shift - (is_denormal.bits & 24), Floats);
  const Batch f = Floats(bits - (shift << 23)) - 1;
  const Batch s = f / (f + Batch(2.0F));
  // 2 s = f - s f, and f is exact.
  const Batch of_m = f - s * (f - s * s * Math<Portable>::polynomial(s * s, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9));
  const Batch y = exponent * Batch(0.693359375F) + (of_m - exponent * Batch(2.12194440e-4F));
  const Batch unusual = select(x == zero, Batch(-kInfinity), select(x < zero, Batch(__builtin_nanf("")), x));
  return select(x > zero && x < Batch(kInfinity), y, unusual);
}

/// The quotient makes up for what the sum rounds away.
Batch log1p(Batch x) {
  const Batch one(1.0F);
  const Batch sum = one + x;
  return select(sum == one || x == Batch(kInfinity), x, log(sum) * (x / (sum - one)));
}

/// Turns the angle by pi / 4 or pi / 2, to within pi / 8 of 0.
Batch atan(Batch x) {
  constexpr float kRoot = std::numbers::sqrt2_v<float>;
  constexpr float kPi = std::numbers::pi_v<float>;
  const Batch one(1.0F);
  const Batch size = abs(x);
  const Mask is_flat = size < Batch(kRoot - 1);
  const Mask is_steep = size > Batch(kRoot + 1);
  const Batch turn = select(is_flat, Batch(0.0F), select(is_steep, Batch(kPi / 2), Batch(kPi / 4)));
  const Batch t = select(is_flat, size, select(is_steep, -one, size - one) / select(is_steep, size, size + one));
  const Batch series = Math<Portable>::polynomial(t * t, -1.0F / 3, 1.0F / 5, -1.0F / 7, 1.0F / 9, -1.0F / 11,
                                                  1.0F / 13, -1.0F / 15, 1.0F / 17);
  return (turn + (t + t * t * t * series)) | (x & Batch(-0.0F));
}

}  // namespace portable
}  // namespace regio::cpu
