// Commands that run as one step.
//
// Fusion ignores shapes. An elementwise command visits the positions 0, 1, ... of its result's memory, and a later
// one can share its tiles if it reads that result at the position that it writes.
#pragma once

#include <map>
#include <set>

#include "core/ir/plan.hpp"

namespace regio {

/// An operand as a function of that position: from each `start` on, `start` positions move it by `stride`.
struct Walk {
  ValueId value = kNoValue;
  int64_t offset = 0;
  std::map<int64_t, int64_t> strides;  ///< By start. Each start divides the next.
  bool operator==(const Walk&) const = default;
};

/// An elementwise command, or a reduction of contiguous rows.
struct Member {
  Instruction instruction;
  ValueId result = kNoValue;
  int64_t positions = 0;   ///< Of its operands.
  int64_t row_length = 0;  ///< For a reduction.
  std::vector<Walk> operands;
  bool shares_tiles = false;  ///< Its types are those that tiles hold.
};

/// The command as a member of a group, if it can be one.
std::optional<Member> member_of(const Program& program, const Command& command, int64_t longest_row);

/// Grows backwards, from its last command to those that feed it.
class Group {
 public:
  /// A tile holds whole rows, of at most `longest_row` elements.
  Group(Member last, int64_t longest_row);

  /// Takes a member whose result it reads, if tiles line up.
  bool absorb(Member member);
  /// Takes a member that reads what it reads itself, unless it is an epilogue.
  bool adopt(const Member& member) { return !head_ && member.positions == positions_ && absorb(member); }
  /// Takes a reduction whose result it reads, and becomes its epilogue, if loops line up.
  bool absorb(const ReduceStep& head);

  /// `escapes` says which results something outside the group reads.
  Step step(const Program& program, const std::function<bool(ValueId)>& escapes) const;

 private:
  bool reads_only_as(ValueId value, const Walk& walk) const;
  bool allows(const std::set<int64_t>& cuts, int64_t row_length) const;
  TileProgram program_over(const Program& program, const Shape& sizes,
                           const std::function<bool(ValueId)>& escapes) const;

  int64_t longest_row_;
  int64_t positions_;
  int64_t row_length_;
  std::set<int64_t> cuts_;       ///< Where the operands' strides change; these become the loops.
  std::vector<Member> members_;  ///< Last first.
  std::optional<ReduceStep> head_;
};

}  // namespace regio
