// Whether padding changes what a model makes of a sequence. An input for a mask is no proof that it does not, and a
// causal model needs none, so examples are tried both ways.
#pragma once

#include "tools/libregio/session/feeds.hpp"

namespace regio {

/// The places of the shortest and of the longest of `count` sequences. Empty if they have no lengths.
std::vector<int64_t> extremes_of(int64_t count, const std::function<int64_t(int64_t)>& length);

/// The pairs to try: a sequence, and the longest, to which it is padded. A strided layer may see the padding of some
/// lengths only, so the shortest is joined by one that lies otherwise to the usual strides.
std::vector<std::vector<int64_t>> trial_pairs(int64_t count, const std::function<int64_t(int64_t)>& length);

/// A model of one input can tell padding only by its values. It may pass a trial by luck, or until it has trained.
inline bool is_told_of_padding(const Graph& graph) { return required_inputs(graph).size() > 1; }

/// Of a trial: the rounding of mixed products would pass for an effect of the padding.
constexpr Precision kTrialPrecision = Precision::Float32;

/// Whether `compute` gives the same results, to rounding, for both feeds of one example. It gets the unpadded first.
bool padding_is_harmless(const Tensors& padded, const Tensors& unpadded,
                         const std::function<std::vector<Tensor>(const Tensors&)>& compute);

}  // namespace regio
