// The transcendental functions that networks spend time in, without branches. Each is within a few units of the last
// place, or of 1e-7 where its value is near 1.
#pragma once

#include "backend_cpu/kernels/vector.hpp"

namespace regio::cpu {

template <class Isa>
struct Math {
  using Floats = typename Isa::Floats;

  /// Coefficients from the constant term up.
  template <class... Rest>
  static Floats polynomial(Floats x, float first, Rest... rest) {
    if constexpr (sizeof...(rest) == 0) {
      return Floats(first);
    } else {
      return Isa::fma(polynomial(x, rest...), x, Floats(first));
    }
  }

  /// 2^n * e^r with |r| <= ln(2) / 2, by a minimax fit. Results below about 2.4e-38 are 0.
  static Floats exp(Floats x) {
    // Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits, with the exponent bias of 2^(n-1).
    const Floats rounder(12582912.0F + 126);
    const Floats bounded = Isa::at_most(x, Floats(89.0F));
    const Floats shifted = Isa::fma(bounded, Floats(1.44269504F), rounder);
    const Floats n = shifted - rounder;
    const Floats r = Isa::fma(n, Floats(2.12194440e-4F), Isa::fma(n, Floats(-0.693359375F), bounded));
    const Floats twice = polynomial(r, 2.0F, 1.99999941F, 0.999982987F, 0.333352726F, 0.0837959105F, 0.0165806407F);
    return select(x < Floats(-86.6F), Floats(0.0F), twice * as_exponent(shifted));
  }

  static Floats sigmoid(Floats x) { return Floats(1.0F) / (Floats(1.0F) + exp(-x)); }

  static Floats swish(Floats x) { return x / (Floats(1.0F) + exp(-x)); }

  static Floats swish_slope(Floats x) {
    const Floats gate = sigmoid(x);
    return Isa::fma(x * gate, Floats(1.0F) - gate, gate);
  }

  static Floats tanh(Floats x) {
    const Floats size = abs(x);
    const Floats far = Floats(1.0F) - Floats(2.0F) / (exp(size + size) + Floats(1.0F));
    const Floats near = size * polynomial(x * x, 1.0F, -1.0F / 3, 2.0F / 15, -17.0F / 315, 62.0F / 2835);
    return with_sign_of(select(size < Floats(0.3F), near, far), x);
  }

  static Floats erf(Floats x) {
    const Floats size = abs(x);
    const Floats far = Floats(1.0F) - scaled_erfc(size) * exp(-(x * x));
    const Floats series = polynomial(x * x, 1.0F, -1.0F / 3, 1.0F / 10, -1.0F / 42, 1.0F / 216, -1.0F / 1320);
    return with_sign_of(select(size < Floats(0.5F), size * Floats(1.12837917F) * series, far), x);
  }

  /// The logarithm of the normal distribution's tail is smooth enough for a polynomial, here a minimax fit up to 5.8.
  static Floats gelu(Floats x) {
    const Floats log2_tail = polynomial(abs(x), -1.0F, -1.15110766F, -0.459179882F, -0.0526006055F, 0.00723703467F,
                                        -0.000284587114F, -0.000119840991F, 2.44703752e-05F, -1.52169413e-06F);
    const Floats tail = exp2_below_one(log2_tail);
    return x * select(x < Floats(0.0F), tail, Floats(1.0F) - tail);
  }

  static Floats gelu_slope(Floats x) {
    const Floats bell = exp(x * x * Floats(-0.5F));
    return Isa::fma(x * Floats(0.398942280F), bell, normal_distribution(x, bell));
  }

  /// The float whose exponent field is the low bits of `x`.
  static Floats as_exponent(Floats x) {
    using Register = typename Floats::register_type;
    typedef uint32_t Bits __attribute__((vector_size(sizeof(Register))));  // GCC ignores this on a `using`
    return Floats(reinterpret_cast<Register>(reinterpret_cast<Bits>(Register(x)) << 23));
  }

 private:
  static Floats exp2_below_one(Floats x) {
    const Floats rounder(12582912.0F + 127);
    const Floats bounded = Isa::at_least(x, Floats(-127.0F));
    const Floats shifted = bounded + rounder;
    const Floats r = bounded - (shifted - rounder);
    return as_exponent(shifted) *
           polynomial(r, 1.0F, 0.693146978F, 0.24022242F, 0.0555073376F, 0.00967151798F, 0.00132647423F);
  }

  static Floats with_sign_of(Floats size, Floats x) { return size | (x & Floats(-0.0F)); }

  /// erfc(x) * exp(x^2) for x >= 0, by formula 7.1.26 of Abramowitz and Stegun.
  static Floats scaled_erfc(Floats x) {
    const Floats t = Floats(1.0F) / Isa::fma(x, Floats(0.3275911F), Floats(1.0F));
    return t * polynomial(t, 0.254829592F, -0.284496736F, 1.421413741F, -1.453152027F, 1.061405429F);
  }

  /// `bell` is exp(-x^2 / 2).
  static Floats normal_distribution(Floats x, Floats bell) {
    const Floats beyond = scaled_erfc(abs(x) * Floats(0.707106781F)) * (bell * Floats(0.5F));
    return select(x < Floats(0.0F), beyond, Floats(1.0F) - beyond);
  }
};

}  // namespace regio::cpu
