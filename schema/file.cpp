#include "core/os/file.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"
#include "core/os/directory.hpp"
#include "core/text.hpp"
#include "regio/files.hpp"

namespace regio {
namespace {

void require_range(int64_t offset, int64_t count, int64_t size_bytes) {
  if (offset < 0 || count < 0 || offset > size_bytes || count > size_bytes - offset) {
    fail("it is truncated or damaged: it needs {} bytes at offset {}, but has only {}", count, offset, size_bytes);
  }
}

}  // namespace

std::shared_ptr<File> File::open(const std::string& path) {
  std::shared_ptr<File> file(new File(path));
  file->descriptor_ = open_to_read(path).release();
  file->size_bytes_ = regular_file_status(file->descriptor_, path).size_bytes;
  return file;
}

std::shared_ptr<File> File::scratch(const std::string& directory) {
  const std::string folder = directory.empty() ? temporary_directory() : directory;
  std::shared_ptr<File> file(new File("a scratch file in " + folder));
  file->descriptor_ = create_nameless(folder, file->name_).release();
  return file;
}

File::~File() { close_file(descriptor_); }

int64_t File::free_bytes() const { return free_disk_bytes(descriptor_); }

void File::read(int64_t offset, void* target, int64_t count) const {
  require_range(offset, count, size_bytes_);
  read_at(descriptor_, offset, target, count, name_);
}

std::string File::read(int64_t offset, int64_t count) const {
  require_range(offset, count, size_bytes_);
  std::string bytes(addressable(count), '\0');
  read(offset, bytes.data(), count);
  return bytes;
}

std::string File::start(int64_t count) const { return read(0, std::min(count, size_bytes_)); }

void File::write(int64_t offset, const void* source, int64_t count) {
  write_at(descriptor_, offset, {static_cast<const char*>(source), static_cast<size_t>(count)}, name_);
  size_bytes_ = std::max(size_bytes_, offset + count);
}

}  // namespace regio
