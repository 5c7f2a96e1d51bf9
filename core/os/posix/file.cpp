#include "core/os/file.hpp"

#include <sys/statvfs.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <system_error>

#include "core/os/directory.hpp"
#include "core/os/posix/posix.hpp"
#include "core/text.hpp"

namespace regio {
namespace {

/// Apple's systems refuse a single read or write of 2 GiB.
constexpr int64_t kLongestTransferBytes = 1 << 30;

size_t transfer_bytes(int64_t wanted) { return static_cast<size_t>(std::min(wanted, kLongestTransferBytes)); }

FileStatus portable_status(const struct stat& status) {
#ifdef __APPLE__
  const timespec modified = status.st_mtimespec;
#else
  const timespec modified = status.st_mtim;
#endif
  FileKind kind = FileKind::Stream;
  if (S_ISREG(status.st_mode)) kind = FileKind::Regular;
  if (S_ISDIR(status.st_mode)) kind = FileKind::Directory;
  // Only compared, so it may wrap around.
  const uint64_t nanoseconds = static_cast<uint64_t>(modified.tv_sec) * 1'000'000'000 + modified.tv_nsec;
  return {kind, status.st_size, static_cast<int64_t>(nanoseconds), {status.st_dev, status.st_ino}};
}

Descriptor opened(int number, const char* action, const std::string& name) {
  if (number < 0) fail_with_errno(action, name);
  return Descriptor(number);
}

}  // namespace

void fail_with_errno(const char* action, const std::string& name) {
  const int code = errno;
  fail(code == ENOMEM ? ErrorKind::Limit : ErrorKind::Io, "cannot {} {}: {}", action, name,
       std::generic_category().message(code));
}

void close_file(int descriptor) noexcept {
  if (descriptor >= 0) close(descriptor);
}

std::optional<FileStatus> path_status(const std::string& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return portable_status(status);
}

FileStatus regular_file_status(int descriptor, const std::string& name) {
  struct stat status = {};
  if (fstat(descriptor, &status) != 0) fail_with_errno("read", name);
  if (S_ISREG(status.st_mode)) return portable_status(status);
  fail(ErrorKind::Io, "cannot read {}: it is {}", name, S_ISDIR(status.st_mode) ? "a directory" : "not a regular file");
}

int64_t free_disk_bytes(int descriptor) {
  struct statvfs disk {};
  return fstatvfs(descriptor, &disk) == 0 ? static_cast<int64_t>(disk.f_bavail) * disk.f_frsize : 0;
}

Descriptor open_to_read(const std::string& path) {
  return opened(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK), "open", path);  // a pipe must not block
}

Descriptor duplicate(int descriptor, const std::string& name) {
  return opened(fcntl(descriptor, F_DUPFD_CLOEXEC, 0), "open", name);
}

void read_at(int descriptor, int64_t offset_bytes, void* target, int64_t count, const std::string& name) {
  for (int64_t done = 0; done < count;) {
    char* const rest = static_cast<char*>(target) + done;
    const ssize_t got = pread(descriptor, rest, transfer_bytes(count - done), offset_bytes + done);
    if (got == 0) fail(ErrorKind::Io, "cannot read {}: it has shrunk since it was opened", name);
    if (got < 0 && errno != EINTR) fail_with_errno("read", name);
    done += std::max<ssize_t>(got, 0);
  }
}

Descriptor create_nameless(const std::string& directory, const std::string& name) {
  std::string path = directory + "/regio-XXXXXX";
  Descriptor file = opened(mkostemp(path.data(), O_CLOEXEC), "create", name);
  remove_file(path);
  return file;
}

Descriptor create_beside(const std::string& path, std::string& temporary) {
  for (int attempt = 0;; ++attempt) {
    std::string candidate = text("{}/{}{}-{}", directory_of(path), kPartialPrefix, getpid(), attempt);
    const int number = open(candidate.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (number < 0 && errno == EEXIST) continue;
    Descriptor file = opened(number, "write", path);
    temporary = std::move(candidate);
    struct stat earlier = {};
    if (stat(path.c_str(), &earlier) == 0) fchmod(number, earlier.st_mode & 0777);  // a private file stays private
    return file;
  }
}

Descriptor open_stream_to_write(const std::string& path) {
  return opened(open(path.c_str(), O_WRONLY | O_CLOEXEC), "write", path);
}

void require_write_access(const std::string& path) {
  if (access(path.c_str(), W_OK) != 0 && errno != ENOENT) fail_with_errno("write", path);
}

void write_at(int descriptor, int64_t offset_bytes, std::string_view bytes, const std::string& name) {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(descriptor, bytes.data(), transfer_bytes(std::ssize(bytes)), offset_bytes);
    if (written < 0 && errno != EINTR) fail_with_errno("write", name);
    if (written < 0) continue;
    bytes.remove_prefix(written);
    offset_bytes += written;
  }
}

void write_all(int descriptor, std::string_view bytes, const std::string& name) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), transfer_bytes(std::ssize(bytes)));
    if (written < 0 && errno != EINTR) fail_with_errno("write", name);
    if (written > 0) bytes.remove_prefix(written);
  }
}

int sync_to_disk(int descriptor) {
#ifdef F_FULLFSYNC
  if (fcntl(descriptor, F_FULLFSYNC) == 0) return 0;  // Apple's fsync stops at the drive's cache
#endif
  return fsync(descriptor);
}

void sync_file(int descriptor, const std::string& name) {
  if (sync_to_disk(descriptor) != 0) fail_with_errno("sync", name);
}

void close_written(Descriptor file, const std::string& name) {
  if (close(file.release()) != 0) fail_with_errno("write", name);
}

void replace_file(const std::string& temporary, const std::string& path) {
  if (rename(temporary.c_str(), path.c_str()) != 0) fail_with_errno("replace", path);
}

void remove_file(const std::string& path) noexcept { unlink(path.c_str()); }

}  // namespace regio
