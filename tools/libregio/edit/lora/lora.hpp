// Low-rank adapters, as edits of the graph: result = product + scale * up(down(input)).
#pragma once

#include "tools/libregio/edit/graph/tuned_network.hpp"

namespace regio {

/// Every layer, in any subgraph, that leads to an output.
std::vector<LoraSite> lora_sites(const Graph& graph);
/// Throws unless the matrices fit the site.
void add_adapter(TunedNetwork& tuned, LoraSite site, const Tensor& down, const Tensor& up);

/// Adds adapters that change nothing yet, at the sites of these names. A network that has adapters keeps those.
void add_adapters(TunedNetwork& tuned, const Names& names, int64_t rank, double scale, uint64_t seed);
/// Adds the nodes that apply these adapters.
void wire_adapters(TunedNetwork& tuned, const std::vector<LoraSite>& sites);

/// The site's weight, as the file stores it, with the adapter added.
Tensor merged_weight(const LoraSite& site, const Tensor& weight, const Tensor& down, const Tensor& up);
/// Rounds the adapters of quantised weights into these, and drops them. Those of shared weights stay.
void requantise_adapters(TunedNetwork& tuned);

}  // namespace regio
