// System calls that can be made to fail, in a suite that regio_wrap_system_calls has prepared.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace regio::test {

struct CallLog {
  size_t failing = 0;   ///< The call that fails as on a full disk, counted from 1.
  std::string letters;  ///< One for each call so far: write, pwrite, sync, close (of a written file) and rename.
};

/// Calls are counted while it is set.
inline std::optional<CallLog> call_log;

/// Counts a call, and says whether it is the one to fail.
inline bool call_fails(char letter) { return call_log && (call_log->letters += letter).size() == call_log->failing; }

constexpr size_t kLongestWrite = 30'000;  // writes may be short

/// How the system words the failure.
extern const char* const kFullDisk;

int64_t open_files();

}  // namespace regio::test
