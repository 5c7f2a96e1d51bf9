#include <sys/statvfs.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "core/text.hpp"
#include "regio/files.hpp"
#include "schema/descriptor.hpp"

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
  file->descriptor_ = open_to_read(path);
  file->size_bytes_ = regular_file_status(file->descriptor_, path).st_size;
  return file;
}

std::shared_ptr<File> File::scratch(const std::string& directory) {
  const char* system = std::getenv("TMPDIR");
  const std::string folder = !directory.empty() ? directory : system != nullptr && *system != '\0' ? system : "/tmp";
  std::string path = folder + "/regio-XXXXXX";
  std::shared_ptr<File> file(new File("a scratch file in " + folder));
  file->descriptor_ = mkostemp(path.data(), O_CLOEXEC);
  if (file->descriptor_ < 0) fail_with_errno("create", file->name_);
  unlink(path.c_str());
  return file;
}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

int64_t File::free_bytes() const {
  struct statvfs disk {};
  return fstatvfs(descriptor_, &disk) == 0 ? static_cast<int64_t>(disk.f_bavail * disk.f_frsize) : 0;
}

void File::read(int64_t offset, void* target, int64_t count) const {
  require_range(offset, count, size_bytes_);
  for (int64_t done = 0; done < count;) {
    const ssize_t got = pread(descriptor_, static_cast<char*>(target) + done, count - done, offset + done);
    if (got == 0) fail(ErrorKind::Io, "cannot read {}: it has shrunk since it was opened", name_);
    if (got < 0 && errno != EINTR) fail_with_errno("read", name_);
    done += std::max<ssize_t>(got, 0);
  }
}

std::string File::read(int64_t offset, int64_t count) const {
  require_range(offset, count, size_bytes_);
  std::string bytes(count, '\0');
  read(offset, bytes.data(), count);
  return bytes;
}

std::string File::start(int64_t count) const { return read(0, std::min(count, size_bytes_)); }

void File::write(int64_t offset, const void* source, int64_t count) {
  for (int64_t done = 0; done < count;) {
    const ssize_t put = pwrite(descriptor_, static_cast<const char*>(source) + done, count - done, offset + done);
    if (put < 0 && errno != EINTR) fail_with_errno("write", name_);
    done += std::max<ssize_t>(put, 0);
  }
  size_bytes_ = std::max(size_bytes_, offset + count);
}

}  // namespace regio
