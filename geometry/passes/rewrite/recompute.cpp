// What is cheap to compute again is not kept for the backward pass.
//
//   forward:   h = gelu(x);  y = sum(h * w)            forward:   h = gelu(x);  y = sum(h * w)
//   backward:  dw = sum(h * dy)                ->      backward:  g = gelu(x);  dw = sum(g * dy)
#include <algorithm>

#include "geometry/passes/passes.hpp"
#include "geometry/passes/rewrite/editing.hpp"

namespace regio {
namespace {

/// Smaller values cost less to keep than a step does to start.
constexpr int64_t kSmallValue = 2048;
/// So do summaries, such as a row's maximum, that are this many times smaller than what they are taken from.
constexpr int64_t kSmallShare = 32;
constexpr int64_t kShortProduct = 64;
/// The most commands in a row that run again for one value.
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
    commands.reserve(program_.commands.size());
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
      int64_t read_size = 0;
      int chain = kKept;
      for (const ValueId read : reads_of(command)) {
        read_size += size_of(read);
        chain = std::max(chain, cost_[read]);
      }
      chain = is_cheap(command) ? std::min(chain + 1, kOutOfReach) : kOutOfReach;
      for (const ValueId written : writes_of(command)) {
        const bool small = size_of(written) < kSmallValue || size_of(written) * kSmallShare <= read_size;
        cost_[written] = small || (read_later[written] && chain == kOutOfReach) ? kKept : chain;
      }
    }
  }

  int64_t size_of(ValueId value) const { return element_count(program_.values[value].shape); }

  /// Elementwise, or a short product that is far larger than its factors, such as widened channels. A batch of
  /// products, such as attention scores, is computed again band by band and never stored, so it qualifies sooner.
  bool is_cheap(const Command& command) const {
    const auto* reduce = command.as<Reduce>();
    if (reduce == nullptr) return command.as<Map>() != nullptr || view_of(command) != nullptr;
    if (reduce->factors.size() != 2) return false;
    const auto read_of = [&](const Access& factor) {
      return static_cast<double>(std::min(size_of(factor.value), element_count(extents_of(loops_of(factor.at)))));
    };
    const double first = read_of(reduce->factors.front());
    const double last = read_of(reduce->factors.back());
    const auto results = static_cast<double>(size_of(reduce->target.value));
    const bool is_short = element_count(extents_of(reduce->over)) <= kShortProduct;
    const bool is_batch = std::ranges::any_of(loops_of(reduce->target.at), [&](const Loop& loop) {
      return uses(reduce->factors.front(), loop) && uses(reduce->factors.back(), loop);
    });
    // A block of queries shares its keys with the other blocks, so the larger factor does not count in full.
    if (is_batch) return results >= (is_short ? 1.5 : 2.5) * 2 * std::min(first, last);
    return is_short && results >= 2.5 * (first + last);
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
  std::vector<int> cost_;  ///< The commands in a row that lead to a value from kept ones.
  std::vector<ValueId> again_;
};

}  // namespace

void recompute(Program& program) {
  const auto is_forward = [](const Command& command) { return command.phase == Phase::Forward; };
  if (!std::ranges::all_of(program.commands, is_forward)) Recomputer(program).run();
}

}  // namespace regio
