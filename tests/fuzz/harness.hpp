// What the fuzz targets share.
#pragma once

#include <cstdint>
#include <cstdio>

#include "regio/error.hpp"
#include "tests/support/folder.hpp"

namespace regio::test {

inline const Folder& fuzz_folder() {
  static const Folder folder;
  return folder;
}

inline std::string fuzz_file(const std::string& name, const uint8_t* bytes, size_t size) {
  return fuzz_folder().write(name, std::string(bytes, bytes + size));
}

/// False if `work` refuses its input. An internal error, or an exception of another type, is a finding.
template <class Work>
bool succeeds(const Work& work) {
  try {
    work();
    return true;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Internal) throw;
    return false;
  }
}

inline void demand(bool holds, const char* property) {
  if (holds) return;
  std::fprintf(stderr, "expected that %s\n", property);
  std::abort();
}

}  // namespace regio::test
