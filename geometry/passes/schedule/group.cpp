#include "geometry/passes/schedule/group.hpp"

#include <algorithm>

#include "geometry/passes/rewrite/editing.hpp"
#include "geometry/passes/schedule/flatten.hpp"

namespace regio {
namespace {

constexpr size_t kMostMembers = 32;

Walk walk_of(const Program& program, const Access& access, const Loops& loops) {
  const Strided flat = flatten(program, access, loops);
  Walk walk{access.value, flat.offset};
  int64_t start = 1;
  for (size_t k = loops.size(); k-- > 0; start *= loops[k].extent) {
    const auto previous = walk.strides.rbegin();
    const bool continues = !walk.strides.empty() && flat.strides[k] == previous->second * (start / previous->first);
    if (!continues) walk.strides[start] = flat.strides[k];
  }
  return walk;
}

/// The walk that visits a whole value in memory order.
Walk straight_walk(ValueId value, int64_t size) {
  Walk walk{value};
  if (size > 1) walk.strides[1] = 1;
  return walk;
}

/// `walk`, resting for a row at each of its positions.
Walk per_row(const Walk& walk, int64_t row_length) {
  Walk result{walk.value, walk.offset, {{1, 0}}};
  for (const auto& [start, stride] : walk.strides) {
    if (start > 1 || stride != 0) result.strides[start * row_length] = stride;
  }
  return result;
}

Strided over_loops(const Walk& walk, const Shape& sizes) {
  Strided flat{walk.value, walk.offset, Strides(sizes.size())};
  int64_t start = 1;
  for (size_t k = sizes.size(); k-- > 0; start *= sizes[k]) {
    if (sizes[k] == 1) continue;
    const auto segment = std::prev(walk.strides.upper_bound(start));
    flat.strides[k] = segment->second * (start / segment->first);
  }
  return flat;
}

Member map_member(const Program& program, Op op, const std::vector<Access>& operands, const Access& target) {
  const ValueInfo& result = program.values[target.value];
  const Loops loops = in_memory_order(program, target, loops_of(target.at));
  Member member{Instruction{.kind = Instruction::Kind::Apply, .op = op, .type = result.type}, target.value,
                element_count(result.shape)};
  for (const Access& operand : operands) member.operands.push_back(walk_of(program, operand, loops));
  member.shares_tiles = shares_tiles(op, program.values[operands.back().value].type, result.type);
  return member;
}

std::optional<Member> row_member(const Program& program, const Reduce& reduce, int64_t longest_row) {
  const ValueInfo& result = program.values[reduce.target.value];
  const int64_t row_length = element_count(extents_of(reduce.over));
  if (result.type != DType::Float32 || !reduce.guards.empty() || reduce.winner != kNoValue) return std::nullopt;
  if (row_length < 2 || row_length > longest_row || !reduce.zero_points.empty()) return std::nullopt;
  Loops loops = in_memory_order(program, reduce.target, loops_of(reduce.target.at));
  for (const Loop& loop : in_memory_order(program, reduce.factors.front(), reduce.over)) loops.push_back(loop);
  Member member{Instruction{.kind = Instruction::Kind::ReduceRow, .combine = reduce.combine, .per_row = true},
                reduce.target.value,
                element_count(result.shape) * row_length,
                row_length,
                {},
                true};
  for (const Access& factor : reduce.factors) {
    if (!std::ranges::all_of(loops, [&](const Loop& loop) { return uses(factor, loop); })) return std::nullopt;
    const Walk& walk = member.operands.emplace_back(walk_of(program, factor, loops));
    const auto next = walk.strides.upper_bound(1);
    const bool whole_rows = next == walk.strides.end() || next->first >= row_length;
    if (walk.strides.at(1) != 1 || !whole_rows) return std::nullopt;
  }
  return member;
}

std::set<int64_t> with_cuts_of(const Member& member, std::set<int64_t> cuts) {
  for (const Walk& walk : member.operands) {
    for (const auto& segment : walk.strides) cuts.insert(segment.first);
  }
  return cuts;
}

/// Where the loops of a reduction's target begin.
std::set<int64_t> cuts_of(const ReduceStep& step) {
  std::set<int64_t> cuts{1};
  for (int64_t start = 1, loop = step.target_loops; loop-- > 0;) cuts.insert(start *= step.sizes[loop]);
  return cuts;
}

}  // namespace

std::optional<Member> member_of(const Program& program, const Command& command, int64_t longest_row) {
  if (const auto* map = command.as<Map>()) return map_member(program, map->op, map->operands, map->target);
  if (const Copy* view = view_of(command)) return map_member(program, Op::Cast, {view->source}, view->target);
  if (const auto* reduce = command.as<Reduce>()) return row_member(program, *reduce, longest_row);
  return std::nullopt;
}

Group::Group(Member last, int64_t longest_row)
    : longest_row_(longest_row),
      positions_(last.positions),
      row_length_(last.row_length),
      cuts_(with_cuts_of(last, {1, std::max<int64_t>(row_length_, 1), positions_})),
      members_{std::move(last)} {}

bool Group::reads_only_as(ValueId value, const Walk& walk) const {
  if (head_ && std::ranges::any_of(head_->factors, [&](const Strided& factor) { return factor.buffer == value; }))
    return false;
  return members_.front().shares_tiles && std::ranges::all_of(members_, [&](const Member& member) {
           return std::ranges::all_of(member.operands,
                                      [&](const Walk& each) { return each.value != value || each == walk; });
         });
}

bool Group::allows(const std::set<int64_t>& cuts, int64_t row_length) const {
  if (head_) return row_length == 0 && std::ranges::includes(cuts_of(*head_), cuts);
  if (row_length != 0 && *cuts.upper_bound(1) != row_length) return false;
  return std::ranges::adjacent_find(cuts, [](int64_t inner, int64_t outer) { return outer % inner != 0; }) ==
         cuts.end();
}

bool Group::absorb(Member member) {
  if (!member.shares_tiles || members_.size() >= kMostMembers) return false;
  // Bytes that an epilogue reads are better made by the product that they come from.
  if (head_ && is_byte(member.instruction.type)) return false;
  const int64_t results = member.positions / std::max<int64_t>(member.row_length, 1);
  Walk expected = straight_walk(member.result, results);
  int64_t row_length = row_length_;
  if (results != positions_ || member.row_length != 0) {
    row_length = positions_ / results;
    const bool fits_tile = positions_ % results == 0 && row_length >= 2 && row_length <= longest_row_;
    const auto agrees = [&](int64_t length) { return length == 0 || length == row_length; };
    if (!fits_tile || !agrees(row_length_) || !agrees(member.row_length)) return false;
    expected = per_row(expected, row_length);
    if (member.row_length == 0) {
      for (Walk& walk : member.operands) walk = per_row(walk, row_length);
    }
    member.instruction.per_row = true;
  }
  std::set<int64_t> cuts = with_cuts_of(member, cuts_);
  cuts.insert(std::max<int64_t>(row_length, 1));
  if (!reads_only_as(member.result, expected) || !allows(cuts, row_length)) return false;
  cuts_ = std::move(cuts);
  row_length_ = row_length;
  members_.push_back(std::move(member));
  return true;
}

bool Group::absorb(const ReduceStep& head) {
  const std::set<int64_t> loops = cuts_of(head);
  const ValueId result = head.target.buffer;
  if (head_ || row_length_ != 0 || *loops.rbegin() != positions_ || !std::ranges::includes(loops, cuts_)) return false;
  if (!reads_only_as(result, straight_walk(result, positions_))) return false;
  head_ = head;
  return true;
}

TileProgram Group::program_over(const Program& program, const Shape& sizes,
                                const std::function<bool(ValueId)>& escapes) const {
  TileProgram tiles{sizes};
  std::map<ValueId, int> computed;
  std::vector<std::pair<Walk, int>> loaded;
  const auto append = [&](Instruction line, const Walk* walk) {
    if (walk != nullptr) {
      line.operand = static_cast<int>(tiles.operands.size());
      tiles.operands.push_back(over_loops(*walk, sizes));
    }
    tiles.code.push_back(std::move(line));
    return static_cast<int>(tiles.code.size() - 1);
  };
  const auto argument = [&](const Walk& walk) {
    if (const auto found = computed.find(walk.value); found != computed.end()) return found->second;
    for (const auto& [earlier, line] : loaded) {
      if (earlier == walk) return line;
    }
    return loaded.emplace_back(walk, append({.type = program.values[walk.value].type}, &walk)).second;
  };
  for (auto member = members_.rbegin(); member != members_.rend(); ++member) {
    Instruction line = member->instruction;
    for (const Walk& walk : member->operands) line.arguments.push_back(argument(walk));
    const int result = computed[member->result] = append(line, nullptr);
    if (!escapes(member->result)) continue;
    const Walk straight = straight_walk(member->result, line.per_row ? positions_ / row_length_ : positions_);
    const Walk stored = line.per_row ? per_row(straight, row_length_) : straight;
    append({.kind = Instruction::Kind::Store, .type = line.type, .per_row = line.per_row, .arguments = {result}},
           &stored);
  }
  return tiles;
}

Step Group::step(const Program& program, const std::function<bool(ValueId)>& escapes) const {
  if (head_) {
    ReduceStep step = *head_;
    step.epilogue = program_over(program, {step.sizes.begin(), step.sizes.begin() + step.target_loops}, escapes);
    step.target_escapes = escapes(step.target.buffer);
    merge_loops(step);
    return {std::move(step)};
  }
  Shape sizes;
  for (auto cut = cuts_.rbegin(); std::next(cut) != cuts_.rend(); ++cut) sizes.push_back(*cut / *std::next(cut));
  if (sizes.empty()) sizes.push_back(1);
  return {program_over(program, sizes, escapes)};
}

}  // namespace regio
