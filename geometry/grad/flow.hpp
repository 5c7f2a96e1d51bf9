// Where gradients flow in a program, and where they cannot.
#pragma once

#include "core/ir/reach.hpp"
#include "geometry/builder/builder.hpp"

namespace regio {

/// The values that a command's gradient passes to, were it not blocked.
std::vector<ValueId> gradient_inputs(const Builder& builder, const Command& command);

/// A flag for each value: whether it lies on a differentiable path from a target to an output.
ValueFlags on_gradient_path(const Values& outputs, const Values& targets);
/// Flags, among others, the targets that reach an output only through integers, comparisons or rounding.
ValueFlags only_choosing(const Values& outputs, const Values& targets);

}  // namespace regio
