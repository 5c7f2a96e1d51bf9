// Whole pages, as each system gives them. memory.hpp and mapping.hpp are built on these.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace regio {

/// Zeros, which become resident as they are touched. Null if there are none.
void* allocate_pages(size_t size_bytes);
/// Says that much of them may never be touched, so that the rest should become resident in small steps.
void expect_sparse_use(void* pages, size_t size_bytes);
/// Whether new pages take no memory while they are only read.
#ifdef __linux__
constexpr bool kUnwrittenPagesAreFree = true;
#else
constexpr bool kUnwrittenPagesAreFree = false;
#endif
void free_pages(void* pages, size_t size_bytes);

/// The offset in a file of what is mapped must be a multiple of this.
int64_t mapping_alignment_bytes();
/// Writes go to the file. Messages call it `name`.
void* map_pages(int descriptor, int64_t offset_bytes, size_t size_bytes, bool writable, const std::string& name);
void unmap_pages(void* pages, size_t size_bytes);
/// Takes pages of a file out of resident memory. Their contents come back when they are touched.
void drop_mapped_pages(void* pages, size_t size_bytes);

}  // namespace regio
