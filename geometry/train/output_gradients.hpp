// Gradients that the caller gives for a model's outputs.
#pragma once

#include "core/graph.hpp"
#include "geometry/grad/gradient.hpp"

namespace regio {

struct OutputGradients {
  std::vector<std::string> names;
  std::vector<Tensor> tensors;
};
/// A lone tensor serves a lone output under any name.
OutputGradients conformed_gradients(const Graph& graph, const Tensors& given);

/// Pairs each output with the gradient at its place in `gradients`, which must have its shape.
std::vector<Seed> seeds_at(const std::vector<std::string>& names, const Values& outputs, const Values& gradients);

}  // namespace regio
