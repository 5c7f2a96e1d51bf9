// Adapters as PEFT keeps them: a folder with a configuration, and matrices named after the model's modules.
#pragma once

#include "schema/tensor_stream.hpp"
#include "tools/libregio/edit/graph/tuned_network.hpp"

namespace regio {

/// `weights` are all that training changed. Throws unless these are adapters alone, of one rank and scale.
PendingTensors peft_tensors(const TunedNetwork& tuned, const std::map<std::string, PendingTensor>& weights);
void write_peft_folder(const TunedNetwork& tuned, const std::map<std::string, PendingTensor>& weights,
                       const std::string& folder);
void apply_peft_folder(TunedNetwork& tuned, const std::string& folder);

}  // namespace regio
