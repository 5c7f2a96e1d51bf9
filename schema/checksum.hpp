#pragma once

#include <cstdint>
#include <string_view>

namespace regio {

/// CRC-64/XZ. To go on where an earlier call stopped, pass its result as `so_far`.
uint64_t checksum(std::string_view bytes, uint64_t so_far = 0);

}  // namespace regio
