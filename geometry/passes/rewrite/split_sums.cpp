// A long sum with few results would keep one thread busy. Its parts do not depend on the number of threads.
//
//   y = sum(x[i]) over i < 8192      ->      p[k] = sum(x[2048 * k + i]) over i < 2048
//                                            y = sum(p[k]) over k < 4
#include <algorithm>

#include "core/arithmetic.hpp"
#include "geometry/passes/passes.hpp"
#include "geometry/passes/rewrite/editing.hpp"
#include "geometry/passes/rewrite/vector_loop.hpp"

namespace regio {
namespace {

constexpr int64_t kShortestPart = 2048;
constexpr int64_t kMostParts = 16;
/// The partial results together stay this many times smaller than the factors. At 32, the gradient of a filter of 32 by
/// 64 channels stayed whole, which cost a small network's step a tenth on two threads (Zen 5).
constexpr int64_t kPartialShare = 16;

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

/// The values that the backward pass makes for one reader, such as Winograd's transforms.
std::vector<bool> passing_values(const Program& program) {
  const std::vector<int> readers = reader_counts(program);
  std::vector<bool> is_passing(readers.size());
  for (const Command& command : program.commands) {
    for (const ValueId id : writes_of(command)) is_passing[id] = command.phase == Phase::Backward && readers[id] == 1;
  }
  return is_passing;
}

/// With a part for each example, a sum can run in the bands of its passing factors, which then need little room. That
/// pays while the parts are much smaller than those factors.
int64_t parts_for_bands(const Program& program, const Reduce& reduce, const std::vector<bool>& is_passing) {
  constexpr int64_t kFewestPassing = 1 << 20;
  const auto size_of = [&](const Access& access) { return element_count(program.values[access.value].shape); };
  int64_t passing = 0;
  for (const Access& factor : reduce.factors) passing += is_passing[factor.value] ? size_of(factor) : 0;
  if (passing < kFewestPassing || reduce.over.empty() || has_weight_columns(program, reduce)) return 1;
  const Access& first = reduce.factors.front();
  const Loop outer = in_memory_order(program, first, reduce.over).front();
  const bool is_over_examples =
      outer.extent <= kMostParts && stride_along(program, first, outer) * outer.extent == size_of(first);
  return is_over_examples && 2 * outer.extent * size_of(reduce.target) <= passing ? outer.extent : 1;
}

/// Makes `command` reduce each part into a new value, and returns the command that joins the parts.
Command keep_parts(Program& program, Command& command, const Index& part, bool is_innermost) {
  Reduce& reduce = *command.as<Reduce>();
  reduce.over = without(reduce.over, loops_of({part}));
  const Access result = reduce.target;
  ValueInfo partial = program.values[result.value];
  partial.shape.push_back(part.extent());
  partial.layout.insert(is_innermost ? partial.layout.end() : partial.layout.begin(), std::ssize(result.at));
  reduce.target.value = add_value(program, partial.type, partial.shape, partial.layout);
  reduce.target.at.push_back(part);
  return Command{Reduce{reduce.combine, {reduce.target}, result, loops_of({part})}, command.origin, command.phase};
}

std::optional<Command> split_sum(Program& program, Command& command, const std::vector<bool>& is_passing) {
  Reduce& reduce = *command.as<Reduce>();
  if (reduce.live) return std::nullopt;
  const std::optional<Loop> lanes = kFastPathsPart.is_built ? summed_lanes(program, reduce) : std::nullopt;
  const auto lies_along = [&](const Access& factor) { return stride_along(program, factor, *lanes) == 1; };
  if (lanes && std::ranges::all_of(reduce.factors, lies_along)) return keep_parts(program, command, *lanes, true);
  int64_t parts = useful_parts(program, reduce);
  if constexpr (kFastPathsPart.is_built) parts = std::max(parts, parts_for_bands(program, reduce, is_passing));
  if (parts < 2 || reduce.winner != kNoValue) return std::nullopt;
  const Loop outer = in_memory_order(program, reduce.factors.front(), reduce.over).front();
  const int64_t length = ceil_div(outer.extent, parts);
  parts = ceil_div(outer.extent, length);

  const Index part = index(parts);
  const Index position = merge({part, index(length)}).simplified();
  for_each_index(command, [&](Index& each) { each = each.substituted(outer, position); });
  if (parts * length != outer.extent) reduce.guards.push_back({position, 0, outer.extent});
  return keep_parts(program, command, part, false);
}

}  // namespace

void split_long_sums(Program& program) {
  const std::vector<bool> is_passing = kFastPathsPart.is_built ? passing_values(program) : std::vector<bool>();
  std::vector<Command> commands;
  commands.reserve(program.commands.size());
  for (Command& command : program.commands) {
    std::optional<Command> join =
        command.as<Reduce>() != nullptr ? split_sum(program, command, is_passing) : std::nullopt;
    commands.push_back(std::move(command));
    if (join) commands.push_back(std::move(*join));
  }
  program.commands = std::move(commands);
}

}  // namespace regio
