#include "core/os/pages.hpp"

#include <malloc.h>

#include "core/os/memory.hpp"
#include "core/os/windows/win32.hpp"

namespace regio {

void* allocate_pages(size_t size_bytes) {
  return VirtualAlloc(nullptr, size_bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void expect_sparse_use(void* /*pages*/, size_t /*size_bytes*/) {}

void free_pages(void* pages, size_t /*size_bytes*/) { VirtualFree(pages, 0, MEM_RELEASE); }

void* map_pages(int descriptor, int64_t offset_bytes, size_t size_bytes, bool writable, const std::string& name) {
  const std::unique_ptr<void, decltype(&CloseHandle)> section(
      CreateFileMappingW(handle_of(descriptor), nullptr, writable ? PAGE_READWRITE : PAGE_READONLY, 0, 0, nullptr),
      CloseHandle);
  void* pages = section ? MapViewOfFile(section.get(), writable ? FILE_MAP_WRITE : FILE_MAP_READ, offset_bytes >> 32,
                                        static_cast<DWORD>(offset_bytes), size_bytes)
                        : nullptr;
  if (pages == nullptr) fail_with_last_error("map", name);
  return pages;
}

void unmap_pages(void* pages, size_t /*size_bytes*/) { UnmapViewOfFile(pages); }

int64_t mapping_alignment_bytes() { return 64 << 10; }

void drop_mapped_pages(void* pages, size_t size_bytes) {
  // Unlocking what is not locked takes it out of the working set. Wine heeds only the second call, which Windows
  // refuses for pages of a file.
  VirtualUnlock(pages, size_bytes);
  VirtualAlloc(pages, size_bytes, MEM_RESET, PAGE_NOACCESS);
}

int64_t heap_bytes() { return 0; }

void trim_heap() { _heapmin(); }

}  // namespace regio
