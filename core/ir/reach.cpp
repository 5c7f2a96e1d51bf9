#include "core/ir/reach.hpp"

#include <algorithm>
#include <utility>

namespace regio {
namespace {

/// Returns whether that changed anything.
bool pass_flag(ValueFlags& flags, ValueId from, ValueId to) {
  if (!flags[from] || flags[to]) return false;
  flags[to] = true;
  return true;
}

void flag_down_through(const Scan& scan, ValueFlags& flags, const Dependencies& dependencies) {
  for (const Scan::State& state : scan.states) pass_flag(flags, state.initial, state.current);
  for (const Scan::Stack& input : scan.inputs) pass_flag(flags, input.whole, input.entry);
  for (bool grows = true; std::exchange(grows, false);) {
    flag_downstream(scan.body, flags, dependencies);
    for (const Scan::State& state : scan.states) grows |= pass_flag(flags, state.next, state.current);
  }
  for (const Scan::State& state : scan.states) pass_flag(flags, state.next, state.last);
  for (const Scan::Stack& output : scan.outputs) pass_flag(flags, output.entry, output.whole);
}

void flag_up_through(const Scan& scan, ValueFlags& flags, const Dependencies& dependencies) {
  for (const Scan::State& state : scan.states) pass_flag(flags, state.last, state.current);  // a state is kept whole
  for (const Scan::Stack& output : scan.outputs) pass_flag(flags, output.whole, output.entry);
  for (bool grows = true; std::exchange(grows, false);) {
    flag_upstream(scan.body, flags, dependencies);
    for (const Scan::State& state : scan.states) grows |= pass_flag(flags, state.current, state.next);
  }
  for (const Scan::State& state : scan.states) pass_flag(flags, state.current, state.initial);
  for (const Scan::Stack& input : scan.inputs) pass_flag(flags, input.entry, input.whole);
}

}  // namespace

bool any_flagged(const std::vector<ValueId>& values, const ValueFlags& flags) {
  return std::ranges::any_of(values, [&](ValueId value) { return flags[value]; });
}

void flag_downstream(std::span<const Command> commands, ValueFlags& flags, const Dependencies& dependencies) {
  for (const Command& command : commands) {
    if (const auto* scan = command.as<Scan>()) {
      flag_down_through(*scan, flags, dependencies);
    } else if (any_flagged(dependencies(command), flags)) {
      for (const ValueId written : writes_of(command)) flags[written] = true;
    }
  }
}

void flag_upstream(std::span<const Command> commands, ValueFlags& flags, const Dependencies& dependencies) {
  for (auto command = commands.rbegin(); command != commands.rend(); ++command) {
    if (!any_flagged(writes_of(*command), flags)) continue;
    if (const auto* scan = command->as<Scan>()) {
      flag_up_through(*scan, flags, dependencies);
    } else {
      for (const ValueId read : dependencies(*command)) flags[read] = true;
    }
  }
}

void keep_flagged(std::vector<Command>& commands, const ValueFlags& flags) {
  std::erase_if(commands, [&](const Command& command) { return !any_flagged(writes_of(command), flags); });
  for (Command& command : commands) {
    if (auto* reduce = command.as<Reduce>()) {
      if (reduce->winner != kNoValue && !flags[reduce->winner]) reduce->winner = kNoValue;
    } else if (auto* scan = command.as<Scan>()) {
      std::erase_if(scan->states, [&](const Scan::State& state) { return !flags[state.current]; });
      std::erase_if(scan->inputs, [&](const Scan::Stack& input) { return !flags[input.entry]; });
      std::erase_if(scan->outputs, [&](const Scan::Stack& output) { return !flags[output.whole]; });
      keep_flagged(scan->body, flags);
    }
  }
}

}  // namespace regio
