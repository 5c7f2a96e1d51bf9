// Reading and writing files safely, and finding tensors in a safetensors file.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "regio/tensor.hpp"

namespace regio {

/// A file that is used at any offset without being mapped, so that it never counts as resident memory. Offsets and
/// counts are in bytes. The system's refusals throw ErrorKind::Io.
class REGIO_API File {
 public:
  /// A regular file, for reading.
  static std::shared_ptr<File> open(const std::string& path);
  /// An empty file without a name, which goes when it is closed. An empty `directory` takes TMPDIR, or else /tmp.
  static std::shared_ptr<File> scratch(const std::string& directory);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  const std::string& name() const { return name_; }
  int descriptor() const { return descriptor_; }
  int64_t size_bytes() const { return size_bytes_; }
  /// The room on its disk.
  int64_t free_bytes() const;

  /// Throws ErrorKind::Invalid if the file ends before.
  void read(int64_t offset, void* target, int64_t count) const;
  std::string read(int64_t offset, int64_t count) const;
  /// Its first `count` bytes, or all if it is shorter.
  std::string start(int64_t count) const;
  void write(int64_t offset, const void* source, int64_t count);
  void append(const void* source, int64_t count) { write(size_bytes_, source, count); }

 private:
  explicit File(std::string name) : name_(std::move(name)) {}

  std::string name_;
  int descriptor_ = -1;
  int64_t size_bytes_ = 0;
};

/// A file that appears whole or not at all. It is written under another name and renamed by `commit`; without that
/// call nothing remains and an earlier file stays as it was. A link stays, and its target is replaced.
/// A device or a pipe is written directly. Failures throw ErrorKind::Io.
class REGIO_API OutputFile {
 public:
  explicit OutputFile(std::string path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  /// Throws what writing `path` would throw at its start. Leaves no trace.
  static void check_writable(const std::string& path);

  void write(std::string_view bytes);
  /// Syncs the file, renames it and syncs its directory.
  void commit();

 private:
  void flush();

  std::string path_;
  std::string temporary_;
  std::string pending_;
  int descriptor_ = -1;
};

/// Where a file holds a tensor's row-major, little-endian elements.
struct StoredTensor {
  std::string name;
  DType type = DType::Float32;
  Shape shape;
  int64_t offset_bytes = 0;  ///< From the start of the file.
};

struct SafetensorsIndex {
  std::vector<StoredTensor> tensors;  ///< In the order of their data.
  std::map<std::string, std::string> metadata;
};

/// Reads and checks the header of a safetensors file.
REGIO_API SafetensorsIndex index_safetensors(const std::string& path);

}  // namespace regio
