#include <algorithm>

#include "geometry/passes/editing.hpp"
#include "geometry/passes/passes.hpp"

namespace regio {
namespace {

/// Smaller values cost less to keep than a step does to start.
constexpr int64_t kSmallValue = 2048;
/// The most functions that are applied again for one value.
constexpr int kLongestChain = 12;
constexpr int kKept = 0;
constexpr int kOutOfReach = kLongestChain + 1;

class Recomputer {
 public:
  explicit Recomputer(Program& program)
      : program_(program),
        producers_(producers_of(program)),
        cost_(program.values.size(), kKept),
        again_(cost_.size(), kNoValue) {}

  void run() {
    find_costs();
    std::vector<Command> commands;
    for (Command command : program_.commands) {
      if (command.phase != Phase::Forward) read_recomputed(command, commands);
      commands.push_back(std::move(command));
    }
    program_.commands = std::move(commands);
  }

 private:
  /// In forward order: a value that the backward pass reads is kept, unless a short chain leads to it from kept ones.
  void find_costs() {
    std::vector<bool> read_later(cost_.size());
    for (const Command& command : program_.commands) {
      if (command.phase == Phase::Forward) continue;
      for (const ValueId read : reads_of(command)) read_later[read] = true;
    }
    for (const Command& command : program_.commands) {
      if (command.phase != Phase::Forward) continue;
      int chain = command.as<Map>() != nullptr || view_of(command) != nullptr ? 1 : kOutOfReach;
      for (const ValueId read : reads_of(command)) chain = std::min(chain + cost_[read], kOutOfReach);
      for (const ValueId written : writes_of(command)) {
        const bool small = element_count(program_.values[written].shape) < kSmallValue;
        cost_[written] = small || (read_later[written] && chain == kOutOfReach) ? kKept : chain;
      }
    }
  }

  void read_recomputed(Command& reader, std::vector<Command>& commands) {
    for_each_read(reader, [&](ValueId& value) {
      if (cost_[value] == kKept) return;
      if (again_[value] == kNoValue) {
        Command repeat = program_.commands[producers_[value]];
        repeat.phase = reader.phase;
        read_recomputed(repeat, commands);
        const ValueInfo& info = program_.values[value];
        again_[value] = add_value(program_, info.type, info.shape, info.layout);
        for_each_write(repeat, [&](ValueId& written) { written = again_[value]; });
        commands.push_back(std::move(repeat));
      }
      value = again_[value];
    });
  }

  Program& program_;
  std::vector<int64_t> producers_;
  std::vector<int> cost_;  ///< The functions that lead to a value from kept ones.
  std::vector<ValueId> again_;
};

}  // namespace

void recompute(Program& program) { Recomputer(program).run(); }

}  // namespace regio
