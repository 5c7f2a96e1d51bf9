// A directory that holds the latest state of one run.
#pragma once

#include <optional>
#include <string>

#include "core/os/file.hpp"
#include "schema/safetensors.hpp"

namespace regio {

/// Stores named tensors and strings, versioned and checksummed. Their meaning is the caller's.
/// The file is a safetensors file whose last tensor is the checksum of all the bytes before it.
class CheckpointDirectory {
 public:
  /// Creates the directory if need be, checks that it is writable, and locks it until this object or the process
  /// dies. Throws at once if another run holds the lock.
  explicit CheckpointDirectory(const std::string& directory);

  /// Nothing when no checkpoint has been saved. Throws when it is damaged or of a later version.
  std::optional<TensorFile> load() const;
  /// Replaces the checkpoint. After a crash at any moment, the directory holds the old one or the new one.
  void save(const PendingTensors& tensors, const Metadata& metadata) const;

 private:
  std::string path_;
  Descriptor lock_;
};

}  // namespace regio
