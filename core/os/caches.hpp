// The sizes of the processor's caches.
#pragma once

#include <cstdint>

namespace regio {

/// Each is 0 where the system does not tell.
struct CacheSizes {
  int64_t first_bytes = 0;  ///< Of the nearest cache for data.
  int64_t second_bytes = 0;
};

/// Those of one fixed core, wherever this process may run, since plans follow from them, and bits from plans.
CacheSizes cache_sizes();

}  // namespace regio
