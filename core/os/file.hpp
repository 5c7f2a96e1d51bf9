// Files, as the system offers them. Paths are UTF-8. A refusal throws ErrorKind::Io, which calls the file `name`.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace regio {

/// A negative number stands for no file.
void close_file(int descriptor) noexcept;

/// Owns an open file.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(other.release()) {}
  Descriptor& operator=(Descriptor&&) = delete;
  ~Descriptor() { close_file(number_); }

  int number() const { return number_; }
  /// The caller owns the file from here on.
  int release() { return std::exchange(number_, -1); }

 private:
  int number_;
};

enum class FileKind { Regular, Directory, Stream };

struct FileStatus {
  FileKind kind = FileKind::Regular;
  int64_t size_bytes = 0;
  int64_t modified_nanoseconds = 0;
  std::pair<uint64_t, uint64_t> identity;  ///< The same under every name of one file.
};

/// Of the file that `path` leads to. Nothing if there is none, or the system does not tell.
std::optional<FileStatus> path_status(const std::string& path);
/// Throws unless the open file is a regular one.
FileStatus regular_file_status(int descriptor, const std::string& name);
/// The room on the file's disk, or 0 if that is unknown.
int64_t free_disk_bytes(int descriptor);

Descriptor open_to_read(const std::string& path);
/// Another handle on the same open file.
Descriptor duplicate(int descriptor, const std::string& name);
/// Reads all `count` bytes.
void read_at(int descriptor, int64_t offset_bytes, void* target, int64_t count, const std::string& name);

/// Starts the name of a file that is not yet whole.
constexpr const char* kPartialPrefix = ".regio-partial-";

/// An empty file that can be read and written, and that goes when it is closed.
Descriptor create_nameless(const std::string& directory, const std::string& name);
/// A new file in the directory of `path`, with its permissions, for `replace_file`. Sets `temporary` to its path.
Descriptor create_beside(const std::string& path, std::string& temporary);
/// A device or a pipe.
Descriptor open_stream_to_write(const std::string& path);
/// Throws if `path` may not be written. It need not exist.
void require_write_access(const std::string& path);

void write_at(int descriptor, int64_t offset_bytes, std::string_view bytes, const std::string& name);
void write_all(int descriptor, std::string_view bytes, const std::string& name);
/// Makes what was written survive a power cut.
void sync_file(int descriptor, const std::string& name);
/// Some file systems report a failed write only now.
void close_written(Descriptor file, const std::string& name);

/// Renames in one step, so that `path` always names a whole file.
void replace_file(const std::string& temporary, const std::string& path);
void remove_file(const std::string& path) noexcept;

}  // namespace regio
