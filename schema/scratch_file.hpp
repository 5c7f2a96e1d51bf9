#pragma once

#include <span>
#include <string>

#include "schema/descriptor.hpp"

namespace regio {

/// A file without a name, for data that must not count as the process's memory. It goes when it is closed.
class ScratchFile {
 public:
  /// An empty `directory` takes TMPDIR, or else /tmp.
  explicit ScratchFile(const std::string& directory);

  int descriptor() const { return file_.number(); }
  int64_t free_bytes() const;
  void write(int64_t offset_bytes, std::span<const std::byte> bytes) const;
  void read(int64_t offset_bytes, std::span<std::byte> bytes) const;

 private:
  std::string directory_;
  Descriptor file_;
};

}  // namespace regio
