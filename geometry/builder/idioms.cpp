#include "geometry/builder/idioms.hpp"

#include <array>
#include <cmath>
#include <numbers>

#include "geometry/builder/ops.hpp"

namespace regio {
namespace {

/// Coefficients from the constant term up.
using Cubic = std::array<double, 4>;
constexpr int kDeepestPolynomial = 6;

/// The number, if `value` is a constant with one element that does not raise the rank of `other`.
std::optional<double> plain_number(Value value, Value other) {
  const ValueInfo& info = value.builder().program().values[value.id()];
  if (info.role != Role::Constant || value.size() != 1 || value.rank() > other.rank()) return std::nullopt;
  if (value.dtype() != other.dtype()) return std::nullopt;
  return info.constant.to_vector<double>().front();
}

/// The operands of the function `op` that computes `y`. None if another does, or if it moves their elements.
Values operands_of(Op op, Value y) {
  const Map* map = y.builder().map_behind(y.id());
  if (map == nullptr || map->op != op) return {};
  Values operands;
  for (const Access& access : map->operands) {
    const Value operand = operands.emplace_back(&y.builder(), access.value);
    if (operand.size() != 1 && (access.at != map->target.at || operand.shape() != y.shape())) return {};
  }
  const bool only_spreads = operands.front().shape() != y.shape() && operands.back().shape() != y.shape();
  return only_spreads ? Values() : operands;
}

/// `y` as a number times another value.
std::pair<double, Value> unscaled(Value y) {
  const Values factors = operands_of(Op::Mul, y);
  for (size_t i = 0; i < factors.size(); ++i) {
    if (const std::optional<double> number = plain_number(factors[i], factors[1 - i])) return {*number, factors[1 - i]};
  }
  return {1, y};
}

std::optional<Cubic> product_of(const Cubic& a, const Cubic& b) {
  Cubic product{};
  for (size_t i = 0; i < 16; ++i) {
    const double term = a[i / 4] * b[i % 4];
    if (term != 0 && i / 4 + i % 4 >= product.size()) return std::nullopt;
    if (term != 0) product[i / 4 + i % 4] += term;
  }
  return product;
}

/// `y` as a polynomial in `x`.
std::optional<Cubic> cubic_in(Value x, Value y, int depth = 0) {
  if (y.id() == x.id()) return Cubic{0, 1};
  if (const std::optional<double> number = plain_number(y, x)) return Cubic{*number};
  for (const Op op : {Op::Add, Op::Mul, Op::Div}) {
    const Values operands = operands_of(op, y);
    if (operands.empty() || depth == kDeepestPolynomial) continue;
    const std::optional<Cubic> a = cubic_in(x, operands[0], depth + 1);
    const std::optional<Cubic> b = a ? cubic_in(x, operands[1], depth + 1) : std::nullopt;
    if (!a || !b) break;
    if (op == Op::Add) return Cubic{(*a)[0] + (*b)[0], (*a)[1] + (*b)[1], (*a)[2] + (*b)[2], (*a)[3] + (*b)[3]};
    if (op == Op::Mul) return product_of(*a, *b);
    if (*b == Cubic{(*b)[0]} && (*b)[0] != 0) return product_of(*a, {1 / (*b)[0]});
  }
  return std::nullopt;
}

/// `linear * gate`, if that is a multiple of x * (1 + erf(x / sqrt(2))) or of its form with tanh.
Value as_gelu(Value linear, Value gate) {
  const auto [gate_scale, sum] = unscaled(gate);
  const Values terms = operands_of(Op::Add, sum);
  if (terms.empty() || !is_float(gate.dtype())) return {};
  const auto [linear_scale, x] = unscaled(linear);
  const double scale = 2 * gate_scale * linear_scale;
  for (size_t i = 0; i < 4; ++i) {
    const Op op = i < 2 ? Op::Erf : Op::Tanh;
    const Values inner = plain_number(terms[1 - i % 2], x) == 1 ? operands_of(op, terms[i % 2]) : Values();
    const std::optional<Cubic> odd = inner.empty() ? std::nullopt : cubic_in(x, inner.front());
    if (!odd || (*odd)[0] != 0 || (*odd)[2] != 0) continue;
    if (op == Op::Tanh) return gelu_by_tanh(x, (*odd)[1], (*odd)[3]) * scale;
    const bool is_normal = (*odd)[3] == 0 && std::abs((*odd)[1] * std::numbers::sqrt2 - 1) < 1e-7;
    if (is_normal && x.dtype() == DType::Float32) return apply(Op::Gelu, {x}) * scale;
  }
  return {};
}

bool is_sigmoid_of(Value x, Value y) {
  const Values inner = operands_of(Op::Sigmoid, y);
  return !inner.empty() && inner.front().id() == x.id() && y.builder().gradient_override(y.id()) == nullptr;
}

Value shorter_product(Value a, Value b) {
  const std::optional<double> number = plain_number(b, a);
  if (number == 1) return a;
  if (is_sigmoid_of(a, b)) return apply(Op::Swish, {a});
  if (!number) return as_gelu(a, b);
  const auto [scale, rest] = unscaled(a);
  return *number == 0.5 && scale == 2 ? rest : Value();
}

}  // namespace

Value gelu_by_tanh(Value x, double a, double b) {
  const Value square = x * x;
  const Value gate = apply(Op::Sigmoid, {(square * (2 * b) + 2 * a) * x});
  const Value y = x * gate;
  return with_gradient(y, {x},
                       [=](Value dy) { return Values{((square * (6 * b) + 2 * a) * (y - y * gate) + gate) * dy}; });
}

Value reshaped_source(Value y) {
  const Builder& builder = y.builder();
  const Command* command = builder.command_behind(y.id());
  const Copy* view = command == nullptr ? nullptr : view_of(*command);
  if (view == nullptr || builder.gradient_override(y.id()) != nullptr) return {};
  const Value source(&y.builder(), view->source.value);
  return covers(view->source.at, source.shape()) && loops_of(view->source.at) == loops_of(view->target.at) ? source
                                                                                                           : Value();
}

Value shortcut(Op op, Value a, Value b) {
  if (op == Op::Mul) {
    const Value shorter = shorter_product(a, b);
    return shorter ? shorter : shorter_product(b, a);
  }
  if (op != Op::Div && op != Op::Pow) return {};
  const std::optional<double> number = plain_number(b, a);
  if (number == 1) return a;
  if (op == Op::Pow && number == 2) return a * a;
  if (op == Op::Pow && number == 3) return a * a * a;
  if (op == Op::Pow && number == 0.5) return sqrt(a);
  return {};
}

}  // namespace regio
