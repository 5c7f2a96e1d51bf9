// Low-rank adapters, as edits of the graph: result = product + scale * up(down(input)).
#pragma once

#include "tools/libregio/edit/graph/tuned_network.hpp"

namespace regio {

struct Adapter {
  Tensor down;  ///< [rank, inputs]
  Tensor up;    ///< [outputs, rank]
  double scale = 1;
};
using Adapters = std::map<std::string, Adapter>;

/// Every place, in any subgraph, where a layer's weight is read on the way to an output. Looking up its rows, as a tied
/// embedding does, is none.
std::vector<LoraSite> lora_sites(const Graph& graph);
/// Gives the site another adapter than its weight's.
inline void rename_adapter(LoraSite& site, const std::string& name, bool is_turned = false) {
  site.name = name;
  site.is_turned = is_turned;
}
/// `sites` are all of the network's; each gets the adapter of its name, if there is one. Throws unless that fits.
void attach_adapters(TunedNetwork& tuned, std::vector<LoraSite> sites, const Adapters& adapters);

/// Adds adapters of these names that change nothing yet. A site has that of its own name, or else its weight's. A
/// network that has adapters keeps those.
void add_adapters(TunedNetwork& tuned, const Names& names, int64_t rank, double scale, uint64_t seed);
/// Adds the nodes that apply these adapters.
void wire_adapters(TunedNetwork& tuned, const std::vector<LoraSite>& sites);

/// The adapter as the site applies it.
Adapter adapter_at(const LoraSite& site, const Tensor& down, const Tensor& up);
/// The site's weight, as the file stores it, with the adapter added.
Tensor merged_weight(const LoraSite& site, const Tensor& weight, const Tensor& down, const Tensor& up);
/// Whether merging would round the change away: the weight is quantised, or has 16 bits.
bool is_coarse(const TunedNetwork& tuned, const LoraSite& site);
/// Rounds the adapters of such weights into these, and drops them. Those of shared weights stay.
void requantise_adapters(TunedNetwork& tuned);

}  // namespace regio
