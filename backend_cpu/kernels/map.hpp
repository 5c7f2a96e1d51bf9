// Elementwise functions and row reductions over a tile.
#pragma once

#include "backend_cpu/kernels/rare_math.hpp"

namespace regio::cpu {

constexpr Op kVectorisedOps[] = {Op::Cast,
                                 Op::Neg,
                                 Op::Abs,
                                 Op::Sign,
                                 Op::Floor,
                                 Op::Ceil,
                                 Op::Round,
                                 Op::Sqrt,
                                 Op::Exp,
                                 Op::Expm1,
                                 Op::Log,
                                 Op::Log1p,
                                 Op::Tanh,
                                 Op::Erf,
                                 Op::Sigmoid,
                                 Op::Relu,
                                 Op::Gelu,
                                 Op::GeluSlope,
                                 Op::Not,
                                 Op::Add,
                                 Op::Sub,
                                 Op::Mul,
                                 Op::Div,
                                 Op::Max,
                                 Op::Min,
                                 Op::And,
                                 Op::Or,
                                 Op::Xor,
                                 Op::Equal,
                                 Op::Less,
                                 Op::LessEqual,
                                 Op::Select,
                                 Op::Clamp,
                                 Op::KeepIfLess,
                                 Op::Sin,
                                 Op::Cos,
                                 Op::Tan,
                                 Op::Asin,
                                 Op::Acos,
                                 Op::Atan,
                                 Op::Pow,
                                 Op::HardSwish,
                                 Op::HardSwishSlope,
                                 Op::Swish,
                                 Op::SwishSlope};

template <class Isa, Op kOp>
struct Elementwise {
  using Floats = typename Isa::Floats;
  static constexpr int kArity = arity(kOp);

  static Floats of(Floats a, [[maybe_unused]] Floats b, [[maybe_unused]] Floats c) {
    [[maybe_unused]] const Floats zero(0.0F);
    [[maybe_unused]] const Floats one(1.0F);
    if constexpr (kOp == Op::Neg) return a ^ Floats(-0.0F);
    if constexpr (kOp == Op::Abs) return abs(a);
    if constexpr (kOp == Op::Sign) return select(a > zero, one, select(a < zero, -one, a));
    if constexpr (kOp == Op::Floor) return floor(a);
    if constexpr (kOp == Op::Ceil) return ceil(a);
    if constexpr (kOp == Op::Round) return nearbyint(a);
    if constexpr (kOp == Op::Sqrt) return sqrt(a);
    if constexpr (kOp == Op::Exp) return Math<Isa>::exp(a);
    if constexpr (kOp == Op::Expm1) return expm1(a);
    if constexpr (kOp == Op::Log) return log(a);
    if constexpr (kOp == Op::Log1p) return log1p(a);
    if constexpr (kOp >= Op::Sin && kOp <= Op::Tan) return RareMath<Isa>::circular(kOp, a);
    if constexpr (kOp >= Op::Asin && kOp <= Op::Atan) return RareMath<Isa>::inverse_circular(kOp, a);
    if constexpr (kOp == Op::Pow) return RareMath<Isa>::pow(a, b);
    if constexpr (kOp == Op::Tanh) return Math<Isa>::tanh(a);
    if constexpr (kOp == Op::Erf) return Math<Isa>::erf(a);
    if constexpr (kOp == Op::Sigmoid) return Math<Isa>::sigmoid(a);
    if constexpr (kOp == Op::Relu) return Isa::at_least(a, zero);
    if constexpr (kOp == Op::Gelu) return Math<Isa>::gelu(a);
    if constexpr (kOp == Op::GeluSlope) return Math<Isa>::gelu_slope(a);
    if constexpr (kOp == Op::Swish) return Math<Isa>::swish(a);
    if constexpr (kOp == Op::SwishSlope) return Math<Isa>::swish_slope(a);
    if constexpr (kOp == Op::HardSwish) return hard_swish<Isa>(a);
    if constexpr (kOp == Op::HardSwishSlope)
      return select(a <= Floats(-3.0F), zero,
                    select(a >= Floats(3.0F), one, Isa::fma(a, Floats(1.0F / 3), Floats(0.5F))));
    if constexpr (kOp == Op::Not) return one - a;
    if constexpr (kOp == Op::Add) return a + b;
    if constexpr (kOp == Op::Sub) return a - b;
    if constexpr (kOp == Op::Mul || kOp == Op::And) return a * b;
    if constexpr (kOp == Op::Div) return a / b;
    if constexpr (kOp == Op::Max || kOp == Op::Or) return combined<Isa, Combine::Max>(a, b);
    if constexpr (kOp == Op::Min) return combined<Isa, Combine::Min>(a, b);
    if constexpr (kOp == Op::Xor) return abs(a - b);
    if constexpr (kOp == Op::Equal) return select(a == b, one, zero);
    if constexpr (kOp == Op::Less) return select(a < b, one, zero);
    if constexpr (kOp == Op::LessEqual) return select(a <= b, one, zero);
    if constexpr (kOp == Op::Select) return select(a == zero, c, b);
    if constexpr (kOp == Op::Clamp) return Isa::at_most(Isa::at_least(a, b), c);
    if constexpr (kOp == Op::KeepIfLess) return select(b < c, a, zero);
    return a;
  }
};

template <class Isa, Op kFirst, Op kSecond>
struct Pair {
  using Floats = typename Isa::Floats;
  static constexpr int kArity = 1 + arity(kSecond);
  static Floats of(Floats a, Floats b, Floats c) {
    return Elementwise<Isa, kSecond>::of(Elementwise<Isa, kFirst>::of(a, b, b), c, c);
  }
};

template <class Isa>
struct NotZero {
  using Floats = typename Isa::Floats;
  static constexpr int kArity = 1;
  static Floats of(Floats a, Floats /*b*/, Floats /*c*/) {
    return select(a == Floats(0.0F), Floats(0.0F), Floats(1.0F));
  }
};

template <class Isa, class F>
[[gnu::flatten]] void map_kernel(float* out, int64_t out_stride, const Rows* operands, int64_t rows, int64_t columns) {
  // The processor fetches ahead of loads, but a store to a cold line waits for it, or for another core to give it up.
  constexpr int64_t kAhead = 512;
  const Rows a = operands[0];
  const Rows b = operands[F::kArity > 1 ? 1 : 0];
  const Rows c = operands[F::kArity > 2 ? 2 : 0];
  const int64_t whole = columns - columns % kLanes<Isa>;
  const auto tail = Isa::tail(columns - whole);
  for (int64_t row = 0; row < rows; ++row, out += out_stride) {
    const float* at_a = a.data + row * a.stride;
    const float* at_b = b.data + row * b.stride;
    const float* at_c = c.data + row * c.stride;
    const auto take = [&](int64_t j) {
      F::of(load<Isa>(at_a), load<Isa>(at_b), load<Isa>(at_c)).store_unaligned(out + j);
      at_a += a.step * kLanes<Isa>;
      at_b += b.step * kLanes<Isa>;
      at_c += c.step * kLanes<Isa>;
    };
    int64_t j = 0;
    if constexpr (kLanes<Isa> >= 8) {
      for (; j + 2 * kLanes<Isa> <= whole; j += 2 * kLanes<Isa>) {
        REGIO_UNROLL for (int64_t line = 0; line < 2 * kLanes<Isa>; line += 16)
            __builtin_prefetch(out + j + line + kAhead, 1);
        take(j);
        take(j + kLanes<Isa>);
      }
    }
    for (; j < whole; j += kLanes<Isa>) take(j);
    if (whole == columns) continue;
    Isa::store(out + whole, F::of(Isa::load(at_a, tail), Isa::load(at_b, tail), Isa::load(at_c, tail)), tail);
  }
}

template <class Isa, Combine kCombine, bool kProducts>
[[gnu::flatten]] void row_kernel(float* out, const Rows* operands, int64_t rows, int64_t columns) {
  using Floats = typename Isa::Floats;
  constexpr int kChains = 4;  // hides the latency of each addition
  const Rows a = operands[0];
  const Rows b = operands[kProducts ? 1 : 0];
  const int64_t whole = columns - columns % kLanes<Isa>;
  const auto tail = Isa::tail(columns - whole);
  const auto in_tail = ordinals<Isa>() < Floats(static_cast<float>(columns - whole));
  const auto step = [](Floats sum, Floats x, Floats y) {
    return kProducts ? Isa::fma(x, y, sum) : combined<Isa, kCombine>(sum, x);
  };
  for (int64_t row = 0; row < rows; ++row) {
    const float* at_a = a.data + row * a.stride;
    const float* at_b = b.data + row * b.stride;
    Floats sums[kChains];
    REGIO_UNROLL for (Floats& sum : sums) sum = identity<Isa, kCombine>();
    const auto take = [&](Floats& sum) {
      sum = step(sum, load<Isa>(at_a), load<Isa>(at_b));
      at_a += a.step * kLanes<Isa>;
      at_b += b.step * kLanes<Isa>;
    };
    int64_t j = 0;
    for (; j + kChains * kLanes<Isa> <= whole; j += kChains * kLanes<Isa>) {
      REGIO_UNROLL for (Floats& sum : sums) take(sum);
    }
    for (; j < whole; j += kLanes<Isa>) take(sums[0]);
    if (whole < columns)
      sums[1] = select(in_tail, step(sums[1], Isa::load(at_a, tail), Isa::load(at_b, tail)), sums[1]);
    const Floats sum =
        combined<Isa, kCombine>(combined<Isa, kCombine>(sums[0], sums[1]), combined<Isa, kCombine>(sums[2], sums[3]));
    across_lanes<Isa, kCombine>(sum).store_unaligned(out + row * kLanes<Isa>);
  }
}

}  // namespace regio::cpu
