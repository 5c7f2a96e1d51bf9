// Writing the tuned model.
#pragma once

#include "schema/tensor_stream.hpp"
#include "tools/libregio/edit/ready_network.hpp"

namespace regio {

/// The weight as `peek` gives it. Throws if training has overflowed it.
Tensor finite_weight(const std::string& name, Variable& variable);

/// Every weight that differs from the file's. The `trained` stand in for the network's weights of their names.
/// Fetching one that is not finite throws.
std::map<std::string, PendingTensor> changed_weights(const TunedNetwork& tuned, const Variables& trained);

/// An adapter is merged into its weight where all readers of that weight have it and no rounding follows; the others
/// stay nodes beside theirs.
void export_onnx(TunedNetwork tuned, const Variables& trained, const std::string& path);
/// The bytes of that file.
std::string exported_onnx(TunedNetwork tuned);

}  // namespace regio
