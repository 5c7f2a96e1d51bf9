#include "tools/libregio/edit/graph/float_form.hpp"

namespace regio {
namespace {

/// The opset from which DequantizeLinear takes a scale for each channel.
constexpr int64_t kPerChannelOpset = 13;

std::vector<std::string> decoding_operands(const std::string& codes, const std::string& scale,
                                           const std::string& zero) {
  if (zero.empty()) return {codes, scale};
  return {codes, scale, zero};
}

std::string float_weight(NodeList& list, const GraphIndex& index, const Layer& layer, const Node& node) {
  const std::string& codes = node.inputs[layer.slot];
  const std::string& scale = input_of(node, OperandRole::WeightScale);
  const std::string& zero = input_of(node, OperandRole::WeightZero);
  const Tensor* scales = index.stored_behind(scale);
  const int64_t axis = layer.inputs_first ? 1 : 0;
  if (scales == nullptr || scales->size() == 1)
    return list.add("DequantizeLinear", decoding_operands(codes, scale, zero));
  if (list.opset() >= kPerChannelOpset) {
    return list.add("DequantizeLinear", decoding_operands(codes, scale, zero), {{"axis", axis}});
  }
  Shape channels(layer.weight.shape.size(), 1);
  channels[axis] = -1;
  std::string centred = list.to_float(codes);
  if (!zero.empty()) centred = list.add("Sub", {centred, list.reshape(list.to_float(zero), channels)});
  return list.add("Mul", {centred, list.reshape(scale, channels)});
}

/// An integer bias is in the unit of the product's sums.
std::string float_bias(NodeList& list, const Node& node) {
  using enum OperandRole;
  if (!has_operand(node, Bias)) return "";
  const std::string unit = list.add("Mul", {input_of(node, InputScale), input_of(node, WeightScale)});
  const Tensor alpha = Tensor::of<float>({}, {static_cast<float>(float_attribute(node, "alpha", 1))});
  return list.add("Mul", {list.to_float(input_of(node, Bias)), list.add("Mul", {unit, list.constant(alpha)})});
}

}  // namespace

std::string float_input(NodeList& list, const Layer& layer, const Node& node) {
  using enum OperandRole;
  if (!has_operand(node, InputScale)) return layer.input;
  return list.add("DequantizeLinear",
                  decoding_operands(layer.input, input_of(node, InputScale), input_of(node, InputZero)));
}

std::string plain_product(NodeList& list, const Layer& layer, const Node& node, const std::string& input,
                          const std::string& weight, const std::string& bias) {
  if (layer.plain == "MatMul") {
    const std::string product = list.add("MatMul", {input, weight});
    return bias.empty() ? product : list.add("Add", {product, bias});
  }
  Attributes attributes = node.attributes;
  attributes.erase("channels_last");
  if (layer.convolves() && bias.empty()) return list.add("Conv", {input, weight}, attributes);
  // Old opsets demand the bias of a Gemm.
  const std::string added = bias.empty() ? list.constant(Tensor(layer.weight.type, {})) : bias;
  return list.add(layer.plain, {input, weight, added}, attributes);
}

std::string unrounded_result(NodeList& list, const GraphIndex& index, const Layer& layer, const std::string& input) {
  const Node& node = *index.producer(layer.node);
  const std::string weight = float_weight(list, index, layer, node);
  return plain_product(list, layer, node, input, weight, float_bias(list, node));
}

}  // namespace regio
