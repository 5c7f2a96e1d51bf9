// Arithmetic, comparison and logic, element by element.
#include "geometry/rules/common.hpp"

namespace regio::rules {
namespace {

template <Op kOp>
Outputs unary_rule(Rule& r) {
  return apply(kOp, {r.input(0)});
}

template <Op kOp>
Outputs float_rule(Rule& r) {
  return apply(kOp, {r.float_input(0)});
}

/// Before opset 7, an attribute may say where the second operand's axes start.
Value second_operand(const Rule& r) {
  if (r.opset() >= 7 || !r.bool_attr("broadcast") || !r.has_attr("axis")) return r.input(1);
  const int64_t rank = r.input(0).rank();
  return along(r.input(1), normalized_axis(r.int_attr("axis"), rank), rank);
}

template <Op kOp>
Outputs binary_rule(Rule& r) {
  const Value a = r.input(0);
  return apply(kOp, {a, second_operand(r)});
}

template <Op kOp>
Outputs mirrored_rule(Rule& r) {
  const Value a = r.input(0);
  return apply(kOp, {second_operand(r), a});
}

Value folded_inputs(const Rule& r, Op op) {
  Value result = r.input(0);
  for (size_t k = 1; k < r.input_count(); ++k) result = apply(op, {result, r.input(k)});
  return result;
}

template <Op kOp>
Outputs variadic_rule(Rule& r) {
  return folded_inputs(r, kOp);
}

Outputs mean_rule(Rule& r) { return folded_inputs(r, Op::Add) / static_cast<double>(r.input_count()); }

Outputs reciprocal_rule(Rule& r) { return 1 / r.float_input(0); }

Outputs erf_rule(Rule& r) {
  const Value x = r.input(0);
  return cast(apply(Op::Erf, {is_float(x.dtype()) ? x : cast(x, DType::Float64)}), x.dtype());
}

Outputs pow_rule(Rule& r) {
  const Value x = r.input(0);
  const Value exponent = second_operand(r);
  if (is_float(x.dtype()) && exponent.size() == 1 && exponent.rank() <= x.rank() && r.builder().is_constant(exponent)) {
    return power(x, r.number(1));
  }
  const DType type = !is_float(x.dtype()) && is_float(exponent.dtype()) ? DType::Float64 : x.dtype();
  return cast(apply(Op::Pow, {cast(x, type), cast(exponent, type)}), x.dtype());
}

Outputs mod_rule(Rule& r) {
  return r.bool_attr("fmod") ? apply(Op::Rem, {r.input(0), r.input(1)}) : floor_mod(r.input(0), r.input(1));
}

Outputs bit_shift_rule(Rule& r) {
  r.string_attr("direction");
  const Op op = r.choice_attr("direction", {"LEFT", "RIGHT"}) == "LEFT" ? Op::ShiftLeft : Op::ShiftRight;
  return apply(op, {r.integer_input(0), r.integer_input(1)});
}

Outputs is_nan_rule(Rule& r) { return is_nan(r.float_input(0)); }

Outputs is_inf_rule(Rule& r) {
  const Value x = r.float_input(0);
  constexpr double kNever = std::numeric_limits<double>::quiet_NaN();
  return logical_or(equal(x, r.bool_attr("detect_positive", true) ? kInfinity : kNever),
                    equal(x, r.bool_attr("detect_negative", true) ? -kInfinity : kNever));
}

Outputs where_rule(Rule& r) {
  const Value condition = r.input(0);
  if (condition.dtype() != DType::Bool) fail("the condition must be bool, but is {}", to_string(condition.dtype()));
  return select(condition, r.input(1), r.input(2));
}

Outputs clip_rule(Rule& r) {
  Value x = r.input(0);
  if (r.opset() < 11) return clamp(x, r.float_attr("min", -kInfinity), r.float_attr("max", kInfinity));
  const auto bound = [&](size_t number, double absent) {
    return r.has_input(number) ? Operand(r.scalar_input(number)) : Operand(absent);
  };
  if (is_float(x.dtype())) return clamp(x, bound(1, -kInfinity), bound(2, kInfinity));
  if (r.has_input(1)) x = maximum(x, r.scalar_input(1));
  return r.has_input(2) ? minimum(x, r.scalar_input(2)) : x;
}

}  // namespace

RuleRows elementwise_rules() {
  using enum Gradient;
  static constexpr const char* kOldBroadcasting = "axis<7 broadcast";
  static constexpr RuleInfo kRows[] = {
      {"Abs", 1, 1, Yes, unary_rule<Op::Abs>},
      {"Acos", 7, 1, Yes, float_rule<Op::Acos>},
      {"Acosh", 9, 1, Yes, float_rule<Op::Acosh>},
      {"Add", 1, "++", Yes, binary_rule<Op::Add>, kOldBroadcasting},
      {"And", 1, 2, Discrete, binary_rule<Op::And>, kOldBroadcasting},
      {"Asin", 7, 1, Yes, float_rule<Op::Asin>},
      {"Asinh", 9, 1, Yes, float_rule<Op::Asinh>},
      {"Atan", 7, 1, Yes, float_rule<Op::Atan>},
      {"Atanh", 9, 1, Yes, float_rule<Op::Atanh>},
      {"BitShift", 11, 2, Discrete, bit_shift_rule, "direction"},
      {"BitwiseAnd", 18, 2, Discrete, binary_rule<Op::And>},
      {"BitwiseNot", 18, 1, Discrete, unary_rule<Op::Not>},
      {"BitwiseOr", 18, 2, Discrete, binary_rule<Op::Or>},
      {"BitwiseXor", 18, 2, Discrete, binary_rule<Op::Xor>},
      {"Ceil", 1, 1, Steps, float_rule<Op::Ceil>},
      {"Clip", 1, "p!!", Yes, clip_rule, "max<11 min<11", "The gradient is 0 at the bounds."},
      {"Cos", 7, "A", Yes, float_rule<Op::Cos>},
      {"Cosh", 9, 1, Yes, float_rule<Op::Cosh>},
      {"Div", 1, "p.", Yes, binary_rule<Op::Div>, kOldBroadcasting},
      {"Equal", 1, 2, Discrete, binary_rule<Op::Equal>, kOldBroadcasting},
      {"Erf", 9, 1, Yes, erf_rule},
      {"Exp", 1, "p", Yes, float_rule<Op::Exp>},
      {"Floor", 1, 1, Steps, float_rule<Op::Floor>},
      {"Greater", 1, 2, Discrete, mirrored_rule<Op::Less>, kOldBroadcasting},
      {"GreaterOrEqual", 12, 2, Discrete, mirrored_rule<Op::LessEqual>},
      {"IsInf", 10, 1, Discrete, is_inf_rule, "detect_negative detect_positive"},
      {"IsNaN", 9, 1, Discrete, is_nan_rule},
      {"Less", 1, 2, Discrete, binary_rule<Op::Less>, kOldBroadcasting},
      {"LessOrEqual", 12, 2, Discrete, binary_rule<Op::LessEqual>},
      {"Log", 1, 1, Yes, float_rule<Op::Log>},
      {"Max", 1, kVariadic, Yes, variadic_rule<Op::Max>, "", "A tie splits the gradient."},
      {"Mean", 1, kVariadic, Yes, mean_rule},
      {"Min", 1, kVariadic, Yes, variadic_rule<Op::Min>, "", "A tie splits the gradient."},
      {"Mod", 10, 2, Yes, mod_rule, "fmod"},
      {"Mul", 1, "**", Yes, binary_rule<Op::Mul>, kOldBroadcasting},
      {"Neg", 1, "p", Yes, unary_rule<Op::Neg>},
      {"Not", 1, 1, Discrete, unary_rule<Op::Not>},
      {"Or", 1, 2, Discrete, binary_rule<Op::Or>, kOldBroadcasting},
      {"Pow", 1, ".!", Yes, pow_rule, kOldBroadcasting},
      {"Reciprocal", 1, 1, Yes, reciprocal_rule},
      {"Round", 11, 1, Steps, float_rule<Op::Round>},
      {"Sign", 9, 1, Steps, unary_rule<Op::Sign>},
      {"Sin", 7, "A", Yes, float_rule<Op::Sin>},
      {"Sinh", 9, 1, Yes, float_rule<Op::Sinh>},
      {"Sqrt", 1, 1, Yes, float_rule<Op::Sqrt>},
      {"Sub", 1, "+-", Yes, binary_rule<Op::Sub>, kOldBroadcasting},
      {"Sum", 1, "+~", Yes, variadic_rule<Op::Add>},
      {"Tan", 7, 1, Yes, float_rule<Op::Tan>},
      {"Where", 9, 3, Yes, where_rule},
      {"Xor", 1, 2, Discrete, binary_rule<Op::Xor>, kOldBroadcasting},
  };
  return built_rows<kRows>();
}

}  // namespace regio::rules
