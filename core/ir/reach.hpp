// Which values of a program depend on which.
#pragma once

#include "core/ir/program.hpp"

namespace regio {

/// A flag for each value of a program.
using ValueFlags = std::vector<bool>;
/// The values that a command's results count as depending on. A scan is not asked: the commands of its body are.
using Dependencies = std::function<std::vector<ValueId>(const Command&)>;

bool any_flagged(const std::vector<ValueId>& values, const ValueFlags& flags);
/// Flags every value that depends on a flagged one.
void flag_downstream(std::span<const Command> commands, ValueFlags& flags, const Dependencies& dependencies = reads_of);
/// Flags every value that a flagged one depends on.
void flag_upstream(std::span<const Command> commands, ValueFlags& flags, const Dependencies& dependencies = reads_of);

/// Drops the commands that write no flagged value, and such parts of the others. The flags are as `flag_upstream`
/// leaves them.
void keep_flagged(std::vector<Command>& commands, const ValueFlags& flags);

}  // namespace regio
