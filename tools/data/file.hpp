// Files that are read at any offset without being mapped, so that they never count as resident memory.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

namespace regio::data {

class File {
 public:
  static std::shared_ptr<File> open(const std::string& path);
  /// An empty file without a name, in `directory` or else in the system's temporary folder.
  static std::shared_ptr<File> scratch(const std::string& directory);

  File(int descriptor, std::string name) : descriptor_(descriptor), name_(std::move(name)) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  const std::string& name() const { return name_; }
  int64_t size_bytes() const { return size_bytes_; }
  /// Throws if the file ends before.
  void read(int64_t offset, void* target, int64_t count) const;
  std::string read(int64_t offset, int64_t count) const;
  /// Its first `count` bytes, or all if it is shorter.
  std::string start(int64_t count) const;
  void write(int64_t offset, const void* source, int64_t count);
  void append(const void* source, int64_t count) { write(size_bytes_, source, count); }

 private:
  int descriptor_;
  std::string name_;
  int64_t size_bytes_ = 0;
};

}  // namespace regio::data
