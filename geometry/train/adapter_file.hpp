// What training changed in a model, as a safetensors file that is loaded beside it.
#pragma once

#include "geometry/train/export.hpp"

namespace regio {

void write_adapter(const TunedNetwork& tuned, const std::vector<Parameter>& parameters, const std::string& path);
/// `base`, which must be as it was loaded, with what the file holds.
TunedNetwork with_adapter_file(TunedNetwork base, const std::string& path);

}  // namespace regio
