#pragma once

#include "geometry/builder/builder.hpp"

namespace regio {

/// A part of a builder's program, with values numbered anew.
struct ProgramSlice {
  Program program;
  std::vector<ValueId> roots;
  /// The values that it does not compute: their numbers in the builder and in the slice.
  std::vector<std::pair<ValueId, ValueId>> leaves;
};

/// Gives a command, and those of a scan's body, which passes may move out of it, this number among the origins.
void set_origin(Command& command, size_t origin);

/// The commands that `roots` need, going no further back than the values that `is_known` accepts.
/// It takes time in proportion to the slice, not to the program.
ProgramSlice slice_of(const Builder& builder, const std::vector<ValueId>& roots,
                      const std::function<bool(ValueId)>& is_known);

}  // namespace regio
