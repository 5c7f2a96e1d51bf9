#include "core/os/pages.hpp"

#include <sys/mman.h>

#include "core/os/posix/posix.hpp"

namespace regio {

void* allocate_pages(size_t size_bytes) {
  void* pages = mmap(nullptr, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return nullptr;  // NOLINT(performance-no-int-to-ptr): the system's macro
#ifdef MADV_HUGEPAGE
  madvise(pages, size_bytes, MADV_HUGEPAGE);  // only a hint: strided kernels miss the TLB less
#endif
  return pages;
}

void expect_sparse_use([[maybe_unused]] void* pages, [[maybe_unused]] size_t size_bytes) {
#ifdef MADV_NOHUGEPAGE
  madvise(pages, size_bytes, MADV_NOHUGEPAGE);
#endif
}

void free_pages(void* pages, size_t size_bytes) { munmap(pages, size_bytes); }

int64_t mapping_alignment_bytes() { return sysconf(_SC_PAGESIZE); }

void* map_pages(int descriptor, int64_t offset_bytes, size_t size_bytes, bool writable, const std::string& name) {
  void* pages = mmap(nullptr, size_bytes, writable ? PROT_READ | PROT_WRITE : PROT_READ,
                     writable ? MAP_SHARED : MAP_PRIVATE, descriptor, offset_bytes);
  if (pages == MAP_FAILED) fail_with_errno("map", name);  // NOLINT(performance-no-int-to-ptr): the system's macro
  return pages;
}

void unmap_pages(void* pages, size_t size_bytes) { munmap(pages, size_bytes); }

void drop_mapped_pages(void* pages, size_t size_bytes) { madvise(pages, size_bytes, MADV_DONTNEED); }

}  // namespace regio
