// Writing files safely, and finding tensors in a safetensors file.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "regio/tensor.hpp"

namespace regio {

/// A file that appears whole or not at all. It is written under another name and renamed by `commit`; without that
/// call nothing remains and an earlier file stays as it was. A device or a pipe is written directly.
/// Failures throw ErrorKind::Io.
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
