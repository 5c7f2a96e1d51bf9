// Low-rank adapters, as edits of the graph: result = product + scale * up(down(input)).
#pragma once

#include "geometry/train/tuned_network.hpp"
#include "regio/train_options.hpp"

namespace regio {

/// Every MatMul, Gemm and Conv of the main graph that has a float or quantised weight and leads to an output.
std::vector<LoraSite> lora_sites(const Graph& graph);
/// Adds adapters that change nothing yet, except on the weights of `skipped`, and returns the names of their matrices.
/// A network that has adapters keeps those.
Names add_adapters(TunedNetwork& tuned, const Lora& options, const Names& skipped, uint64_t seed);
/// Adds the nodes that apply an adapter.
void wire_adapter(TunedNetwork& tuned, const LoraSite& site);
/// The site's weight, as the file stores it, with the adapter added.
Tensor merged_weight(const LoraSite& site, const Tensor& weight, const Tensor& down, const Tensor& up);

}  // namespace regio
