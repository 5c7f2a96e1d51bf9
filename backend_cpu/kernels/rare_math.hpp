// Powers and the trigonometric functions. Lanes with unusual operands go to the C library, one at a time. None is
// inlined, since a call costs little beside them and each copy is large.
#pragma once

#include "backend_cpu/kernels/math.hpp"

namespace regio::cpu {

template <class Element, int64_t kCount>
struct VectorOf {
  typedef Element Type __attribute__((vector_size(kCount * sizeof(Element))));  // GCC ignores this on a `using`
};

template <class Isa>
class RareMath {
 public:
  using Floats = typename Isa::Floats;

  /// Op::Sin, Op::Cos or Op::Tan, within a few units of the last place.
  [[gnu::noinline, gnu::flatten]] static Floats circular(Op op, Floats x) {
    // x = quarters * pi / 2 + r. The first three parts of pi / 2 have 11 bits, so their products are exact up to here.
    const Floats size = abs(x);
    const auto is_usual = size <= Floats(8192.0F);
    const Floats quarters = nearbyint(size * Floats(0.636619772F));
    Floats r = size;
    REGIO_UNROLL for (const float part : {0x1.92p+0F, 0x1.fb4p-12F, 0x1.444p-24F, 0x1.68c234p-39F}) r =
        Isa::fma(quarters, Floats(-part), r);
    const Floats square = r * r;
    const Floats sine =
        Isa::fma(r * square, Math<Isa>::polynomial(square, -1.0F / 6, 1.0F / 120, -1.0F / 5040, 1.0F / 362880), r);
    const Floats cosine =
        Math<Isa>::polynomial(square, 1.0F, -0.5F, 1.0F / 24, -1.0F / 720, 1.0F / 40320, -1.0F / 3628800);

    // A cosine is the sine a quarter turn later.
    const Floats turned = op == Op::Cos ? quarters + Floats(1.0F) : quarters;
    const auto swaps = is_odd(turned);
    Floats y = select(swaps, cosine, sine);
    if (op == Op::Tan) {
      y = y / select(swaps, -sine, cosine);
    } else {
      y = select(is_odd(floor(turned * Floats(0.5F))), -y, y);
    }
    if (op != Op::Cos) y = y ^ sign_of(x);
    return all(is_usual) ? y : select(is_usual, y, by_lane(op, x, x));
  }

  /// Op::Asin, Op::Acos or Op::Atan.
  [[gnu::noinline, gnu::flatten]] static Floats inverse_circular(Op op, Floats x) {
    return op == Op::Asin ? asin(x) : op == Op::Acos ? acos(x) : atan(x);
  }

  /// 2^(y log2 |x|), taken in doubles, so that a power that floats can hold comes out exactly.
  [[gnu::noinline, gnu::flatten]] static Floats pow(Floats x, Floats y) {
    using Register = typename Floats::register_type;
    using Bits = typename VectorOf<int32_t, kLanes<Isa>>::Type;
    using Doubles = typename VectorOf<double, kLanes<Isa>>::Type;
    constexpr int32_t kRootOfHalfBits = 0x3f3504f3;
    constexpr int32_t kExponentUnit = 1 << 23;
    constexpr double kLn2 = 0.6931471805599453;

    // |x| = 2^exponent * m, where m is within a factor of the root of 2 from 1.
    const Floats size = abs(x);
    const auto bits = reinterpret_cast<Bits>(Register(size));
    const Bits exponent = (bits - kRootOfHalfBits) >> 23;
    const Doubles m = __builtin_convertvector(reinterpret_cast<Register>(bits - exponent * kExponentUnit), Doubles);
    const Doubles s = (m - 1) / (m + 1);
    const Doubles z = s * s;
    const Doubles half_log = s * (1 + z * (1.0 / 3 + z * (1.0 / 5 + z * (1.0 / 7 + z * (1.0 / 9 + z * (1.0 / 11))))));
    const Doubles t = (__builtin_convertvector(exponent, Doubles) + half_log * (2 / kLn2)) *
                      __builtin_convertvector(Register(y), Doubles);

    const Floats whole = nearbyint(Floats(__builtin_convertvector(t, Register)));
    const Doubles u = (t - __builtin_convertvector(Register(whole), Doubles)) * kLn2;
    const Doubles tail = 1.0 / 24 + u * (1.0 / 120 + u * (1.0 / 720 + u * (1.0 / 5040 + u * (1.0 / 40320))));
    const Doubles fraction = 1 + u * (1 + u * (0.5 + u * (1.0 / 6 + u * tail)));
    const Floats power =
        Floats(__builtin_convertvector(fraction, Register)) * Math<Isa>::as_exponent(whole + Floats(12582912.0F + 127));

    const Floats zero(0.0F);
    const auto vanishes = x == zero && y > zero;
    const auto is_normal = size >= Floats(0x1p-126F) && size < Floats(kInfinity) && abs(whole) < Floats(126.0F);
    const auto is_usual = (vanishes || is_normal) && (x >= zero || floor(y) == y);
    const Floats result = select(vanishes, zero, power) ^ select(is_odd(y), sign_of(x), zero);
    return all(is_usual) ? result : select(is_usual, result, by_lane(Op::Pow, x, y));
  }

 private:
  static Floats sign_of(Floats x) { return x & Floats(-0.0F); }
  static auto is_odd(Floats x) { return x - Floats(2.0F) * floor(x * Floats(0.5F)) == Floats(1.0F); }

  [[gnu::noinline]] static Floats by_lane(Op op, Floats x, Floats y) {
    float a[kLanes<Isa>];
    float b[kLanes<Isa>];
    x.store_unaligned(a);
    y.store_unaligned(b);
    for (int64_t i = 0; i < kLanes<Isa>; ++i) {
      if (op == Op::Sin) a[i] = __builtin_sinf(a[i]);
      if (op == Op::Cos) a[i] = __builtin_cosf(a[i]);
      if (op == Op::Tan) a[i] = __builtin_tanf(a[i]);
      if (op == Op::Pow) a[i] = __builtin_powf(a[i], b[i]);
    }
    return load<Isa>(a);
  }
};

}  // namespace regio::cpu
