// The canonical form of an epilogue: a chain of stages that one value passes through, and the rest of the program.
// Whatever does several lines of a tile program in one kernel reads them from here.
#pragma once

#include "core/ir/plan.hpp"

namespace regio::cpu {

/// A function of one value, which is its first operand, and of other lines.
struct Stage {
  Op op;                      ///< Round, for a quantisation.
  std::vector<int> operands;  ///< The other lines.
  std::vector<int> lines;     ///< Its own. The last gives the result.

  /// Whether it is cast(clamp(round(x) + zero point, low, high)) to bytes, which has these three operands.
  bool quantizes() const { return lines.size() > 1; }
};

/// Whether the line after `line` stores its result.
bool is_stored(const TileProgram& program, int line);
/// Whether a line that comes after `last` reads `line`.
bool is_read_after(const TileProgram& program, int line, int last);
/// The stage that alone reads `line`, if there is one.
std::optional<Stage> stage_after(const TileProgram& program, int line);
/// The quantisation that begins with the rounding in `line`, if one does.
std::optional<Stage> quantization_at(const TileProgram& program, int line);

/// Follows a value from stage to stage, as far as a kernel can take it before the rest of the program runs. A finisher
/// advances over the stages that it can do, and then cuts the program.
class Chain {
 public:
  Chain(const TileProgram& program, int line) : program_(&program) { move_to(line); }
  /// From the sums of a reduction that has an epilogue.
  explicit Chain(const ReduceStep& step);

  const TileProgram& program() const { return *program_; }
  /// That gives the value now.
  int line() const { return line_; }
  DType type() const { return program_->code[line_].type; }

  /// Null at the end. Plain copies are passed over.
  const Stage* next() const { return next_ ? &*next_ : nullptr; }
  bool next_is(Op op) const { return next_ && next_->op == op; }
  void advance() { move_to(next_.value().lines.back()); }
  /// Advances over a cast to floats. Returns whether one came next.
  bool take_widening() {
    const bool widens = next_is(Op::Cast) && program_->code[next()->lines.back()].type == DType::Float32;
    if (widens) advance();
    return widens;
  }
  /// Advances to a later line, if that is all that the rest of the program needs of the value.
  bool skip_to(int line);

  /// What a line loads, if it is of that type. Otherwise null.
  const Strided* loaded(int line, DType type = DType::Float32) const;
  /// The same, for one float that serves the whole program.
  const Strided* number(int line) const;

  /// Where the program stores the value, if a kernel may put it there at once. Otherwise null.
  const Strided* destination() const { return destination_of(line_); }
  /// What remains to be done, which may be nothing. It loads the value from the destination, or as floats from
  /// `waiting`.
  TileProgram rest(const Strided& waiting) const;

 private:
  void move_to(int line);
  const Strided* destination_of(int line) const;
  bool can_end_at(int line) const;

  const TileProgram* program_;
  int line_ = 0;
  std::optional<Stage> next_;
};

}  // namespace regio::cpu
