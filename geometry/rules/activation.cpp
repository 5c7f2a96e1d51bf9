#include "geometry/rules/activation.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "geometry/builder/idioms.hpp"
#include "geometry/builder/softmax.hpp"

namespace regio::rules {
namespace {

constexpr double kSeluAlpha = 1.6732632423543772;
constexpr double kSeluGamma = 1.0507009873554805;

Outputs relu_rule(Rule& r) { return relu(r.input(0)); }
Outputs sigmoid_rule(Rule& r) { return sigmoid(r.float_input(0)); }
Outputs tanh_rule(Rule& r) { return tanh(r.float_input(0)); }
Outputs softplus_rule(Rule& r) { return softplus(r.float_input(0)); }
Outputs softsign_rule(Rule& r) { return softsign(r.float_input(0)); }
Outputs elu_rule(Rule& r) { return elu(r.float_input(0), r.float_attr("alpha", 1)); }
Outputs leaky_relu_rule(Rule& r) { return leaky_relu(r.float_input(0), r.float_attr("alpha", 0.01)); }
Outputs thresholded_relu_rule(Rule& r) { return thresholded_relu(r.float_input(0), r.float_attr("alpha", 1)); }

Outputs selu_rule(Rule& r) {
  return r.float_attr("gamma", kSeluGamma) * elu(r.float_input(0), r.float_attr("alpha", kSeluAlpha));
}

Outputs celu_rule(Rule& r) {
  const Value x = r.float_input(0);
  const double alpha = r.float_attr("alpha", 1);
  if (alpha == 0) fail("alpha must not be 0");
  const Value positive = less(0, x);
  return select(positive, x, alpha * apply(Op::Expm1, {select(positive, 0, x) / alpha}));
}

Outputs prelu_rule(Rule& r) {
  const Value x = r.input(0);
  const Value slope = r.input(1);
  const bool per_channel = r.opset() < 7 && slope.rank() == 1 && x.rank() > 1;
  return leaky_relu(x, fitted(per_channel ? along(slope, 1, x.rank()) : slope, x.shape(), "slope"));
}

Outputs hard_sigmoid_rule(Rule& r) {
  return hard_sigmoid(r.float_input(0), r.float_attr("alpha", 0.2), r.float_attr("beta", 0.5));
}

Outputs hard_swish_rule(Rule& r) { return hard_swish(r.float_input(0)); }

Outputs swish_rule(Rule& r) {
  const Value x = r.float_input(0);
  return x * sigmoid(x * r.float_attr("alpha", 1));
}

Outputs mish_rule(Rule& r) {
  const Value x = r.float_input(0);
  return x * tanh(softplus(x));
}

Outputs gelu_rule(Rule& r) {
  const Value x = r.float_input(0);
  return r.choice_attr("approximate", {"none", "tanh"}) == "none" ? apply(Op::Gelu, {x}) : fast_gelu(x);
}

Outputs shrink_rule(Rule& r) {
  const DType type = r.input(0).dtype();
  const Value x = cast(r.input(0), is_float(type) ? type : DType::Float64);
  const double bias = r.float_attr("bias", 0);
  const double bound = r.float_attr("lambd", 0.5);
  return cast(select(less(x, -bound), x + bias, select(less(bound, x), x - bias, 0)), type);
}

Value log_softmax_in_mode(const Rule& r, Value x, int64_t axis) {
  return r.context().mode == Mode::AsExported ? log_softmax(x, axis) : safe_log_softmax(x, axis);
}

Value hardmax(const Rule& /*r*/, Value x, int64_t axis) {
  const Indices i = indices(x.shape());
  const Value winner = extreme(Combine::Max, with_entry(i, axis, index(1)), {i[axis]}, x(i)).winner;
  return cast(equal(cast(winner, DType::Int64), coordinate(x.builder(), x.shape(), axis)), x.dtype());
}

/// Before opset 13, all the axes from `axis` on form one row.
template <Value (*kFunction)(const Rule&, Value, int64_t)>
Outputs row_rule(Rule& r) {
  const Value x = r.float_input(0, 1);
  const int64_t axis = normalized_axis(r.int_attr("axis", r.opset() < 13 && x.rank() > 1 ? 1 : -1), x.rank());
  if (r.opset() >= 13 || axis == x.rank() - 1) return kFunction(r, x, axis);
  Shape rows = part(x.shape(), 0, axis);
  rows.push_back(element_count(part(x.shape(), axis, x.rank())));
  return reshape(kFunction(r, reshape(x, rows), axis), x.shape());
}

}  // namespace

Value softmax_in_mode(const Rule& r, Value x, int64_t axis) {
  return r.context().mode == Mode::AsExported ? softmax(x, axis) : safe_softmax(x, axis);
}

Value fast_gelu(Value x) {
  const double slope = std::sqrt(2 / std::numbers::pi);
  return gelu_by_tanh(x, slope, slope * 0.044715);
}

NamedActivation named_activation(std::string_view name) {
  static constexpr NamedActivation kActivations[] = {
      {"Sigmoid", 0, 0, 0, [](Value x, double, double) { return sigmoid(x); }},
      {"Tanh", 0, 0, 0, [](Value x, double, double) { return tanh(x); }},
      {"Relu", 0, 0, 0, [](Value x, double, double) { return relu(x); }},
      {"Softsign", 0, 0, 0, [](Value x, double, double) { return softsign(x); }},
      {"Softplus", 0, 0, 0, [](Value x, double, double) { return softplus(x); }},
      {"LeakyRelu", 1, 0.01, 0, [](Value x, double alpha, double) { return leaky_relu(x, alpha); }},
      {"ThresholdedRelu", 1, 1, 0, [](Value x, double alpha, double) { return thresholded_relu(x, alpha); }},
      {"Elu", 1, 1, 0, [](Value x, double alpha, double) { return elu(x, alpha); }},
      {"Affine", 2, 1, 0, [](Value x, double alpha, double beta) { return alpha * x + beta; }},
      {"ScaledTanh", 2, 1, 1, [](Value x, double alpha, double beta) { return alpha * tanh(beta * x); }},
      {"HardSigmoid", 2, 0.2, 0.5, hard_sigmoid},
      {"HardSwish", 0, 0, 0, [](Value x, double, double) { return hard_swish(x); }},
      {"Clip", 2, -kInfinity, kInfinity, [](Value x, double low, double high) { return clamp(x, low, high); }},
      {"Selu", 2, kSeluAlpha, kSeluGamma, [](Value x, double alpha, double gamma) { return gamma * elu(x, alpha); }},
  };
  const auto* found = std::ranges::find(kActivations, name, &NamedActivation::name);
  if (found == std::end(kActivations)) fail(ErrorKind::Unsupported, "activation \"{}\" is unknown", name);
  return *found;
}

RuleRows activation_rules() {
  using enum Gradient;
  static constexpr RuleInfo kRows[] = {
      {"Celu", 12, 1, Yes, celu_rule, "alpha"},
      {"Elu", 1, 1, Yes, elu_rule, "alpha"},
      {"Gelu", 20, 1, Yes, gelu_rule, "approximate"},
      {"HardSigmoid", 1, 1, Yes, hard_sigmoid_rule, "alpha beta"},
      {"HardSwish", 14, 1, Yes, hard_swish_rule},
      {"Hardmax", 1, 1, Discrete, row_rule<hardmax>, "axis"},
      {"LeakyRelu", 1, 1, Yes, leaky_relu_rule, "alpha"},
      {"LogSoftmax", 1, "a", Yes, row_rule<log_softmax_in_mode>, "axis"},
      {"Mish", 18, 1, Yes, mish_rule},
      {"PRelu", 1, ".g", Yes, prelu_rule},
      {"Relu", 1, "p", Yes, relu_rule},
      {"Selu", 1, 1, Yes, selu_rule, "alpha gamma"},
      {"Shrink", 9, 1, Yes, shrink_rule, "bias lambd"},
      {"Sigmoid", 1, "a", Yes, sigmoid_rule},
      {"Softmax", 1, "a", Yes, row_rule<softmax_in_mode>, "axis"},
      {"Softplus", 1, "p", Yes, softplus_rule},
      {"Softsign", 1, 1, Yes, softsign_rule},
      {"Swish", 24, 1, Yes, swish_rule, "alpha"},
      {"Tanh", 1, "p", Yes, tanh_rule},
      {"ThresholdedRelu", 10, 1, Yes, thresholded_relu_rule, "alpha"},
  };
  return built_rows<kRows>();
}

}  // namespace regio::rules
