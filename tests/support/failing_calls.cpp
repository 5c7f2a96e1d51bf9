#include "tests/support/failing_calls.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace regio::test {

std::optional<CallLog> call_log;

}  // namespace regio::test

namespace {

constexpr size_t kLongestWrite = 30'000;  // writes may be short

bool call_fails(char letter) {
  std::optional<regio::test::CallLog>& log = regio::test::call_log;
  if (!log) return false;
  log->letters += letter;
  if (log->letters.size() != log->failing) return false;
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
  return call_fails('w') ? -1 : __real_write(file, bytes, std::min(count, kLongestWrite));
}
ssize_t __wrap_pwrite(int file, const void* bytes, size_t count, off_t offset) {
  return call_fails('p') ? -1 : __real_pwrite(file, bytes, std::min(count, kLongestWrite), offset);
}
int __wrap_fsync(int file) { return call_fails('s') ? -1 : __real_fsync(file); }
int __wrap_rename(const char* from, const char* to) { return call_fails('r') ? -1 : __real_rename(from, to); }
int __wrap_close(int file) {
  const bool is_written = (fcntl(file, F_GETFL) & O_ACCMODE) == O_WRONLY;
  return __real_close(file) != 0 || (is_written && call_fails('c')) ? -1 : 0;
}
}
