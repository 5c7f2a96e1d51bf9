// Follows an axis through a lowered program, whatever transposes and reshapes it meets.
#pragma once

#include <map>

#include "core/ir/program.hpp"

namespace regio {

/// A part of an axis: `extent` positions that lie `step` apart. A reshape may merge it with others.
struct AxisPart {
  int64_t axis = 0;
  int64_t step = 1;
  int64_t extent = 1;

  bool operator==(const AxisPart&) const = default;
};

/// For each value: whether it is computed from the model's weights, and from no input.
std::vector<bool> weight_values(const Program& program);
/// Whether the command is a layer: a sum of products with one factor of `weights`.
bool multiplies_by_weight(const Command& command, const std::vector<bool>& weights);

/// Where an axis of `source` lies in `target`. Nothing if it has one position, or is summed away or torn apart.
std::optional<AxisPart> follow_axis(const Program& program, ValueId source, int64_t axis, ValueId target);
/// Likewise for the features that the last layer before `target` makes.
std::optional<AxisPart> follow_features(const Program& program, ValueId target);

/// A place where a result for one position of an axis is computed from another position.
struct Mixing {
  /// Range: the largest or least of all positions is taken, as dynamic quantisation does for its scale.
  enum Kind : uint8_t { None, Possible, Range, Certain } kind = None;
  std::string origin;
};
/// The surest one between these axes of some values, which all count the same things, and the results. Only a sum
/// along the axis is certain.
Mixing find_mixing(const Program& program, const std::map<ValueId, int64_t>& axes, const std::vector<ValueId>& results);

}  // namespace regio
