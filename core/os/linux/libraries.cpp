#include <link.h>
#include <sys/mman.h>

#include <cstdint>
#include <span>

#include "core/os/posix/posix.hpp"

namespace regio {

void release_library_tables() {
  const auto release = [](dl_phdr_info* library, size_t /*size*/, void* /*context*/) {
    const auto page_bytes = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
    for (const auto& segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
      // Only what is never written comes back from the file as it was. Code may hold a debugger's breakpoints.
      if (segment.p_type != PT_LOAD || segment.p_flags != PF_R) continue;
      const uintptr_t start = library->dlpi_addr + segment.p_vaddr;
      const uintptr_t first_page = (start + page_bytes - 1) / page_bytes * page_bytes;
      const uintptr_t end = (start + segment.p_filesz) / page_bytes * page_bytes;
      // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers
      if (first_page < end) madvise(reinterpret_cast<void*>(first_page), end - first_page, MADV_DONTNEED);
    }
    return 0;
  };
  dl_iterate_phdr(release, nullptr);
}

}  // namespace regio
