// Adapters as PEFT keeps them: a folder with a configuration, and matrices named after the model's modules.
#pragma once

#include "schema/tensor_stream.hpp"
#include "tools/libregio/edit/graph/tuned_network.hpp"

namespace regio {

constexpr const char* kPeftConfig = "/adapter_config.json";
constexpr const char* kPeftTensors = "/adapter_model.safetensors";
/// A matrix is named by the prefix, its module's path and one of the two endings.
constexpr const char* kPeftPrefix = "base_model.model.";
constexpr const char* kPeftDown = ".lora_A.weight";
constexpr const char* kPeftUp = ".lora_B.weight";

/// `weights` are all that training changed. Throws unless these are adapters alone, which mean the same to PEFT.
PendingTensors peft_tensors(const TunedNetwork& tuned, const std::map<std::string, PendingTensor>& weights);
void write_peft_folder(const TunedNetwork& tuned, const std::map<std::string, PendingTensor>& weights,
                       const std::string& folder);
/// Throws unless the network then computes what PEFT would.
void apply_peft_folder(TunedNetwork& tuned, const std::string& folder);

}  // namespace regio
