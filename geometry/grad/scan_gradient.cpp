// Only the gradients of the states go from turn to turn. For a value that every turn reads, such as a weight, the turns
// stack the factors of their contributions, and one sum over all turns follows.
//
//   forward, for t:     h = tanh(x[t] + h * w)
//   backward, for t:    d[t] = dh * (1 - h[t] * h[t]);  dh = d[t] * w
//   afterwards:         dw = sum(h[t - 1] * d[t]) over t
#include "geometry/grad/scan_gradient.hpp"

#include <map>

#include "geometry/builder/ops.hpp"

namespace regio {
namespace {

/// Visits the name and coordinates of each element that a contribution reads.
void for_each_element(Contribution& contribution, const std::function<void(ValueId&, Indices&)>& visit) {
  for (Lookup& lookup : contribution.read.lookups) visit(lookup.table, lookup.at);
  for (Element& factor : contribution.factors) {
    ValueId id = factor.value.id();
    visit(id, factor.at);
    factor.value = Value(&factor.value.builder(), id);
    for (Lookup& lookup : factor.lookups) visit(lookup.table, lookup.at);
  }
  if (contribution.condition) visit(contribution.condition->operand.value, contribution.condition->operand.at);
}

std::set<ValueId> values_within(const Scan& loop) {
  const std::vector<ValueId> parameters = parameters_of(loop);
  std::set<ValueId> values(parameters.begin(), parameters.end());
  for (const Command& command : loop.body) {
    for (const ValueId written : writes_of(command)) values.insert(written);
  }
  return values;
}

class ScanReverser {
 public:
  ScanReverser(Builder& builder, const Scan& forward, const ValueFlags& on_path)
      : builder_(builder),
        forward_(forward),
        on_path_(on_path),
        forward_values_(values_within(forward)),
        backward_{forward.length, !forward.reversed} {}

  std::vector<Contribution> run(const Values& arriving) {
    TurnGradients turn = turn_gradients(builder_, forward_, on_path_, forward_values_, seed_turn(arriving));
    give_results(turn.of_parameters);
    std::vector<ValueId> factors;
    for (Contribution& each : turn.to_outside)
      for_each_element(each, [&](ValueId id, const Indices&) { factors.push_back(id); });
    cut_out_body(factors);
    stack_forward_values(factors);
    stack_backward_values(factors);

    const Turn end = emit_scan(builder_, backward_);
    for (size_t k = 0; k < end.entries.size(); ++k) stacks_.emplace(backward_.outputs[k].entry, end.entries[k].id());
    std::vector<Contribution> all;
    for (size_t k = 0; k < carried_.size(); ++k)
      all.push_back(whole_contribution(forward_.states[carried_[k]].initial, end.states[k]));
    for (size_t k = 0; k < fed_inputs_.size(); ++k) all.push_back(whole_contribution(fed_inputs_[k], end.entries[k]));
    for (Contribution& each : turn.to_outside) all.push_back(over_all_turns(std::move(each)));
    return all;
  }

 private:
  Value value(ValueId id) const { return {&builder_, id}; }
  Value placeholder_like(ValueId id) const { return builder_.placeholder(value(id).dtype(), value(id).shape()); }
  Value or_zeros(Value gradient, ValueId of) const {
    return gradient ? gradient : full(builder_, value(of).shape(), 0, value(of).dtype());
  }

  /// Gives the backward scan its states and inputs, and returns what arrives at each result of a turn.
  Values seed_turn(const Values& arriving) {
    Values seeds(arriving.size());
    for (size_t k = 0; k < forward_.states.size(); ++k) {
      const ValueId current = forward_.states[k].current;
      if (!on_path_[current] && !arriving[k]) continue;
      seeds[k] = placeholder_like(current);
      backward_.states.push_back({or_zeros(arriving[k], current).id(), seeds[k].id()});
      carried_.push_back(k);
    }
    for (size_t k = forward_.states.size(); k < arriving.size(); ++k) {
      if (!arriving[k]) continue;
      seeds[k] = placeholder_like(forward_.outputs[k - forward_.states.size()].entry);
      backward_.inputs.push_back({arriving[k].id(), seeds[k].id()});
    }
    return seeds;
  }

  void give_results(const Values& of_parameters) {
    for (size_t k = 0; k < carried_.size(); ++k)
      backward_.states[k].next = or_zeros(of_parameters[carried_[k]], backward_.states[k].current).id();
    for (size_t k = 0; k < forward_.inputs.size(); ++k) {
      const Value gradient = of_parameters[forward_.states.size() + k];
      if (!gradient) continue;
      backward_.outputs.push_back({kNoValue, gradient.id()});
      fed_inputs_.push_back(forward_.inputs[k].whole);
    }
  }

  void cut_out_body(const std::vector<ValueId>& factors) {
    std::set<ValueId> parameters = forward_values_;
    for (const ValueId parameter : parameters_of(backward_)) parameters.insert(parameter);
    std::vector<ValueId> results = results_of(backward_);
    results.insert(results.end(), factors.begin(), factors.end());
    backward_.body = commands_between(builder_, parameters, results);
  }

  /// Has the forward scan stack those of its values that are needed here, and the backward one step through them.
  void stack_forward_values(const std::vector<ValueId>& factors) {
    std::set<ValueId> read;
    for (const ValueId id : reads_of(Command{backward_})) {
      if (forward_values_.contains(id)) read.insert(id);
    }
    std::set<ValueId> needed = read;
    needed.insert(factors.begin(), factors.end());
    for (const Scan::Stack& input : forward_.inputs) stacks_.emplace(input.entry, input.whole);
    for (const Scan::Stack& output : forward_.outputs) {
      if (forward_values_.contains(output.entry)) stacks_.emplace(output.entry, output.whole);
    }
    Scan again = forward_;
    again.outputs.clear();
    for (const ValueId id : needed) {
      if (forward_values_.contains(id) && !stacks_.contains(id)) again.outputs.push_back({kNoValue, id});
    }
    const Values stacks = emit_scan(builder_, again).entries;
    for (size_t k = 0; k < stacks.size(); ++k) stacks_.emplace(again.outputs[k].entry, stacks[k].id());
    for (const ValueId id : read) backward_.inputs.push_back({stacks_.at(id), id});
  }

  void stack_backward_values(const std::vector<ValueId>& factors) {
    for (const Scan::Stack& input : backward_.inputs) stacks_.emplace(input.entry, input.whole);
    std::set<ValueId> unstacked = values_within(backward_);
    for (const Scan::Stack& output : backward_.outputs) unstacked.erase(output.entry);
    for (const ValueId id : factors) {
      if (unstacked.erase(id) > 0 && !stacks_.contains(id)) backward_.outputs.push_back({kNoValue, id});
    }
  }

  Contribution over_all_turns(Contribution contribution) const {
    const Loop turn = new_loop(forward_.length);
    contribution.repeated.push_back(turn);
    const auto stacked = [&](ValueId& id, Indices& at) {
      const auto stack = stacks_.find(id);
      if (stack == stacks_.end()) return;
      id = stack->second;
      at.insert(at.begin(), turn);
    };
    for (Element& factor : contribution.factors) {
      for (Lookup& lookup : factor.lookups) lookup.axis += stacks_.contains(factor.value.id()) ? 1 : 0;
    }
    for_each_element(contribution, stacked);
    return contribution;
  }

  Builder& builder_;
  const Scan& forward_;
  const ValueFlags& on_path_;
  std::set<ValueId> forward_values_;
  Scan backward_;
  std::vector<size_t> carried_;        ///< For each backward state, the number of its forward one.
  std::vector<ValueId> fed_inputs_;    ///< For each of the first backward outputs, the input whose gradient it is.
  std::map<ValueId, ValueId> stacks_;  ///< For a value of a turn, the value that holds it for all turns.
};

}  // namespace

Contribution whole_contribution(ValueId to, Value gradient) {
  const Indices i = indices(gradient.shape());
  return {Access{to, i}, {gradient(i)}};
}

std::vector<Contribution> scan_gradient(Builder& builder, const Scan& forward, const ValueFlags& on_path,
                                        const Values& arriving) {
  return ScanReverser(builder, forward, on_path).run(arriving);
}

}  // namespace regio
