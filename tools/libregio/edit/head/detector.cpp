#include "tools/libregio/edit/head/detector.hpp"

#include <algorithm>

namespace regio {
namespace {

const Node* producer_behind_casts(const GraphIndex& index, const std::string& name) {
  const Node* node = index.producer(name);
  while (first_role_is(node, {OperandRole::Same, OperandRole::Rounded})) node = index.producer(input_of(*node, 0));
  return node;
}

/// The first or the last operand that depends on the input; "" if none does.
std::string varying_operand(const GraphIndex& index, const Node& node, bool is_last) {
  std::string found;
  for (const std::string& name : elements_read(node)) {
    if (index.is_activation(name) && (is_last || found.empty())) found = name;
  }
  return found;
}

/// `axis` is that of [batch, rows, anchors].
bool joins_along(const Node* node, int64_t axis) {
  return first_role_is(node, {OperandRole::Joined}) && (int_attribute(*node, "axis", 0) + 3) % 3 == axis;
}

std::optional<Layer> convolution_of(const GraphIndex& index, const Node& node) {
  for (const Layer& layer : layers_at(index, node)) {
    if (layer.convolves() && layer.weight.shape.size() == 4) return layer;
  }
  return std::nullopt;
}

/// Older exports join the two branches on each grid, the boxes first, and split them again afterwards.
std::optional<Layer> last_layer_of_grid(const GraphIndex& index, std::string name, bool of_classes) {
  using enum OperandRole;
  for (const Node* node = index.producer(name); node != nullptr; node = index.producer(name)) {
    if (std::optional<Layer> layer = convolution_of(index, *node)) return layer;
    const bool joins = first_role_is(node, {Joined}) && node->inputs.size() == 2;
    const bool scales_sums = first_role_is(node, {Factor}) && first_role_is(index.producer(node->inputs[0]), {Same});
    if (!joins && !scales_sums && !first_role_is(node, {Same, Rounded, Reshaped, Added})) break;
    name = varying_operand(index, *node, joins && of_classes);
  }
  return std::nullopt;
}

/// Where a fine-tune has added a branch to the classes' own, that is the one found.
Detector::Branch branch_behind(const GraphIndex& index, const std::string& name, bool of_classes) {
  const Node* node = index.producer(name);
  while (node != nullptr && !joins_along(node, 2)) node = index.producer(varying_operand(index, *node, true));
  if (node == nullptr) return {};
  Detector::Branch branch{{}, node->outputs[0]};
  for (const std::string& grid : node->inputs) {
    const std::optional<Layer> layer = last_layer_of_grid(index, grid, of_classes);
    if (!layer || (!branch.layers.empty() && layer->outputs != branch.layers[0].outputs)) return {};
    branch.layers.push_back(*layer);
  }
  return branch;
}

/// A correction is added to the boxes, perhaps only at some anchors.
std::string before_corrections(const GraphIndex& index, std::string boxes) {
  for (const Node* node = producer_behind_casts(index, boxes); node != nullptr;
       node = producer_behind_casts(index, boxes)) {
    if (node->op != "Where" && node->op != "Add") break;
    boxes = input_of(*node, node->op == "Where" ? 2 : 0);
  }
  return boxes;
}

/// Sizes are differences of corners. Some exports give the corners themselves.
bool gives_sizes(const GraphIndex& index, const std::string& boxes) {
  const Node* node = producer_behind_casts(index, boxes);
  if (!first_role_is(node, {OperandRole::Factor})) return false;  // by the strides
  node = producer_behind_casts(index, varying_operand(index, *node, false));
  if (!joins_along(node, 1) || node->inputs.size() != 2) return false;
  node = producer_behind_casts(index, node->inputs[1]);
  return node != nullptr && role_of(*node, 1) == OperandRole::Subtracted;
}

}  // namespace

std::optional<Detector> find_detector(const GraphIndex& index, const std::string& output) {
  const Node* joint = producer_behind_casts(index, output);
  if (!joins_along(joint, 1) || joint->inputs.size() != 2) return std::nullopt;
  const Node* squash = producer_behind_casts(index, joint->inputs[1]);
  if (squash == nullptr || squash->op != "Sigmoid") return std::nullopt;
  const std::string& boxes = joint->inputs[0];
  Detector found{boxes, before_corrections(index, boxes), boxes, input_of(*squash, 0)};
  if (!gives_sizes(index, found.exported_boxes)) return std::nullopt;
  if (const Node* gate = index.producer(boxes); gate->op == "Where") found.ungated_boxes = input_of(*gate, 1);
  found.of_boxes = branch_behind(index, found.exported_boxes, false);
  found.of_classes = branch_behind(index, found.logits, true);
  const std::vector<Layer>& of_boxes = found.of_boxes.layers;
  if (of_boxes.empty() || of_boxes.size() != found.of_classes.layers.size() || of_boxes[0].outputs % kBoxRows != 0)
    return std::nullopt;
  return found;
}

Names box_decoding(const GraphIndex& index) {
  const std::vector<Port>& outputs = index.graph().outputs;
  const std::optional<Detector> found = outputs.empty() ? std::nullopt : find_detector(index, outputs[0].name);
  return found ? index.needed_for({found->exported_boxes}, {found->of_boxes.joined}) : Names();
}

std::optional<Layer> convolution_before(const GraphIndex& index, std::string name) {
  for (const Node* node = index.producer(name); node != nullptr; node = index.producer(name)) {
    if (std::optional<Layer> layer = convolution_of(index, *node)) return layer;
    name = varying_operand(index, *node, false);
  }
  return std::nullopt;
}

}  // namespace regio
