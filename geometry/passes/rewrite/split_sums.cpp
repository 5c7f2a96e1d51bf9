// A long sum with few results would keep one thread busy. Its parts do not depend on the number of threads.
//
//   y = sum(x[i]) over i < 8192      ->      p[k] = sum(x[2048 * k + i]) over i < 2048
//                                            y = sum(p[k]) over k < 4
#include <algorithm>

#include "core/arithmetic.hpp"
#include "geometry/passes/passes.hpp"
#include "geometry/passes/rewrite/editing.hpp"

namespace regio {
namespace {

constexpr int64_t kShortestPart = 2048;
constexpr int64_t kMostParts = 16;
/// The partial results together stay this many times smaller than the factors.
constexpr int64_t kPartialShare = 32;

/// Threads share the columns of a weight matrix, whose one packing must serve every input shape.
bool has_weight_columns(const Program& program, const Reduce& reduce) {
  constexpr int64_t kEnoughColumns = 32;
  const ValueInfo& last = program.values[reduce.factors.back().value];
  return reduce.factors.size() == 2 && last.role == Role::Constant &&
         element_count(last.shape) >= kEnoughColumns * element_count(extents_of(reduce.over));
}

int64_t useful_parts(const Program& program, const Reduce& reduce) {
  if (has_weight_columns(program, reduce)) return 1;
  int64_t read = 0;
  for (const Access& factor : reduce.factors) read += element_count(program.values[factor.value].shape);
  const int64_t results = element_count(program.values[reduce.target.value].shape);
  const int64_t length = element_count(extents_of(reduce.over));
  const bool is_short = length <= 2 * kShortestPart;
  const bool has_results_to_share = results / 4 >= length;
  if (is_short || has_results_to_share) return 1;
  return std::min({kMostParts, length / kShortestPart, read / results / kPartialShare});
}

/// Makes `command` reduce each part into a new value, and returns the command that joins the parts.
std::optional<Command> split_sum(Program& program, Command& command) {
  Reduce& reduce = *command.as<Reduce>();
  int64_t parts = useful_parts(program, reduce);
  if (parts < 2 || reduce.winner != kNoValue) return std::nullopt;
  const Loop outer = in_memory_order(program, reduce.factors.front(), reduce.over).front();
  const int64_t length = ceil_div(outer.extent, parts);
  parts = ceil_div(outer.extent, length);

  const Index part = index(parts);
  const Index position = merge({part, index(length)}).simplified();
  for_each_index(command, [&](Index& each) { each = each.substituted(outer, position); });
  reduce.over = without(reduce.over, loops_of({part}));
  if (parts * length != outer.extent) reduce.guards.push_back({position, 0, outer.extent});

  const Access result = reduce.target;
  ValueInfo partial = program.values[result.value];
  partial.shape.push_back(parts);
  partial.layout.insert(partial.layout.begin(), std::ssize(result.at));
  reduce.target.value = add_value(program, partial.type, partial.shape, partial.layout);
  reduce.target.at.push_back(part);
  return Command{Reduce{reduce.combine, {reduce.target}, result, loops_of({part})}, command.origin, command.phase};
}

}  // namespace

void split_long_sums(Program& program) {
  std::vector<Command> commands;
  commands.reserve(program.commands.size());
  for (Command& command : program.commands) {
    std::optional<Command> join = command.as<Reduce>() != nullptr ? split_sum(program, command) : std::nullopt;
    commands.push_back(std::move(command));
    if (join) commands.push_back(std::move(*join));
  }
  program.commands = std::move(commands);
}

}  // namespace regio
