#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "tests/support/failing_calls.hpp"

namespace regio::test {

const char* const kFullDisk = "No space left";

int64_t open_files() { return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}); }

}  // namespace regio::test

namespace {

using regio::test::kLongestWrite;

bool disk_is_full(char letter) {
  if (!regio::test::call_fails(letter)) return false;
  errno = ENOSPC;
  return true;
}

}  // namespace

extern "C" {
ssize_t __real_write(int, const void*, size_t);
ssize_t __real_pwrite(int, const void*, size_t, off_t);
int __real_fsync(int);
int __real_close(int);
int __real_rename(const char*, const char*);

ssize_t __wrap_write(int file, const void* bytes, size_t count) {
  return disk_is_full('w') ? -1 : __real_write(file, bytes, std::min(count, kLongestWrite));
}
ssize_t __wrap_pwrite(int file, const void* bytes, size_t count, off_t offset) {
  return disk_is_full('p') ? -1 : __real_pwrite(file, bytes, std::min(count, kLongestWrite), offset);
}
int __wrap_fsync(int file) { return disk_is_full('s') ? -1 : __real_fsync(file); }
int __wrap_rename(const char* from, const char* to) { return disk_is_full('r') ? -1 : __real_rename(from, to); }
int __wrap_close(int file) {
  const bool is_written = (fcntl(file, F_GETFL) & O_ACCMODE) == O_WRONLY;
  return __real_close(file) != 0 || (is_written && disk_is_full('c')) ? -1 : 0;
}
}
