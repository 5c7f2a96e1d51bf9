#include "tools/libregio/edit/graph/layer.hpp"

#include <algorithm>

namespace regio {
namespace {

/// A product of integers without scales is one part of a layer: rounding by a scale that suits each input, the
/// product, a change of type, and a multiplication by both scales.
bool widen_to_float_ends(const GraphIndex& index, Layer& layer) {
  const Node* rounding = index.producer(layer.input);
  if (!first_role_is(rounding, {OperandRole::Rounded}) || has_operand(*rounding, OperandRole::InputScale)) return false;
  layer.input = input_of(*rounding, 0);
  for (const OperandRole role : {OperandRole::Same, OperandRole::Factor}) {
    if (!index.is_read_once(layer.result)) return false;
    const Node* next = index.readers(layer.result)[0];
    if (!first_role_is(next, {role}) || next->outputs.empty()) return false;
    layer.result = next->outputs[0];
  }
  return true;
}

/// Fills in the matrix from the weight's shape. False where the node's product is none with one matrix.
bool find_matrix(const Node& node, Layer& layer) {
  if (node.attributes.contains("K") && node.attributes.contains("N")) {  // the weight is packed into blocks
    layer.weight.shape = {int_attribute(node, "K", 0), int_attribute(node, "N", 0)};
  }
  const Shape& shape = layer.weight.shape;
  const bool multiplies = !layer.plain.empty() && !layer.convolves();
  if (shape.size() < (layer.convolves() ? 3 : 2) || (multiplies && shape.size() != 2)) return false;
  if (std::ranges::min(shape) <= 0 || int_attribute(node, "channels_last", 0) != 0) return false;
  const bool comes_first = layer.slot == 0;
  const bool is_turned = int_attribute(node, comes_first ? "transA" : "transB", 0) != 0;
  layer.inputs_first = multiplies && comes_first == is_turned;
  layer.outputs = shape[layer.inputs_first ? 1 : 0];
  layer.inputs = element_count(shape) / layer.outputs;
  return true;
}

std::optional<Layer> layer_of_operand(const GraphIndex& index, const Node& node, size_t slot) {
  using enum OperandRole;
  const Operands* operands = operands_of(node);
  const std::optional<WeightPath> weight = index.weight_behind(node.inputs[slot]);
  if (!weight) return std::nullopt;
  Layer layer{node.outputs[0], slot, input_of(node, Input), node.outputs[0], "", *weight};
  if (operands != nullptr) {
    layer.plain = operands->plain_operator();
    const bool comes_first = (*operands)[slot] == Input && index.is_activation(input_of(node, Weight));
    if (comes_first ? layer.convolves() : (*operands)[slot] != Weight) return std::nullopt;
    if (comes_first) layer.input = input_of(node, Weight);
  }
  if (!find_matrix(node, layer)) return std::nullopt;

  const bool decodes = operands != nullptr && operands->slot_of(WeightZero) != std::string::npos;
  if (!decodes) {
    const bool is_coded = !is_float(index.initializer(weight->name)->dtype()) && weight->name == node.inputs[slot];
    return is_coded ? std::nullopt : std::optional(layer);
  }
  if (layer.plain.empty() || slot == 0) return std::nullopt;
  if (const Tensor* scale = index.initializer(input_of(node, WeightScale))) layer.weight.type = scale->dtype();
  if (!has_operand(node, WeightScale) && !widen_to_float_ends(index, layer)) return std::nullopt;
  return layer;
}

}  // namespace

std::vector<Layer> layers_at(const GraphIndex& index, const Node& node) {
  std::vector<Layer> layers;
  const Operands* operands = operands_of(node);
  if (node.outputs.empty() || (operands != nullptr && operands->slot_of(OperandRole::Weight) == std::string::npos)) {
    return layers;
  }
  for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
    if (std::optional<Layer> layer = layer_of_operand(index, node, slot)) layers.push_back(std::move(*layer));
  }
  return layers;
}

}  // namespace regio
