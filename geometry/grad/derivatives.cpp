#include "geometry/grad/derivatives.hpp"

#include <numbers>

#include "core/text.hpp"
#include "geometry/builder/ops.hpp"

namespace regio {
namespace {

Value of(Op op, Value x) { return apply(op, {x}); }

Value keep_if_less(Value dy, const Operand& a, const Operand& b) { return apply(Op::KeepIfLess, {dy, a, b}); }

/// Each reads x or y, whichever the next layer is likelier to keep anyway.
Value unary_derivative(Op op, Value dy, Value x, Value y) {
  // clang-format off
  switch (op) {
    case Op::Cast:      return cast(dy, x.dtype());
    case Op::Neg:       return -dy;
    case Op::Abs:       return dy * of(Op::Sign, x);
    case Op::Sqrt:      return dy * 0.5 / y;
    case Op::Exp:       return dy * y;
    case Op::Expm1:     return dy * (y + 1);
    case Op::Log:       return dy / x;
    case Op::Log1p:     return dy / (x + 1);
    case Op::Sin:       return dy * of(Op::Cos, x);
    case Op::Cos:       return -dy * of(Op::Sin, x);
    case Op::Tan:       return dy * (y * y + 1);
    case Op::Asin:      return dy / sqrt(1 - x * x);
    case Op::Acos:      return -dy / sqrt(1 - x * x);
    case Op::Atan:      return dy / (x * x + 1);
    case Op::Sinh:      return dy * of(Op::Cosh, x);
    case Op::Cosh:      return dy * of(Op::Sinh, x);
    case Op::Tanh:      return dy * (1 - y * y);
    case Op::Asinh:     return dy / sqrt(x * x + 1);
    case Op::Acosh:     return dy / sqrt(x * x - 1);
    case Op::Atanh:     return dy / (1 - x * x);
    case Op::Erf:       return dy * exp(-(x * x)) * (2 * std::numbers::inv_sqrtpi);
    case Op::Sigmoid:   return dy * (y * (1 - y));
    case Op::Relu:      return keep_if_less(dy, 0, y);
    case Op::Gelu:      return dy * of(Op::GeluSlope, x);
    case Op::Swish:     return dy * of(Op::SwishSlope, x);
    case Op::SwishSlope: return dy * sigmoid(x) * sigmoid(-x) * (2 - x * tanh(x * 0.5));
    case Op::HardSwish: return dy * of(Op::HardSwishSlope, x);
    case Op::HardSwishSlope: return keep_if_less(dy / 3, abs(x), 3);
    case Op::GeluSlope: return dy * exp(x * x * -0.5) * (2 - x * x) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2);
    default:            fail(ErrorKind::Internal, "{} has no derivative", name_of(op));
  }
  // clang-format on
}

/// The share of the operand that wins when `smaller` is less than `larger`; a tie halves it.
Value share_of_extreme(Value dy, Value smaller, Value larger) {
  return select(less(larger, smaller), 0, select(equal(smaller, larger), dy * 0.5, dy));
}

Value binary_derivative(Op op, bool first, Value dy, Value a, Value b, Value y) {
  // clang-format off
  switch (op) {
    case Op::Add: return dy;
    case Op::Sub: return first ? dy : -dy;
    case Op::Mul: return dy * (first ? b : a);
    case Op::Div: return first ? dy / b : -(dy / b) * y;
    case Op::Rem: return first ? dy : -dy * of(Op::Round, (a - y) / b);
    case Op::Max: return first ? share_of_extreme(dy, b, a) : share_of_extreme(dy, a, b);
    case Op::Min: return first ? share_of_extreme(dy, a, b) : share_of_extreme(dy, b, a);
    case Op::Pow:  // at a zero exponent or base the formulas give 0 * infinity, but the limit is 0
      if (first) return select(equal(b, 0), 0, dy * b * apply(Op::Pow, {a, b - 1}));
      return select(logical_and(equal(a, 0), less_equal(0, b)), 0, dy * y * log(a));
    default: fail(ErrorKind::Internal, "{} has no derivative", name_of(op));
  }
  // clang-format on
}

Value ternary_derivative(Op op, size_t operand, Value dy, const Values& x, Value y) {
  if (op == Op::Select) return operand == 1 ? select(x[0], dy, 0) : select(x[0], 0, dy);
  if (op == Op::KeepIfLess) return operand == 0 ? keep_if_less(dy, x[1], x[2]) : Value();
  if (operand == 0) return keep_if_less(keep_if_less(dy, x[1], y), y, x[2]);
  if (operand == 1) return keep_if_less(select(less_equal(x[0], x[1]), dy, 0), x[1], x[2]);
  return select(less(y, x[2]), 0, dy);
}

}  // namespace

bool is_flat(Op op) { return (op >= Op::Sign && op <= Op::Round) || is_comparison(op); }

Value derivative(Op op, size_t operand, Value dy, const Values& x, Value y) {
  if (is_flat(op)) return {};
  if (arity(op) == 1) return unary_derivative(op, dy, x[0], y);
  if (arity(op) == 2) return binary_derivative(op, operand == 0, dy, x[0], x[1], y);
  return ternary_derivative(op, operand, dy, x, y);
}

}  // namespace regio
