// Turns the graphs that tests build in memory into seeds for the fuzzers.
#pragma once

#include "schema/onnx/onnx_encoding.hpp"
#include "schema/tensor_stream.hpp"
#include "tests/support/folder.hpp"
#include "tests/support/onnx_bytes.hpp"

namespace regio::test {

inline std::string graph_bytes(const Graph& graph) {
  std::string bytes;
  for (Node node : graph.nodes) {
    std::string subgraphs;
    std::erase_if(node.attributes, [&](const auto& attribute) {
      const auto* body = std::get_if<std::shared_ptr<const Graph>>(&attribute.second);
      if (body != nullptr) subgraphs += proto::attribute(attribute.first, 5, proto::nested(6, graph_bytes(**body)));
      return body != nullptr || std::holds_alternative<AttributeReference>(attribute.second) ||
             std::holds_alternative<UnsupportedAttribute>(attribute.second);
    });
    bytes += proto::nested(1, encode_node(node) + subgraphs);
  }
  for (const auto& [name, tensor] : graph.initializers) {
    bytes += proto::initializer(name, static_cast<int>(tensor.dtype()), tensor.shape(),
                                proto::nested(9, std::string(bytes_of(tensor))));
  }
  for (const Port& port : graph.inputs) bytes += proto::nested(11, encode_port(port));
  for (const Port& port : graph.outputs) bytes += proto::nested(12, encode_port(port));
  return bytes;
}

/// With REGIO_SEED_DIR set, keeps the network as a model whose inputs have the types and shapes of `inputs`.
inline void keep_as_seed(const Network& network, const Tensors& inputs) {
  if (std::getenv("REGIO_SEED_DIR") == nullptr) return;
  Graph graph = network.graph;
  graph.inputs.clear();
  std::string ports;
  for (const auto& [name, tensor] : inputs)
    ports += proto::input(name, tensor.shape(), static_cast<int>(tensor.dtype()));
  const std::string opset = proto::nested(8, proto::number(2, network.opsets.at("")));
  keep_as_seed(proto::number(1, 8) + proto::nested(7, graph_bytes(graph) + ports) + opset, ".onnx");
}

}  // namespace regio::test
