// Recurrent layers, unrolled over time.
#include <algorithm>

#include "geometry/rules/activation.hpp"

namespace regio::rules {
namespace {

struct GateFunction {
  std::string_view name;
  int parameters;
  double alpha;
  double beta;
  Value (*function)(Value x, double alpha, double beta);
};

constexpr GateFunction kGateFunctions[] = {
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
};

/// The node's activations with their parameters: as many as `defaults` for each direction.
std::vector<GateFunction> gate_functions(const Rule& r, const std::vector<std::string>& defaults, size_t directions) {
  std::vector<std::string> names = r.strings_attr("activations");
  const size_t count = directions * defaults.size();
  if (names.empty()) {
    for (size_t k = 0; k < count; ++k) names.push_back(defaults[k % defaults.size()]);
  }
  if (names.size() < count) require_count("activations", names.size(), count);
  const std::vector<double> alphas = r.floats_attr("activation_alpha");
  const std::vector<double> betas = r.floats_attr("activation_beta");
  auto alpha = alphas.begin();
  auto beta = betas.begin();
  std::vector<GateFunction> functions;
  for (const std::string& name : names) {
    const auto* found = std::ranges::find(kGateFunctions, name, &GateFunction::name);
    if (found == std::end(kGateFunctions)) fail("activation \"{}\" is unknown", name);
    functions.push_back(*found);
    if (found->parameters > 0 && alpha != alphas.end()) functions.back().alpha = *alpha++;
    if (found->parameters > 1 && beta != betas.end()) functions.back().beta = *beta++;
  }
  return functions;
}

/// x times the transpose of w, over the last axis of each.
Value project(Value x, Value w) {
  const Indices i = indices(x.shape());
  const Index m = index(w.extent(0));
  return contract(with_entry(i, x.rank() - 1, m), {i.back()}, x(i), w({m, i.back()}));
}

/// One direction of a layer.
struct Cell {
  const Rule& r;
  int64_t direction;
  int64_t width;
  const GateFunction* functions;
  Value recurrence;       ///< [gates * width, width]
  Value recurrence_bias;  ///< Only where it cannot join the input's bias.

  Value gate(Value all, int64_t number) const { return slice(all, -1, number * width, width); }

  Value activate(size_t number, Value x) const {
    const GateFunction& f = functions[number];
    if (number < 2 && r.has_attr("clip")) x = clamp(x, -r.float_attr("clip"), r.float_attr("clip"));
    return f.function(x, f.alpha, f.beta);
  }
};

/// Gives the next states, the hidden one first. `input` is the projected input, with its bias.
using CellStep = Values (*)(const Cell& cell, Value input, const Values& states);

Values rnn_step(const Cell& cell, Value input, const Values& states) {
  return {cell.activate(0, input + project(states[0], cell.recurrence))};
}

Values gru_step(const Cell& cell, Value input, const Values& states) {
  const Value h = states[0];
  const bool linear_first = cell.r.bool_attr("linear_before_reset");
  Value mixed = project(h, linear_first ? cell.recurrence : slice(cell.recurrence, 0, 0, 2 * cell.width));
  if (cell.recurrence_bias) mixed = mixed + cell.recurrence_bias;
  const Value update = cell.activate(0, cell.gate(input, 0) + cell.gate(mixed, 0));
  const Value reset = cell.activate(0, cell.gate(input, 1) + cell.gate(mixed, 1));
  const Value recalled = linear_first ? reset * cell.gate(mixed, 2)
                                      : project(reset * h, slice(cell.recurrence, 0, 2 * cell.width, cell.width));
  return {(1 - update) * cell.activate(1, cell.gate(input, 2) + recalled) + update * h};
}

Values lstm_step(const Cell& cell, Value input, const Values& states) {
  const Value all = input + project(states[0], cell.recurrence);
  const auto opening = [&](int64_t number, Value memory) {
    const Value x = cell.gate(all, number);
    if (!cell.r.has_input(7)) return cell.activate(0, x);
    return cell.activate(0, x + memory * cell.gate(pick(cell.r.input(7), 0, cell.direction), number));
  };
  const Value admit = opening(0, states[1]);
  const Value keep = cell.r.bool_attr("input_forget") ? 1 - admit : opening(2, states[1]);
  const Value memory = keep * states[1] + admit * cell.activate(1, cell.gate(all, 3));
  return {opening(1, memory) * cell.activate(2, memory), memory};
}

struct CellKind {
  int64_t gates;
  size_t states;
  std::vector<std::string> activations;
  CellStep step;
};

/// Runs over `inputs`, which is [time, batch, gates * width]. Returns every hidden state, then the last states.
Values unroll(const Cell& cell, CellStep step, Value inputs, Values states, bool backwards) {
  const Rule& r = cell.r;
  const int64_t length = inputs.extent(0);
  const Value lengths = r.has_input(4) ? unsqueeze(r.shaped_input(4, {inputs.extent(1)}), 1) : Value();
  Values history(length);
  for (int64_t done = 0; done < length; ++done) {
    const int64_t t = backwards ? length - 1 - done : done;
    Values next = step(cell, pick(inputs, 0, t), states);
    history[t] = next[0];
    if (lengths) {
      const Value live = less(static_cast<double>(t), lengths);
      history[t] = select(live, next[0], 0);
      for (size_t k = 0; k < states.size(); ++k) next[k] = select(live, next[k], states[k]);
    }
    states = std::move(next);
  }
  const Value all =
      length > 0 ? stack(history, 0) : full(r.builder(), {0, inputs.extent(1), cell.width}, 0, inputs.dtype());
  states.insert(states.begin(), all);
  return states;
}

Values recurrent_layer(const Rule& r, const CellKind& kind) {
  const bool batch_first = r.bool_attr("layout");
  const Value x = batch_first ? move_axis(r.float_input(0, 3, 3), 1, 0) : r.float_input(0, 3, 3);
  if (x.extent(0) > r.builder().limits().loop_iterations) {
    fail(ErrorKind::Limit, "{} time steps exceed the limit of {}", x.extent(0), r.builder().limits().loop_iterations);
  }
  const std::string_view way = r.choice_attr("direction", {"forward", "reverse", "bidirectional"});
  const int64_t directions = way == "bidirectional" ? 2 : 1;
  const int64_t batch = x.extent(1);
  const int64_t width = r.input(2, 3, 3).extent(2);
  if (r.int_attr("hidden_size", width) != width) fail("hidden_size must be {}, as in the weights", width);
  const int64_t rows = checked_mul(kind.gates, width);
  const Value weights = r.shaped_input(1, {directions, rows, x.extent(2)});
  const Value recurrences = r.shaped_input(2, {directions, rows, width});
  if (r.has_input(7)) r.shaped_input(7, {directions, 3 * width});
  const std::vector<GateFunction> functions = gate_functions(r, kind.activations, directions);

  std::vector<Values> results(1 + kind.states);
  for (int64_t d = 0; d < directions; ++d) {
    Cell cell{r, d, width, &functions[d * kind.activations.size()], pick(recurrences, 0, d)};
    Value inputs = project(x, pick(weights, 0, d));
    if (r.has_input(3)) {
      const Value biases = pick(r.shaped_input(3, {directions, 2 * rows}), 0, d);
      const Value first = slice(biases, 0, 0, rows);
      const Value second = slice(biases, 0, rows, rows);
      if (kind.step == gru_step && r.bool_attr("linear_before_reset")) cell.recurrence_bias = second;
      inputs = inputs + (cell.recurrence_bias ? first : first + second);
    }
    Values states;
    for (size_t number = 5; states.size() < kind.states; ++number) {
      const Shape shape = batch_first ? Shape{batch, directions, width} : Shape{directions, batch, width};
      states.push_back(r.has_input(number) ? pick(r.shaped_input(number, shape), batch_first ? 1 : 0, d)
                                           : full(r.builder(), {batch, width}, 0, x.dtype()));
    }
    const Values outputs = unroll(cell, kind.step, inputs, states, way == "reverse" || d == 1);
    for (size_t k = 0; k < outputs.size(); ++k) results[k].push_back(outputs[k]);
  }
  Values outputs{batch_first ? move_axis(stack(results[0], 1), 2, 0) : stack(results[0], 1)};
  for (size_t k = 1; k < results.size(); ++k) outputs.push_back(stack(results[k], batch_first ? 1 : 0));
  return outputs;
}

Outputs rnn_rule(Rule& r) { return recurrent_layer(r, {1, 1, {"Tanh"}, rnn_step}); }
Outputs gru_rule(Rule& r) { return recurrent_layer(r, {3, 1, {"Sigmoid", "Tanh"}, gru_step}); }
Outputs lstm_rule(Rule& r) { return recurrent_layer(r, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, lstm_step}); }

}  // namespace

RuleRows recurrent_rules() {
  using enum Gradient;
  static constexpr RuleInfo kRows[] = {
      {"GRU", 1, 6, Yes, gru_rule, "Unrolled."},
      {"LSTM", 1, 8, Yes, lstm_rule, "Unrolled."},
      {"RNN", 1, 6, Yes, rnn_rule, "Unrolled."},
  };
  return kRows;
}

}  // namespace regio::rules
