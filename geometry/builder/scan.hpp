// Loops over the first axis of tensors, whose programs do not grow with their length.
#pragma once

#include <set>

#include "geometry/builder/builder.hpp"

namespace regio {

struct Turn {
  Values states;
  Values entries;
};

/// For each position t of the first axis of `start.entries`, which they share, `body` gets the states and entry t of
/// each, and gives the next states and entry t of each result. Returns the last states, and those results.
///
///     const Turn sums = scan({{zero}, {x}}, [](const Turn& in) {
///       const Value total = in.states[0] + in.entries[0];
///       return Turn{{total}, {total}};
///     });
///
/// A state keeps its type and shape. The body may use earlier values, but cannot evaluate what depends on its own
/// arguments. It is called once, or for each position of a scan that is short. Gradients pass through all of it.
Turn scan(const Turn& start, const std::function<Turn(const Turn&)>& body, bool reversed = false);

/// A longer scan is not unrolled.
constexpr int64_t kShortScan = 4;

// What `scan` and its gradient are made of. A body is first built like any other commands, over placeholders.

/// The builder's commands that lead to `results` and depend on `parameters`, in order.
std::vector<Command> commands_between(const Builder& builder, const std::set<ValueId>& parameters,
                                      const std::vector<ValueId>& results);
/// Names the last states and the stacks of outputs, and returns them.
Turn emit_scan(Builder& builder, Scan loop);

}  // namespace regio
