#include "tools/libregio/session/output_gradients.hpp"

#include "core/text.hpp"
#include "geometry/builder/primitives.hpp"
#include "tools/libregio/session/feeds.hpp"

namespace regio {
namespace {

std::string gradient_feed(const std::string& output) { return "regio.gradient/" + output; }

}  // namespace

std::vector<std::string> feed_gradients(const Graph& graph, const Tensors& given, Tensors& feeds) {
  if (given.empty()) fail("no output gradient was given");
  std::vector<std::string> outputs;
  for (const auto& [name, tensor] : given) {
    const bool lone = given.size() == 1 && graph.outputs.size() == 1;
    const Port& port = lone ? graph.outputs[0] : port_named(graph.outputs, name, "output");
    const DType type = port.type == DType::Float64 ? DType::Float64 : DType::Float32;
    outputs.push_back(port.name);
    feeds[gradient_feed(port.name)] = converted(tensor, type, text("the gradient of \"{}\"", port.name));
  }
  return outputs;
}

std::vector<Seed> fed_seeds(const Trace& trace, const std::vector<std::string>& outputs) {
  const Values values = trace.lower(outputs);
  trace.builder.set_origin("loss");
  std::vector<Seed> seeds;
  for (size_t k = 0; k < outputs.size(); ++k) {
    seeds.push_back(checked_seed(outputs[k], values[k], trace.bindings.at(gradient_feed(outputs[k]))));
  }
  return seeds;
}

Seed checked_seed(const std::string& name, Value output, Value gradient) {
  if (!is_float(output.dtype())) fail("output \"{}\" is {}, which takes no gradient", name, to_string(output.dtype()));
  if (output.shape() != gradient.shape()) {
    fail("the gradient of output \"{}\" has shape {}, but the output has shape {}", name, to_string(gradient.shape()),
         to_string(output.shape()));
  }
  return {output, cast(gradient, output.dtype())};
}

}  // namespace regio
