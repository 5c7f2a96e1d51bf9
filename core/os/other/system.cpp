// For a system of which regio knows only that it follows POSIX.
#include <sys/resource.h>

#include <algorithm>
#include <thread>

#include "core/os/arm_features.hpp"
#include "core/os/caches.hpp"
#include "core/os/memory.hpp"
#include "core/os/posix/posix.hpp"
#include "core/os/processor.hpp"
#include "core/os/residency.hpp"

namespace regio {

ArmFeatures arm_features() { return {}; }

int available_processors() { return std::max(1, static_cast<int>(std::thread::hardware_concurrency())); }

CacheSizes cache_sizes() { return {}; }

Residency process_residency() { return {peak_resident_bytes()}; }

int64_t peak_resident_bytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return int64_t{1024} * usage.ru_maxrss;
}

int64_t heap_bytes() { return 0; }

void trim_heap() {}

void release_library_tables() {}

}  // namespace regio
