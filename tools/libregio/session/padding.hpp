// Whether padding changes what a model makes of a sequence. An input for a mask is no proof that it does not, and a
// causal model needs none, so one example is tried both ways.
#pragma once

#include "regio/dataset.hpp"
#include "tools/libregio/session/shared_network.hpp"

namespace regio {

/// The places of the shortest and of the longest of `count` sequences. Empty if they have no lengths.
std::vector<int64_t> extremes_of(int64_t count, const std::function<int64_t(int64_t)>& length);

/// A decoder with a cache is causal, so it cannot see what follows a text, unless it branches on the number of tokens.
bool is_blind_to_padding(const Graph& graph);

/// Whether `compute` gives the same results, to rounding, for both feeds of one example.
bool padding_is_harmless(Tensors padded, const Tensors& unpadded,
                         const std::function<std::vector<Tensor>(const Tensors&)>& compute);

}  // namespace regio
