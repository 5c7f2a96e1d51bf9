#include <fcntl.h>
#include <io.h>
#include <malloc.h>
#include <windows.h>

#include "core/os/path.hpp"
#include "system.hpp"

// This one needs windows.h before it.
#include <psapi.h>

namespace regio::test {

int64_t resident_bytes() {
  PROCESS_MEMORY_COUNTERS counters{};
  GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters);
  return static_cast<int64_t>(counters.WorkingSetSize);
}

int open_descriptor(const std::string& path) { return _wopen(to_path(path).c_str(), _O_RDONLY); }

void close_descriptor(int descriptor) { _close(descriptor); }

void* allocate_aligned(size_t size_bytes, size_t alignment) { return _aligned_malloc(size_bytes, alignment); }

void free_aligned(void* block) { _aligned_free(block); }

}  // namespace regio::test
