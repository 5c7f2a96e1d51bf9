// Control flow. The branch that is taken and the iterations that run are lowered in place, so a gradient passes as
// through any other nodes.
#include <algorithm>

#include "geometry/rules/common.hpp"

namespace regio::rules {
namespace {

bool holds(const Rule& r, Value condition) {
  if (!condition || condition.size() != 1) fail("a condition must be a tensor of one element");
  return r.builder().evaluate(condition).to_vector<double>()[0] != 0;
}

Outputs if_rule(Rule& r) {
  return r.inline_graph(r.graph_attr(holds(r, r.input(0)) ? "then_branch" : "else_branch"), {});
}

/// The state of a Loop or Scan. Its body's outputs are the next states, then one entry of each stacked result.
class Iterations {
 public:
  Iterations(const Rule& r, Slots initial) : r_(r), body_(r.graph_attr("body")), states_(std::move(initial)) {
    if (body_.outputs.size() < states_.size()) {
      fail("its body must have {} outputs or more, but has {}", states_.size(), body_.outputs.size());
    }
    entries_.resize(body_.outputs.size() - states_.size());
  }

  const Slots& states() const { return states_; }
  size_t stack_count() const { return entries_.size(); }

  /// Lowers the body for the inputs `before`, the states and `after`.
  void step(Slots before, const Slots& after) {
    const int64_t limit = r_.builder().limits().loop_iterations;
    if (++count_ > limit) fail(ErrorKind::Limit, "it runs for more than the limit of {} iterations", limit);
    before.insert(before.end(), states_.begin(), states_.end());
    before.insert(before.end(), after.begin(), after.end());
    const Slots outputs = r_.inline_graph(body_, before);
    states_ = part(outputs, 0, std::ssize(states_));
    for (size_t k = 0; k < entries_.size(); ++k) {
      entries_[k].push_back(outputs[states_.size() + k]);
      if (!entries_[k].back().value) fail("output {} of its body must be a tensor", states_.size() + k);
    }
  }

  Slot stacked(size_t number, int64_t axis = 0, bool reversed = false) const {
    Slots entries = entries_[number];
    if (reversed) std::reverse(entries.begin(), entries.end());
    if (!entries.empty()) return joined(entries, axis, true);
    // No iteration ran, so only the body's declaration can tell the shape.
    const Port& port = body_.outputs[states_.size() + number];
    Shape shape{0};
    for (const Dimension& dimension : port.shape.value_or(std::vector<Dimension>{})) {
      shape.push_back(std::max<int64_t>(dimension.extent, 0));
    }
    const DType type = port.type.value_or(DType::Float32);
    return {move_axis(full(r_.builder(), shape, 0, computed_type(type)), 0, axis), type};
  }

 private:
  const Rule& r_;
  const Graph& body_;
  Slots states_;
  std::vector<Slots> entries_;
  int64_t count_ = 0;
};

/// Computes the states now, so that later conditions need not start from the first iteration again. States that
/// depend on inputs tie the plan to them, so that is done only for a long loop whose condition does too.
void settle_states(Builder& builder, const Slots& states, int64_t iteration) {
  constexpr int64_t kShortLoop = 64;
  if (iteration < kShortLoop || !states[0].value) return;
  const bool fixed = builder.is_constant(states[0].value);
  Values values;
  for (const Slot& state : states) {
    if (state.value && (!fixed || builder.is_constant(state.value))) values.push_back(state.value);
  }
  builder.evaluate(values);
}

Outputs loop_rule(Rule& r) {
  Builder& builder = r.builder();
  const int64_t trips = r.has_input(0) ? r.integer(0) : INT64_MAX;
  Slots initial{r.has_input(1) ? r.input(1) : builder.scalar(1, DType::Bool)};
  for (size_t number = 2; number < r.input_count(); ++number) initial.push_back(r.slots()[number]);
  Iterations loop(r, initial);
  ValueId known_true = kNoValue;
  for (int64_t i = 0; i < trips; ++i) {
    const Value condition = loop.states()[0].value;
    if (r.has_input(1) && (!condition || condition.id() != known_true)) {
      settle_states(builder, loop.states(), i);
      if (!holds(r, condition)) break;
      known_true = condition.id();
    }
    loop.step({builder.constant(Tensor::of<int64_t>({}, {i}))}, {});
  }
  Slots outputs = part(loop.states(), 1, std::ssize(initial));
  for (size_t k = 0; k < loop.stack_count(); ++k) outputs.push_back(loop.stacked(k));
  return outputs;
}

Integers scan_attr(const Rule& r, const char* name, size_t count) {
  Integers list = r.ints_attr(name, Integers(count));
  require_count(name, list.size(), count);
  return list;
}

Slots scan(const Rule& r, const Slots& inputs, const char* directions_name) {
  const int64_t count = r.int_attr("num_scan_inputs");
  const int64_t first = std::ssize(inputs) - std::max<int64_t>(count, 0);
  if (count < 1 || first < 0) fail("num_scan_inputs = {} must lie between 1 and {}", count, inputs.size());
  const Integers axes = scan_attr(r, "scan_input_axes", count);
  const Integers backwards = scan_attr(r, directions_name, count);
  const int64_t length = inputs[first].value.extent(axes[0]);
  for (int64_t k = 1; k < count; ++k)
    require_count("each scanned axis", inputs[first + k].value.extent(axes[k]), length);

  Iterations loop(r, part(inputs, 0, first));
  for (int64_t t = 0; t < length; ++t) {
    Slots entries = part(inputs, first, first + count);
    for (int64_t k = 0; k < count; ++k)
      entries[k] = entry_of(entries[k], axes[k], backwards[k] != 0 ? length - 1 - t : t);
    loop.step({}, entries);
  }
  const Integers output_axes = scan_attr(r, "scan_output_axes", loop.stack_count());
  const Integers reversed = scan_attr(r, "scan_output_directions", loop.stack_count());
  Slots outputs = loop.states();
  for (size_t k = 0; k < loop.stack_count(); ++k) outputs.push_back(loop.stacked(k, output_axes[k], reversed[k] != 0));
  return outputs;
}

/// In opset 8, every tensor has a batch axis first.
Slots batched_scan(const Rule& r) {
  if (r.has_input(0)) fail(ErrorKind::Unsupported, "sequence_lens is not supported. Export with opset 9 or later");
  const int64_t batch = r.input(1, 1).extent(0);
  if (batch < 1 || batch > r.builder().limits().loop_iterations) fail("cannot scan a batch of {}", batch);
  std::vector<Slots> results;
  for (int64_t n = 0; n < batch; ++n) {
    Slots inputs;
    for (size_t number = 1; number < r.input_count(); ++number) {
      require_count("each batch axis", r.input(number, 1).extent(0), batch);
      inputs.push_back(entry_of(r.slot(number), 0, n));
    }
    const Slots outputs = scan(r, inputs, "directions");
    results.resize(outputs.size());
    for (size_t k = 0; k < outputs.size(); ++k) results[k].push_back(outputs[k]);
  }
  Slots outputs;
  for (const Slots& entries : results) outputs.push_back(joined(entries, 0, true));
  return outputs;
}

Outputs scan_rule(Rule& r) {
  if (r.opset() < 9) return batched_scan(r);
  r.inputs();
  return scan(r, r.slots(), "scan_input_directions");
}

}  // namespace

RuleRows control_rules() {
  using enum Gradient;
  static constexpr RuleInfo kRows[] = {
      {"If", 1, 1, Yes, if_rule, "The plan depends on the condition."},
      {"Loop", 1, kVariadic, Yes, loop_rule, "Unrolled. The plan depends on the trip count and the conditions."},
      {"Scan", 8, kVariadic, Yes, scan_rule, "Unrolled. No `sequence_lens` in opset 8."},
  };
  return kRows;
}

}  // namespace regio::rules
