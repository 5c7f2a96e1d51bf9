#include <sys/stat.h>

#include <cerrno>
#include <cstdio>
#include <utility>

#include "core/text.hpp"
#include "regio/files.hpp"
#include "schema/descriptor.hpp"

namespace regio {
namespace {

constexpr size_t kGatherBytes = 32 << 10;

void write_all(int descriptor, std::string_view bytes, const std::string& path) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), std::min<size_t>(bytes.size(), 1 << 30));
    if (written < 0 && errno != EINTR) fail_with_errno("write", path);
    if (written > 0) bytes.remove_prefix(written);
  }
}

bool is_stream(const struct stat& status) { return !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode); }

}  // namespace

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  if (path_.empty()) fail(ErrorKind::Io, "cannot write a file with an empty name");
  struct stat earlier = {};
  const bool exists = stat(path_.c_str(), &earlier) == 0;
  if (!exists && errno != ENOENT) fail_with_errno("write", path_);
  if (exists && S_ISDIR(earlier.st_mode)) fail(ErrorKind::Io, "cannot write {}: it is a directory", path_);
  if (exists && access(path_.c_str(), W_OK) != 0) fail_with_errno("write", path_);
  if (exists && is_stream(earlier)) {
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    int attempt = 0;
    do {
      temporary_ = text("{}/{}{}-{}", directory_of(path_), kTemporaryPrefix, getpid(), attempt++);
      descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    } while (descriptor_ < 0 && errno == EEXIST);
    if (descriptor_ >= 0 && exists) fchmod(descriptor_, earlier.st_mode & 0777);  // a private file stays private
  }
  if (descriptor_ < 0) fail_with_errno("write", path_);
}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void OutputFile::check_writable(const std::string& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) == 0 && is_stream(status)) {  // opening and closing a pipe would end its reader
    if (access(path.c_str(), W_OK) != 0) fail_with_errno("write", path);
    return;
  }
  const OutputFile trial(path);
}

void OutputFile::write(std::string_view bytes) {
  if (pending_.size() + bytes.size() > kGatherBytes) flush();
  if (bytes.size() > kGatherBytes) {
    write_all(descriptor_, bytes, path_);
  } else {
    pending_ += bytes;
  }
}

void OutputFile::flush() {
  write_all(descriptor_, pending_, path_);
  pending_.clear();
}

void OutputFile::commit() {
  const std::string directory = directory_of(path_);
  flush();
  if (!temporary_.empty() && fsync(descriptor_) != 0) fail_with_errno("sync", path_);
  if (close(std::exchange(descriptor_, -1)) != 0) fail_with_errno("write", path_);
  if (temporary_.empty()) return;
  if (rename(temporary_.c_str(), path_.c_str()) != 0) fail_with_errno("replace", path_);
  temporary_.clear();
  sync_directory(directory);
}

}  // namespace regio
