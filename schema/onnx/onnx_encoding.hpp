// The parts of a graph as ONNX messages.
#pragma once

#include "core/ir/graph.hpp"

namespace regio {

/// A NodeProto. Its attributes may not be graphs.
std::string encode_node(const Node& node);
/// A ValueInfoProto.
std::string encode_port(const Port& port);
/// A StringStringEntryProto.
std::string encode_entry(const std::string& key, const std::string& value);
/// The fields of a TensorProto that come before its elements.
std::string encode_tensor_header(const std::string& name, DType type, const Shape& shape);

}  // namespace regio
