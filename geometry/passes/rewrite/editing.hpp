// Small things that passes do to a program.
#pragma once

#include "core/ir/program.hpp"

namespace regio {

/// The outputs, and the new contents of variables.
std::vector<ValueId> results_of(const Program& program);
/// For each value, the command that writes it, or -1.
std::vector<int64_t> producers_of(const Program& program);
/// For each value, how often it is read, as a result of the program too.
std::vector<int> reader_counts(const Program& program);
/// Its contents, if it is a constant of one float.
std::optional<float> number_in(const Program& program, ValueId value);
ValueId add_constant(Program& program, const Tensor& tensor);
ValueId add_value(Program& program, DType type, const Shape& shape, const Axes& layout);
/// A new loop for each axis that is longer than 1, and 0 for the others.
Indices varying_indices(const Shape& shape);
/// A command, in the place of `site`, that copies `source` to a new value with the given layout.
Command copy_of(Program& program, ValueId source, const Axes& layout, const Command& site);

/// How far one step of `loop` moves an access in memory.
int64_t stride_along(const Program& program, const Access& access, const Loop& loop);
/// The loops from the one that moves `access` furthest to the nearest; those that do not move it come first.
Loops in_memory_order(const Program& program, const Access& access, Loops loops);
bool uses(const Access& access, const Loop& loop);
/// Whether a loop of the target is guarded, or shares an axis of a factor with a reduced loop.
bool is_windowed(const Reduce& reduce, const Loop& loop);
bool has_window(const Reduce& reduce);
bool multiplies_floats(const Program& program, const Reduce& reduce);

}  // namespace regio
