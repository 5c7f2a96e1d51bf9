// Low-rank adapters, as edits of the graph: result = product + scale * up(down(input)).
#pragma once

#include "regio/train_options.hpp"
#include "tools/libregio/edit/graph/tuned_network.hpp"

namespace regio {

/// Every layer, in any subgraph, that leads to an output.
std::vector<LoraSite> lora_sites(const Graph& graph);
/// Throws unless the matrices fit the site.
void add_adapter(TunedNetwork& tuned, LoraSite site, const Tensor& down, const Tensor& up);

using SiteFilter = std::function<bool(const LoraSite&)>;
/// Adds adapters that change nothing yet, and returns the names of their matrices. A network that has adapters keeps
/// those.
Names add_adapters(TunedNetwork& tuned, const Lora& options, const SiteFilter& is_eligible, uint64_t seed);
/// Adds the nodes that apply these adapters.
void wire_adapters(TunedNetwork& tuned, const std::vector<LoraSite>& sites);

/// The site's weight, as the file stores it, with the adapter added.
Tensor merged_weight(const LoraSite& site, const Tensor& weight, const Tensor& down, const Tensor& up);
/// Rounds the adapters of quantised weights into these, and drops them. Those of shared weights stay.
void requantise_adapters(TunedNetwork& tuned);

}  // namespace regio
