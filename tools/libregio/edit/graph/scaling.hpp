// Fixed nodes that carry a table's columns from their own units to the model's, or its results back.
#pragma once

#include "core/parts.hpp"
#include "tools/libregio/edit/graph/tuned_network.hpp"

namespace regio {

/// Starts the names of their constants, which never train.
constexpr std::string_view kScalingPrefix = "regio.scaling";

/// Whether it is one of the two nodes of a scaling. False for null.
inline bool is_scaling(const Node* node) {
  return kTablesPart.is_built && node != nullptr && input_of(*node, 1).starts_with(kScalingPrefix);
}

/// The names around the nodes of a scaling.
struct ScaledValue {
  std::string unscaled;
  std::string offsets;
  std::string divisors;
};
/// Nothing unless a scaling gives this value.
std::optional<ScaledValue> scaled_value(const GraphIndex& index, const std::string& value);

/// The type of the weights, if all layers are plain products with float32 weights, or all with float64 ones.
std::optional<DType> dense_type(const GraphIndex& index);
/// Whether a scaling can go at this place.
bool can_scale(const GraphIndex& index, const Scaling& place);
/// Applies the edit and records it. A result that is scaled already only gets other constants.
void add_scaling(TunedNetwork& tuned, const Scaling& scaling);

}  // namespace regio
