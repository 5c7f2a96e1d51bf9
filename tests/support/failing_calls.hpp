// System calls that can be made to fail, in a suite that regio_wrap_system_calls has prepared.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace regio::test {

struct CallLog {
  size_t failing = 0;   ///< The call that fails as on a full disk, counted from 1.
  std::string letters;  ///< One for each call so far: write, pwrite, sync, close (of a written file) and rename.
};

/// Calls are counted while it is set.
extern std::optional<CallLog> call_log;

inline auto open_files() { return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}); }

}  // namespace regio::test
