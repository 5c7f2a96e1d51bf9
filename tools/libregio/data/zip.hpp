// As much of the zip format as npz files use, over zlib. minizip 1.1 misreads the zip64 sizes of members over 2 GiB,
// libarchive loses names that the process's locale cannot spell, and Debian has no libzip for MinGW.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "regio/files.hpp"

namespace regio::data {

struct ZipMember {
  std::string name;
  int64_t method = 0;  ///< 0 if it is not compressed.
  bool encrypted = false;
  uint32_t crc = 0;
  int64_t offset_bytes = 0;  ///< Of its data.
  int64_t stored_bytes = 0;
  int64_t size_bytes = 0;  ///< Once unpacked.
};

std::vector<ZipMember> list_zip(const File& file);
/// Hands the unpacked bytes to `sink` in pieces, and checks their size and CRC.
void unpack(const File& file, const ZipMember& member, const std::function<void(std::string_view)>& sink);

/// Writes members without compression.
class ZipWriter {
 public:
  explicit ZipWriter(const std::string& path) : file_(path) {}
  /// The member's bytes are `header` and then `body`.
  void add(const std::string& name, std::string_view header, std::string_view body);
  void commit();

 private:
  void write(std::string_view bytes);

  OutputFile file_;
  std::string directory_;
  uint64_t members_ = 0;
  uint64_t size_bytes_ = 0;
};

}  // namespace regio::data
