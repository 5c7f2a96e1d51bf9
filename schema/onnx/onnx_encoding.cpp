#include "schema/onnx/onnx_encoding.hpp"

#include "core/text.hpp"
#include "schema/onnx/onnx_fields.hpp"
#include "schema/onnx/protobuf.hpp"
#include "schema/tensor_stream.hpp"

namespace regio {
namespace {

using protobuf::bytes_field;
using protobuf::float_field;
using protobuf::integer_field;

std::string encode_attribute(const std::string& name, const Attribute& value) {
  namespace fields = onnx::attribute;
  std::string message = bytes_field(fields::kName, name);
  int number = 0;
  if (const auto* real = std::get_if<float>(&value)) {
    message += float_field(number = fields::kFloat, *real);
  } else if (const auto* integer = std::get_if<int64_t>(&value)) {
    message += integer_field(number = fields::kInt, *integer);
  } else if (const auto* string = std::get_if<std::string>(&value)) {
    message += bytes_field(number = fields::kString, *string);
  } else if (const auto* tensor = std::get_if<Tensor>(&value)) {
    message += bytes_field(number = fields::kTensor, encode_tensor_header("", tensor->dtype(), tensor->shape()) +
                                                         bytes_field(onnx::tensor::kRaw, bytes_of(*tensor)));
  } else if (const auto* reals = std::get_if<std::vector<float>>(&value)) {
    number = fields::kFloats;
    for (const float item : *reals) message += float_field(number, item);
  } else if (const auto* integers = std::get_if<std::vector<int64_t>>(&value)) {
    number = fields::kInts;
    for (const int64_t item : *integers) message += integer_field(number, item);
  } else if (const auto* strings = std::get_if<std::vector<std::string>>(&value)) {
    number = fields::kStrings;
    for (const std::string& item : *strings) message += bytes_field(number, item);
  }
  ensure(number != 0, "a new node's attributes are numbers, strings or tensors");
  return message + integer_field(fields::kType, number - 1);
}

}  // namespace

std::string encode_node(const Node& node) {
  std::string message;
  for (const std::string& name : node.inputs) message += bytes_field(onnx::node::kInput, name);
  for (const std::string& name : node.outputs) message += bytes_field(onnx::node::kOutput, name);
  if (!node.name.empty()) message += bytes_field(onnx::node::kName, node.name);
  message += bytes_field(onnx::node::kOp, node.op);
  for (const auto& [name, value] : node.attributes) {
    message += bytes_field(onnx::node::kAttribute, encode_attribute(name, value));
  }
  if (!node.domain.empty()) message += bytes_field(onnx::node::kDomain, node.domain);
  if (!node.overload.empty()) message += bytes_field(onnx::node::kOverload, node.overload);
  return message;
}

std::string encode_port(const Port& port) {
  std::string type;
  if (port.type) type += integer_field(onnx::tensor_type::kElement, static_cast<int64_t>(*port.type));
  if (port.shape) {
    std::string axes;
    for (const Dimension& axis : *port.shape) {
      axes +=
          bytes_field(onnx::shape::kDimension, axis.extent >= 0 ? integer_field(onnx::dimension::kExtent, axis.extent)
                                               : axis.label.empty() ? ""
                                                                    : bytes_field(onnx::dimension::kLabel, axis.label));
    }
    type += bytes_field(onnx::tensor_type::kShape, axes);
  }
  return bytes_field(onnx::value_info::kName, port.name) +
         (type.empty() ? "" : bytes_field(onnx::value_info::kType, bytes_field(onnx::type::kTensor, type)));
}

std::string encode_entry(const std::string& key, const std::string& value) {
  return bytes_field(onnx::entry::kKey, key) + bytes_field(onnx::entry::kValue, value);
}

std::string encode_tensor_header(const std::string& name, DType type, const Shape& shape) {
  std::string message;
  for (const int64_t extent : shape) message += integer_field(onnx::tensor::kDims, extent);
  return message + integer_field(onnx::tensor::kType, static_cast<int64_t>(type)) +
         bytes_field(onnx::tensor::kName, name);
}

}  // namespace regio
