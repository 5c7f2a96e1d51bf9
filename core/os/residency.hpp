// What of the process is in memory.
#pragma once

#include <cstdint>
#include <optional>

namespace regio {

struct Residency {
  int64_t total_bytes = 0;
  std::optional<int64_t> file_bytes;  ///< Those that are pages of files, where the system tells.
};
/// The resident set on Linux, the working set on Windows, and the footprint on Apple's systems.
Residency process_residency();
/// The most that has been resident so far.
int64_t peak_resident_bytes();

}  // namespace regio
