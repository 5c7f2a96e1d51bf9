#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace regio {

/// Memory that is needed from step `first` to step `last`, both included.
struct Lease {
  int64_t size_bytes = 0;
  size_t first = 0;
  size_t last = 0;
  int64_t offset_bytes = 0;
};

/// Gives each lease an offset on a cache line, apart from those that it meets in time. Returns the bytes in all.
/// The leases come in the order of their first steps.
int64_t pack_leases(std::vector<Lease>& leases);

}  // namespace regio
