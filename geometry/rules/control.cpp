// Control flow. The branch that is taken is lowered in place. The iterations of a loop become a scan, or where they
// are few or differ in more than their data, are lowered one after another.
#include <algorithm>

#include "geometry/builder/scan.hpp"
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

bool is_plain_tensor(const Slot& slot) { return slot.value && !slot.real; }

/// For an attempt to roll a loop. If the fault is the model's, unrolling meets it again.
bool succeeds(const std::function<void()>& attempt) {
  try {
    attempt();
    return true;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Cancelled) throw;
    return false;
  }
}

void require_few_iterations(const Rule& r, int64_t count) {
  const int64_t limit = r.builder().limits().loop_iterations;
  if (count > limit)
    fail(ErrorKind::Limit, "it runs for more than the limit of {} iterations; raise Limits::loop_iterations", limit);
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

  int64_t count() const { return count_; }

  /// Gives the body's inputs from the states, and the entries of the scanned tensors.
  using Arguments = std::function<Slots(const Slots& states, const Values& entries)>;

  /// Lowers the body for one iteration.
  void step(const Slots& inputs) {
    add_to_count(1);
    const Slots outputs = r_.inline_graph(body_, inputs);
    states_ = part(outputs, 0, std::ssize(states_));
    for (size_t k = 0; k < entries_.size(); ++k) {
      Slot entry = outputs[states_.size() + k];
      if (!entry.value) fail("output {} of its body must be a tensor", states_.size() + k);
      entry.value = unsqueeze(entry.value, 0);
      entries_[k].push_back(entry);
    }
  }

  /// Lowers an iteration for each entry of `sequences` as one scan. Returns the first state after each of them; or no
  /// value, with nothing changed, if the iterations differ in their shapes, branches or random numbers.
  Value roll(const Values& sequences, const Arguments& arguments) {
    if (!std::ranges::all_of(states_, is_plain_tensor)) return {};
    const RunContext before = r_.context();
    Slots outputs;
    const auto body = [&](const Turn& in) {
      Slots states = states_;
      for (size_t k = 0; k < states.size(); ++k) states[k].value = in.states[k];
      outputs = r_.inline_graph(body_, arguments(states, in.entries));
      const auto has_moved_on = [&](const auto& update) {
        return !before.updates.contains(update.first) || before.updates.at(update.first).id() != update.second.id();
      };
      const bool has_effects =
          r_.context().draws != before.draws || std::ranges::any_of(r_.context().updates, has_moved_on);
      if (has_effects || !std::ranges::all_of(outputs, is_plain_tensor)) fail("its iterations differ");
      Turn out;
      for (const Slot& output : outputs)
        (out.states.size() < states.size() ? out.states : out.entries).push_back(output.value);
      out.entries.push_back(out.states.empty() ? in.entries.front() : out.states.front());
      return out;
    };
    Turn end{{}, sequences};
    for (const Slot& state : states_) end.states.push_back(state.value);
    if (!succeeds([&] { end = scan(end, body); })) {
      r_.context() = before;
      return {};
    }
    add_to_count(sequences.front().extent(0));
    for (size_t k = 0; k < outputs.size(); ++k) {
      const bool is_state = k < states_.size();
      outputs[k].value = is_state ? end.states[k] : end.entries[k - states_.size()];
      if (!is_state) entries_[k - states_.size()].push_back(outputs[k]);
    }
    states_ = part(outputs, 0, std::ssize(states_));
    return end.entries.back();
  }

  Slot stacked(size_t number, int64_t axis = 0, bool reversed = false) const {
    if (!entries_[number].empty()) {
      Slot all = joined(entries_[number], 0, false);
      all.value = move_axis(reversed ? flip(all.value, 0) : all.value, 0, axis);
      return all;
    }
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
  void add_to_count(int64_t more) { require_few_iterations(r_, count_ += more); }

  const Rule& r_;
  const Graph& body_;
  Slots states_;
  std::vector<Slots> entries_;  ///< For each stacked result, its parts along the first axis.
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
  builder.precompute(values);
}

/// Rolls the first `count` iterations of a Loop, and returns the condition after each; or no value.
Value roll_loop(const Rule& r, Iterations& loop, int64_t count) {
  return loop.roll({iota(r.builder(), count)}, [](Slots states, const Values& entries) {
    states.insert(states.begin(), entries[0]);
    return states;
  });
}

/// How often a Loop runs, whose first condition holds; one more than the limit if more often. Nothing if it cannot be
/// rolled. Ever longer scans are tried, of which only what leads to the condition is computed.
std::optional<int64_t> iterations_of(const Rule& r, const Iterations& start, int64_t trips) {
  const int64_t limit = r.builder().limits().loop_iterations;
  const int64_t most = std::min(trips, limit);
  for (int64_t count = std::min(most, 4 * kShortScan); count > kShortScan; count = std::min(most, 4 * count)) {
    Iterations trial = start;
    const Value conditions = roll_loop(r, trial, count);
    Integers flags;
    if (!conditions || conditions.size() != count ||
        !succeeds([&] { flags = r.builder().evaluate(conditions).cast(DType::Bool).to_vector<int64_t>(); }))
      break;
    if (const auto stop = std::ranges::find(flags, 0); stop != flags.end()) return stop - flags.begin() + 1;
    if (count == most) return trips > limit ? limit + 1 : trips;
  }
  return std::nullopt;
}

Outputs loop_rule(Rule& r) {
  Builder& builder = r.builder();
  int64_t trips = r.has_input(0) ? r.integer(0) : INT64_MAX;
  Slots initial{r.has_input(1) ? r.input(1) : builder.scalar(1, DType::Bool)};
  for (size_t number = 2; number < r.input_count(); ++number) initial.push_back(r.slots()[number]);
  Iterations loop(r, initial);
  if (trips > 0 && holds(r, initial[0].value)) {
    if (const std::optional<int64_t> count = r.has_input(1) ? iterations_of(r, loop, trips) : trips) {
      require_few_iterations(r, trips = *count);
      if (trips > kShortScan) roll_loop(r, loop, trips);
    }
  }
  ValueId known_true = kNoValue;
  while (loop.count() < trips) {
    Slots inputs = loop.states();
    const Value condition = inputs[0].value;
    if (r.has_input(1) && (!condition || condition.id() != known_true)) {
      settle_states(builder, inputs, loop.count());
      if (!holds(r, condition)) break;
      known_true = condition.id();
    }
    inputs.insert(inputs.begin(), builder.constant(Tensor::of<int64_t>({}, {loop.count()})));
    loop.step(inputs);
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

Slots scan_once(const Rule& r, const Slots& inputs, const char* directions_name) {
  const int64_t count = r.int_attr("num_scan_inputs");
  const int64_t first = std::ssize(inputs) - std::max<int64_t>(count, 0);
  if (count < 1 || first < 0) fail("num_scan_inputs = {} must lie between 1 and {}", count, inputs.size());
  const Integers axes = scan_attr(r, "scan_input_axes", count);
  const Integers backwards = scan_attr(r, directions_name, count);
  const int64_t length = inputs[first].value.extent(axes[0]);
  for (int64_t k = 1; k < count; ++k)
    require_count("each scanned axis", inputs[first + k].value.extent(axes[k]), length);

  require_few_iterations(r, length);

  Values sequences;
  for (int64_t k = 0; k < count; ++k) {
    const Value sequence = move_axis(inputs[first + k].value, axes[k], 0);
    sequences.push_back(backwards[k] != 0 ? flip(sequence, 0) : sequence);
  }
  const auto arguments = [&](Slots states, const Values& entries) {
    for (int64_t k = 0; k < count; ++k)
      states.emplace_back(entries[k], inputs[first + k].stated_type.value_or(entries[k].dtype()));
    return states;
  };
  Iterations loop(r, part(inputs, 0, first));
  if (length > kShortScan) loop.roll(sequences, arguments);
  while (loop.count() < length) {
    Values entries;
    for (const Value& sequence : sequences) entries.push_back(pick(sequence, 0, loop.count()));
    loop.step(arguments(loop.states(), entries));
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
    const Slots outputs = scan_once(r, inputs, "directions");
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
  return scan_once(r, r.slots(), "scan_input_directions");
}

}  // namespace

RuleRows control_rules() {
  using enum Gradient;
  static constexpr RuleInfo kRows[] = {
      {"If", 1, 1, Yes, if_rule, "else_branch then_branch", "Each branch has its plan."},
      {"Loop", 1, kVariadic, Yes, loop_rule, "body",
       "The plan depends on the number of iterations. Unrolled if they differ in shapes, branches or random numbers."},
      {"Scan", 8, kVariadic, Yes, scan_rule,
       "body directions<9 num_scan_inputs scan_input_axes scan_input_directions>8 scan_output_axes "
       "scan_output_directions",
       "Unrolled as Loop is. No `sequence_lens` in opset 8."},
  };
  return built_rows<kRows>();
}

}  // namespace regio::rules
