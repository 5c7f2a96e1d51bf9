#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace regio {

/// Zeroed memory, aligned to a cache line. Large blocks are pages of their own, so they become resident as they are
/// touched and go back to the system when freed. Throws ErrorKind::Limit, with the size, when there is none.
std::shared_ptr<std::byte> allocate_zeroed(int64_t size_bytes);

}  // namespace regio
