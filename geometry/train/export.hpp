// Writing the tuned model.
#pragma once

#include "geometry/train/optimizer.hpp"
#include "geometry/train/session.hpp"
#include "schema/tensor_stream.hpp"

namespace regio {

/// The weight as `peek` gives it. Throws if training has overflowed it.
Tensor finite_weight(const Parameter& parameter);

/// Every weight that differs from the file's. `parameters` stand in for the network's weights of their names.
std::map<std::string, PendingTensor> changed_weights(const TunedNetwork& tuned,
                                                     const std::vector<Parameter>& parameters);

/// An adapter is merged into its weight where nothing
/// else reads that weight and it is not quantised; the others stay nodes beside theirs.
void export_onnx(const ReadyNetwork& network, const std::vector<Parameter>& parameters, const std::string& path);

}  // namespace regio
