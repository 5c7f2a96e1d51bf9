// The gradient of a scan is a scan the other way, over what the first has stacked for it.
#pragma once

#include "core/ir/reach.hpp"
#include "geometry/builder/scan.hpp"

namespace regio {

/// What one read passes back to its value: at each point, the product of one or two factors. The other fields are as
/// for `scatter_pieces`.
struct Contribution {
  Access read;
  std::vector<Element> factors;
  Loops repeated;
  std::optional<Condition> condition;
  Loops offsets;
};

/// Adds `gradient`, which has the value's shape.
Contribution whole_contribution(ValueId to, Value gradient);

/// What a scan passes back, given the gradient of each value that it writes, or no value.
std::vector<Contribution> scan_gradient(Builder& builder, const Scan& forward, const ValueFlags& on_path,
                                        const Values& arriving);

struct TurnGradients {
  Values of_parameters;  ///< No value where nothing arrives.
  std::vector<Contribution> to_outside;
};

/// The reverse walk through one turn, given the gradient of each of its results, or no value. `own` holds its
/// parameters and what its commands write.
TurnGradients turn_gradients(Builder& builder, const Scan& forward, const ValueFlags& on_path,
                             const std::set<ValueId>& own, const Values& arriving);

}  // namespace regio
