// The bytes of a file, resident only while they are needed.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "regio/tensor.hpp"

namespace regio {

using ByteSink = std::function<void(std::string_view)>;

/// A read-only mapping, or a buffer. Copies share it.
class FileBytes {
 public:
  FileBytes(std::string_view bytes, std::shared_ptr<const void> owner) : bytes_(bytes), owner_(std::move(owner)) {}
  static FileBytes map(const std::string& path);
  /// A negative size means the rest of the file. Messages call it `name`.
  static FileBytes map(int descriptor, int64_t offset_bytes, int64_t size_bytes, const std::string& name);
  /// The same, for a file whose other parts are still being written.
  static FileBytes map_unwatched(int descriptor, int64_t offset_bytes, int64_t size_bytes, const std::string& name);

  std::string_view bytes() const { return bytes_; }
  /// Whether this is a mapping of the file that `path` leads to.
  bool comes_from(const std::string& path) const;
  /// Throws if the file has been written to since it was mapped, which changes these bytes too. One that was replaced
  /// by a rename, or removed, is intact.
  void require_unchanged() const;

  /// Whether `part` lies in this mapping.
  bool maps(std::string_view part) const;
  /// Drops `part` from resident memory, if it lies in this mapping. It stays readable.
  void release(std::string_view part) const;
  /// Hands `part` to `sink` in pieces, and releases each.
  void stream(std::string_view part, const ByteSink& sink) const;
  /// The tensor whose elements are `part`: borrowed if it is aligned, else copied.
  Tensor tensor(DType type, Shape shape, std::string_view part) const;

 private:
  struct Origin;

  std::string_view bytes_;
  std::shared_ptr<const void> owner_;
  std::string_view pages_;                ///< The whole mapping; empty for a buffer.
  std::shared_ptr<const Origin> origin_;  ///< Null for a buffer, and if it is not watched.
};

}  // namespace regio
