// Reverse-mode differentiation of the primitives.
#pragma once

#include "geometry/builder/builder.hpp"

namespace regio {

/// An output, and the gradient that arrives at it.
struct Seed {
  Value output;
  Value gradient;
};

/// One line for each place between `targets` and `outputs` that has no gradient, naming its origin. Integers and
/// comparisons count as such places only if they cut every target off.
std::vector<std::string> gradient_blockers(const Values& outputs, const Values& targets);

/// Hears the gradient of targets[number] as soon as it is complete. What it builds runs at that point of the backward
/// pass, so the gradient's memory can be reused early.
using GradientReady = std::function<void(size_t number, Value gradient)>;

/// The gradient of each target; zeros for one that no output depends on. Builds only what the targets need, in
/// Phase::Backward. Throws ErrorKind::Unsupported with every blocker.
Values gradients(const std::vector<Seed>& seeds, const Values& targets, const GradientReady& ready = {});

}  // namespace regio
