// Gradients that the caller gives for a model's outputs.
#pragma once

#include "geometry/grad/gradient.hpp"
#include "tools/libregio/session/session.hpp"

namespace regio {

/// Adds the gradients to `feeds`, and gives the names of their outputs. A lone tensor serves a lone output under any
/// name.
std::vector<std::string> feed_gradients(const Graph& graph, const Tensors& given, Tensors& feeds);

/// Lowers these outputs, and pairs each with the gradient that was fed for it.
std::vector<Seed> fed_seeds(const Trace& trace, const std::vector<std::string>& outputs);
/// Throws unless the gradient has the shape of the output, which messages call `name`.
Seed checked_seed(const std::string& name, Value output, Value gradient);

}  // namespace regio
