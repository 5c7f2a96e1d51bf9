#include "geometry/train/output_gradients.hpp"

#include "core/text.hpp"
#include "geometry/builder/primitives.hpp"
#include "geometry/train/feeds.hpp"

namespace regio {

OutputGradients conformed_gradients(const Graph& graph, const Tensors& given) {
  if (given.empty()) fail("no output gradient was given");
  OutputGradients gradients;
  for (const auto& [name, tensor] : given) {
    const bool lone = given.size() == 1 && graph.outputs.size() == 1;
    const Port& port = lone ? graph.outputs[0] : port_named(graph.outputs, name, "output");
    const DType type = port.type == DType::Float64 ? DType::Float64 : DType::Float32;
    gradients.names.push_back(port.name);
    gradients.tensors.push_back(converted(tensor, type, text("the gradient of \"{}\"", port.name)));
  }
  return gradients;
}

std::vector<Seed> seeds_at(const std::vector<std::string>& names, const Values& outputs, const Values& gradients) {
  std::vector<Seed> seeds;
  for (size_t k = 0; k < names.size(); ++k) {
    if (!is_float(outputs[k].dtype())) {
      fail("output \"{}\" is {}, which takes no gradient", names[k], to_string(outputs[k].dtype()));
    }
    if (outputs[k].shape() != gradients[k].shape()) {
      fail("the gradient of output \"{}\" has shape {}, but the output has shape {}", names[k],
           to_string(gradients[k].shape()), to_string(outputs[k].shape()));
    }
    seeds.push_back({outputs[k], cast(gradients[k], outputs[k].dtype())});
  }
  return seeds;
}

}  // namespace regio
