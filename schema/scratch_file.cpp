#include "schema/scratch_file.hpp"

#include <fcntl.h>
#include <sys/statvfs.h>

#include <cerrno>
#include <cstdlib>

namespace regio {
namespace {

std::string scratch_directory_or_default(const std::string& directory) {
  if (!directory.empty()) return directory;
  const char* named = std::getenv("TMPDIR");
  return named != nullptr && *named != '\0' ? named : "/tmp";
}

int open_nameless(const std::string& directory) {
  std::string path = directory + "/regio-XXXXXX";
  const int number = mkostemp(path.data(), O_CLOEXEC);
  if (number < 0) fail_with_errno("create a scratch file in", directory);
  unlink(path.c_str());
  return number;
}

}  // namespace

ScratchFile::ScratchFile(const std::string& directory)
    : directory_(scratch_directory_or_default(directory)), file_(open_nameless(directory_)) {}

int64_t ScratchFile::free_bytes() const {
  struct statvfs disk {};
  return fstatvfs(file_.number(), &disk) == 0 ? static_cast<int64_t>(disk.f_bavail * disk.f_frsize) : 0;
}

void ScratchFile::write(int64_t offset_bytes, std::span<const std::byte> bytes) const {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count = pwrite(file_.number(), bytes.data() + done, bytes.size() - done, offset_bytes + done);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) fail_with_errno("write a scratch file in", directory_);
    done += count;
  }
}

void ScratchFile::read(int64_t offset_bytes, std::span<std::byte> bytes) const {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count = pread(file_.number(), bytes.data() + done, bytes.size() - done, offset_bytes + done);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) fail_with_errno("read a scratch file in", directory_);
    done += count;
  }
}

}  // namespace regio
