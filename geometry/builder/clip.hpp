// Guards as boxes, so that no kernel tests a guard.
#pragma once

#include "core/ir/box.hpp"
#include "core/ir/program.hpp"

namespace regio {

/// Boxes that together hold exactly the points of `loops` that pass the guards.
std::vector<Box> clip(const Loops& loops, const Guards& guards);

/// Splits the first `target_loops` loops into cells, each with the range of the other loops that passes the guards
/// throughout it. There is at least one other loop, and each guard names at most one of them. Where no point passes,
/// the last loop's range is empty.
std::vector<Box> cells_of(const Loops& loops, size_t target_loops, const Guards& guards);

/// The least and the greatest value of `index` in a box that has points.
Bounds range_in(const Index& index, const Loops& loops, const Box& box);

}  // namespace regio
