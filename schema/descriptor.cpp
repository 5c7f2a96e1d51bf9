#include "schema/descriptor.hpp"

#include <cerrno>
#include <system_error>

#include "core/text.hpp"

namespace regio {

void fail_with_errno(const char* action, const std::string& path) {
  const int code = errno;
  fail(code == ENOMEM ? ErrorKind::Limit : ErrorKind::Io, "cannot {} {}: {}", action, path,
       std::generic_category().message(code));
}

int open_to_read(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);  // a pipe must not block
  if (descriptor < 0) fail_with_errno("open", path);
  return descriptor;
}

struct stat regular_file_status(int descriptor, const std::string& name) {
  struct stat status = {};
  if (fstat(descriptor, &status) != 0) fail_with_errno("read", name);
  if (S_ISREG(status.st_mode)) return status;
  fail(ErrorKind::Io, "cannot read {}: it is {}", name, S_ISDIR(status.st_mode) ? "a directory" : "not a regular file");
}

std::string directory_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : slash == 0 ? "/" : path.substr(0, slash);
}

void sync_directory(const std::string& directory) {
  // Some sandboxes let a directory be written but not opened, and some file systems cannot sync one.
  const Descriptor opened(open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (opened.number() >= 0 && fsync(opened.number()) != 0 && errno != EINVAL && errno != ENOTSUP) {
    fail_with_errno("sync the directory", directory);
  }
}

}  // namespace regio
