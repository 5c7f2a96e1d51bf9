// The ONNX reader, and the writer on whatever it accepts.
#include "harness.hpp"
#include "schema/onnx/onnx_writer.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  using namespace regio;
  using namespace regio::test;
  OnnxModel model;
  const std::string copy = fuzz_folder() / "copy.onnx";
  const OnnxReadOptions options{{.tensor_bytes = 1 << 20}, fuzz_folder().path()};
  static const std::string data = fuzz_folder().write("d", std::string(64, 1));
  const bool written = succeeds([&] {
    model = read_onnx_buffer(std::as_bytes(std::span(bytes, size)), options);
    write_onnx(*model.source, {}, copy);
  });
  if (written) {
    const Graph again = read_onnx_file(copy, options).network.graph;
    demand(again.nodes.size() == model.network.graph.nodes.size(), "a copy has the same nodes");
    for (const auto& [name, tensor] : model.network.graph.initializers) {
      demand(bytes_of(again.initializers.at(name)) == bytes_of(tensor), "a copy has the same weights");
    }
  }
  return 0;
}
