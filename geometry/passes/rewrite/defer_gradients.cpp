// A weight's gradient waits for the update. If it is far larger than its factors, they wait in its place, and it is
// computed once the activations are gone.
//
//   dw = sum(x * dy);  n = sum(dw * dw);  dx = ...      ->      dx = ...;  dw = sum(x * dy);  n = sum(dw * dw)
#include <algorithm>

#include "geometry/passes/passes.hpp"
#include "geometry/passes/rewrite/editing.hpp"

namespace regio {
namespace {

/// A gradient is deferred if it is this many times as large as its factors.
constexpr int64_t kDeferredGrowth = 2;

/// Each once.
std::vector<ValueId> computed_operands(const Program& program, const Command& command) {
  std::vector<ValueId> operands;
  for (const ValueId read : reads_of(command)) {
    if (program.values[read].role == Role::Computed && std::ranges::count(operands, read) == 0)
      operands.push_back(read);
  }
  return operands;
}

/// The values that the update reads. Until then nothing else depends on them but summaries of them alone, as a norm.
std::vector<bool> waiting_values(const Program& program) {
  std::vector<bool> waits(program.values.size());
  std::vector<bool> is_needed_sooner(program.values.size());
  const auto sooner = [&](ValueId value) -> bool { return is_needed_sooner[value]; };
  for (auto command = program.commands.rbegin(); command != program.commands.rend(); ++command) {
    const std::vector<ValueId> operands = computed_operands(program, *command);
    const bool is_summary = operands.size() == 1 && std::ranges::none_of(writes_of(*command), sooner);
    for (const ValueId operand : operands) {
      if (command->phase == Phase::Update) {
        waits[operand] = true;
      } else if (!is_summary) {
        waits[operand] = false;
        is_needed_sooner[operand] = true;
      }
    }
  }
  return waits;
}

}  // namespace

void defer_gradients(Program& program) {
  const std::vector<bool> waits = waiting_values(program);
  std::vector<bool> is_deferred(waits.size());
  const auto size_of = [&](ValueId value) { return element_count(program.values[value].shape); };
  std::vector<Command> commands;
  std::vector<Command> deferred;
  for (Command& command : program.commands) {
    int64_t held = 0;
    bool follows = false;
    for (const ValueId operand : computed_operands(program, command)) {
      held += size_of(operand);
      follows |= is_deferred[operand];
    }
    const std::vector<ValueId> results = writes_of(command);
    const bool saves_room = results.size() == 1 && waits[results[0]] && size_of(results[0]) > kDeferredGrowth * held;
    const bool starts_chain = command.phase == Phase::Backward && saves_room;
    const bool defers = starts_chain || (follows && command.phase != Phase::Update);
    for (const ValueId result : results) is_deferred[result] = defers;
    if (command.phase == Phase::Update) {
      std::ranges::move(deferred, std::back_inserter(commands));
      deferred.clear();
    }
    (defers ? deferred : commands).push_back(std::move(command));
  }
  std::ranges::move(deferred, std::back_inserter(commands));
  program.commands = std::move(commands);
}

}  // namespace regio
