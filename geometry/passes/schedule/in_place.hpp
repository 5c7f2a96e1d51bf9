// When a step may write a result over an operand.
#pragma once

#include "core/ir/plan.hpp"

namespace regio {

/// The step's own, or its epilogue, or null.
const TileProgram* tile_program_of(const Step& step);

/// Whether `step` may write `result` over `old`: it reads each element of `old` only where, and before, it writes.
bool may_overwrite(const Step& step, BufferId result, BufferId old);

}  // namespace regio
