// Recurrent layers. The inputs of all time steps are projected at once, and a scan does the rest.
#include <algorithm>

#include "geometry/builder/scan.hpp"
#include "geometry/rules/activation.hpp"

namespace regio::rules {
namespace {

/// The node's activations with their parameters: as many as `defaults` for each direction.
std::vector<NamedActivation> gate_functions(const Rule& r, const std::vector<std::string>& defaults,
                                            size_t directions) {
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
  std::vector<NamedActivation> functions;
  for (const std::string& name : names) {
    NamedActivation& function = functions.emplace_back(named_activation(name));
    if (function.parameters > 0 && alpha != alphas.end()) function.alpha = *alpha++;
    if (function.parameters > 1 && beta != betas.end()) function.beta = *beta++;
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
  const NamedActivation* functions;
  Value (*rounded)(Value);  ///< What a product makes of its input. Null for nothing.
  Value recurrence;         ///< [gates * width, width]
  Value recurrence_bias;    ///< Only where it cannot join the input's bias.

  Value gate(Value all, int64_t number) const { return slice(all, -1, number * width, width); }

  Value activate(size_t number, Value x) const {
    const NamedActivation& f = functions[number];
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
  const Value all = input + project(cell.rounded != nullptr ? cell.rounded(states[0]) : states[0], cell.recurrence);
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
Values run_over_time(const Cell& cell, CellStep step, Value inputs, const Values& initial, bool backwards) {
  const Rule& r = cell.r;
  const Value lengths = r.has_input(4) ? unsqueeze(r.shaped_input(4, {inputs.extent(1)}), 1) : Value();
  Values sequences{inputs};
  if (lengths) sequences.push_back(iota(r.builder(), inputs.extent(0), lengths.dtype()));
  const auto time_step = [&](const Turn& in) {
    Values next = step(cell, in.entries[0], in.states);
    if (!lengths) return Turn{next, Values{next[0]}};
    const Value live = less(in.entries[1], lengths);
    const Value shown = select(live, next[0], 0);
    for (size_t k = 0; k < next.size(); ++k) next[k] = select(live, next[k], in.states[k]);
    return Turn{next, Values{shown}};
  };
  Turn end = scan({initial, sequences}, time_step, backwards);
  end.states.insert(end.states.begin(), end.entries[0]);
  return end.states;
}

Values recurrent_layer(const Rule& r, const CellKind& kind, Value (*rounded)(Value) = nullptr) {
  const bool batch_first = r.bool_attr("layout");
  const Value x = batch_first ? move_axis(r.float_input(0, 3, 3), 1, 0) : r.float_input(0, 3, 3);
  if (x.extent(0) > r.builder().limits().loop_iterations) {
    fail(ErrorKind::Limit, "{} time steps exceed the limit of {}; raise Limits::loop_iterations", x.extent(0),
         r.builder().limits().loop_iterations);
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
  const std::vector<NamedActivation> functions = gate_functions(r, kind.activations, directions);

  std::vector<Values> results(1 + kind.states);
  for (int64_t d = 0; d < directions; ++d) {
    Cell cell{r, d, width, &functions[d * kind.activations.size()], rounded, pick(recurrences, 0, d)};
    Value inputs = project(rounded != nullptr ? rounded(x) : x, pick(weights, 0, d));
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
    const Values outputs = run_over_time(cell, kind.step, inputs, states, way == "reverse" || d == 1);
    for (size_t k = 0; k < outputs.size(); ++k) results[k].push_back(outputs[k]);
  }
  Values outputs{batch_first ? move_axis(stack(results[0], 1), 2, 0) : stack(results[0], 1)};
  for (size_t k = 1; k < results.size(); ++k) outputs.push_back(stack(results[k], batch_first ? 1 : 0));
  return outputs;
}

Outputs rnn_rule(Rule& r) { return recurrent_layer(r, {1, 1, {"Tanh"}, rnn_step}); }
Outputs gru_rule(Rule& r) { return recurrent_layer(r, {3, 1, {"Sigmoid", "Tanh"}, gru_step}); }
Outputs lstm_rule(Rule& r) { return lstm(r, nullptr); }

}  // namespace

Values lstm(const Rule& r, Value (*rounded)(Value)) {
  return recurrent_layer(r, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, lstm_step}, rounded);
}

RuleRows recurrent_rules() {
  using enum Gradient;
  static constexpr RuleInfo kRows[] = {
      {"GRU", 1, "xwwb..", Yes, gru_rule,
       "activation_alpha activation_beta activations clip direction hidden_size layout linear_before_reset "
       "output_sequence"},
      {"LSTM", 1, "xwwb...g", Yes, lstm_rule,
       "activation_alpha activation_beta activations clip direction hidden_size input_forget layout output_sequence"},
      {"RNN", 1, "xwwb..", Yes, rnn_rule,
       "activation_alpha activation_beta activations clip direction hidden_size layout output_sequence"},
  };
  return built_rows<kRows>();
}

}  // namespace regio::rules
