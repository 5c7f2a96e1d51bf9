// Who reads what in a tile program.
#pragma once

#include "core/ir/plan.hpp"

namespace regio::cpu {

constexpr int kNoLine = -1;

/// The one line that reads the result of `line`, and reads it once. Otherwise kNoLine.
int sole_reader(const TileProgram& program, int line);
/// Whether the line after `line` stores its result.
bool is_stored(const TileProgram& program, int line);

/// Lines that turn x into bytes as cast(clamp(round(x) + zero point, low, high)), with nothing else reading between.
struct Rounding {
  int round;
  int add;
  int clamp;
  int cast;
  int zero_point;  ///< This and the next two are the lines that give the other operands.
  int low;
  int high;
};
/// The rounding that begins at `line`, if one does.
std::optional<Rounding> rounding_from(const TileProgram& program, int line);

/// The program without the lines that no store depends on.
TileProgram without_unused_lines(const TileProgram& program);

}  // namespace regio::cpu
