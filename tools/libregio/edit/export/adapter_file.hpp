// What training changed in a model, as a safetensors file that is loaded beside it.
#pragma once

#include "tools/libregio/edit/export/export.hpp"

namespace regio {

void write_adapter(const TunedNetwork& tuned, const Variables& trained, const std::string& path);
/// The bytes of that file.
std::string encoded_adapter(const TunedNetwork& tuned);

enum class AdapterBase : uint8_t { Own, Any };
/// `base`, which must be as it was loaded, with what the file, or PEFT's folder, holds.
TunedNetwork with_adapter_file(TunedNetwork base, const std::string& path, AdapterBase accepted);
/// Likewise, from the bytes of a file.
TunedNetwork with_adapter_bytes(TunedNetwork base, std::string_view bytes, AdapterBase accepted);

}  // namespace regio
