#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace regio {

/// Zeroed memory, aligned to a cache line. Large blocks are pages of their own, so they become resident as they are
/// touched and go back to the system when freed. Throws ErrorKind::Limit, with the size, when there is none.
std::shared_ptr<std::byte> allocate_zeroed(int64_t size_bytes);
/// Whether a block of this size is large.
bool has_own_pages(int64_t size_bytes);
/// Of the large blocks that live, in the whole process.
int64_t own_pages_bytes();
/// Asks the C library to give its heap's free pages back to the system.
void trim_heap();

}  // namespace regio
