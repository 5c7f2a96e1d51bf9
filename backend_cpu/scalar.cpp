#include "backend_cpu/scalar.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/text.hpp"

namespace regio::cpu {
namespace {

// clang-format off

/// The functions that only compare and choose.
template <class T>
T choose(Op op, T a, T b, T c) {
  switch (op) {
    case Op::Cast:       return a;
    case Op::Sign:       return a > 0 ? T(1) : a < T(0) ? T(-1) : a;
    case Op::Relu:       return a < T(0) ? T(0) : a;
    case Op::Max:        return a < b || std::isnan(b) ? b : a;
    case Op::Min:        return b < a || std::isnan(b) ? b : a;
    case Op::Equal:      return a == b;
    case Op::Less:       return a < b;
    case Op::LessEqual:  return a <= b;
    case Op::Select:     return a != 0 ? b : c;
    case Op::Clamp:      return std::min(std::max(a, b), c);
    case Op::KeepIfLess: return b < c ? a : T(0);
    default:             fail(ErrorKind::Internal, "{} is not defined for this type", name_of(op));
  }
}

template <class T>
T integer_power(T base, T exponent) {
  if (exponent < T(0) && base != 1 && base != T(-1)) return 0;
  uint64_t result = 1;
  auto square = static_cast<uint64_t>(base);
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1, square *= square) {
    if ((bits & 1) != 0) result *= square;
  }
  return static_cast<T>(result);
}

/// Arithmetic is done on the unsigned bits, where overflow wraps.
template <class T>
T apply_integer(Op op, DType type, T a, T b, T c) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  if ((op == Op::Div || op == Op::Rem) && b == 0) fail("integer division by zero");
  const bool by_minus_one = std::is_signed_v<T> && b == T(-1);
  switch (op) {
    case Op::Floor:
    case Op::Ceil:
    case Op::Round:      return a;
    case Op::Neg:        return static_cast<T>(0 - x);
    case Op::Abs:        return a < T(0) ? static_cast<T>(0 - x) : a;
    case Op::Erf:        return static_cast<T>(std::erf(static_cast<double>(a)));
    case Op::Not:        return type == DType::Bool ? T(a == 0) : ~a;
    case Op::Add:        return static_cast<T>(x + y);
    case Op::Sub:        return static_cast<T>(x - y);
    case Op::Mul:        return static_cast<T>(x * y);
    case Op::Div:        return by_minus_one ? static_cast<T>(0 - x) : a / b;
    case Op::Rem:        return by_minus_one ? 0 : a % b;
    case Op::Pow:        return integer_power(a, b);
    case Op::And:        return a & b;
    case Op::Or:         return a | b;
    case Op::Xor:        return a ^ b;
    case Op::ShiftLeft:  return y < 64 ? static_cast<T>(x << y) : 0;
    case Op::ShiftRight: return y < 64 ? a >> y : a >> 63 >> 1;
    default:             return choose(op, a, b, c);
  }
}

double logistic(double x) { return 1 / (1 + std::exp(-x)); }
double normal_distribution(double x) { return 0.5 * std::erfc(-x / std::numbers::sqrt2); }
double normal_density(double x) { return std::exp(-0.5 * x * x) * std::numbers::inv_sqrtpi / std::numbers::sqrt2; }

}  // namespace

double apply_scalar(Op op, DType /*type*/, double a, double b, double c) {
  switch (op) {
    case Op::Neg:       return -a;
    case Op::Abs:       return std::abs(a);
    case Op::Floor:     return std::floor(a);
    case Op::Ceil:      return std::ceil(a);
    case Op::Round:     return std::nearbyint(a);
    case Op::Sqrt:      return std::sqrt(a);
    case Op::Exp:       return std::exp(a);
    case Op::Expm1:     return std::expm1(a);
    case Op::Log:       return std::log(a);
    case Op::Log1p:     return std::log1p(a);
    case Op::Sin:       return std::sin(a);
    case Op::Cos:       return std::cos(a);
    case Op::Tan:       return std::tan(a);
    case Op::Asin:      return std::asin(a);
    case Op::Acos:      return std::acos(a);
    case Op::Atan:      return std::atan(a);
    case Op::Sinh:      return std::sinh(a);
    case Op::Cosh:      return std::cosh(a);
    case Op::Tanh:      return std::tanh(a);
    case Op::Asinh:     return std::asinh(a);
    case Op::Acosh:     return std::acosh(a);
    case Op::Atanh:     return std::atanh(a);
    case Op::Erf:       return std::erf(a);
    case Op::Sigmoid:   return logistic(a);
    case Op::Gelu:      return a * normal_distribution(a);
    case Op::GeluSlope: return normal_distribution(a) + a * normal_density(a);
    case Op::Swish:     return a * logistic(a);
    case Op::SwishSlope: return logistic(a) * (1 + a * logistic(-a));
    case Op::HardSwish: return a * std::clamp(a / 6 + 0.5, 0.0, 1.0);
    case Op::HardSwishSlope: return a <= -3 ? 0 : a >= 3 ? 1 : a / 3 + 0.5;
    case Op::Add:       return a + b;
    case Op::Sub:       return a - b;
    case Op::Mul:       return a * b;
    case Op::Div:       return a / b;
    case Op::Rem:       return std::fmod(a, b);
    case Op::Pow:       return std::pow(a, b);
    default:            return choose(op, a, b, c);
  }
}

// clang-format on

int64_t apply_scalar(Op op, DType type, int64_t a, int64_t b, int64_t c) { return apply_integer(op, type, a, b, c); }
uint64_t apply_scalar(Op op, DType type, uint64_t a, uint64_t b, uint64_t c) {
  return apply_integer(op, type, a, b, c);
}

}  // namespace regio::cpu
