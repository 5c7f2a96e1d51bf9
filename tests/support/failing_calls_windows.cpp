// The library calls the system through pointers that the loader fills in. The linker gives it these instead.
#include <io.h>
#include <windows.h>

#include <algorithm>
#include <utility>

#include "tests/support/failing_calls.hpp"

extern "C" {
extern decltype(&WriteFile) __real___imp_WriteFile;
extern decltype(&FlushFileBuffers) __real___imp_FlushFileBuffers;
extern decltype(&MoveFileExW) __real___imp_MoveFileExW;
extern decltype(&_close) __real___imp__close;
}

namespace regio::test {

const char* const kFullDisk = "Disk full";

int64_t open_files() {
  int64_t count = 0;
  for (int descriptor = 0; descriptor < 2048; ++descriptor) count += _get_osfhandle(descriptor) != -1 ? 1 : 0;
  return count;
}

namespace {

HANDLE last_synced = nullptr;

bool disk_is_full(char letter) {
  if (!call_fails(letter)) return false;
  SetLastError(ERROR_DISK_FULL);
  return true;
}

BOOL write_or_fail(HANDLE file, const void* bytes, DWORD count, DWORD* written, OVERLAPPED* position) {
  if (disk_is_full(position != nullptr ? 'p' : 'w')) return FALSE;
  return __real___imp_WriteFile(file, bytes, std::min<DWORD>(count, kLongestWrite), written, position);
}

BOOL sync_or_fail(HANDLE file) {
  if (disk_is_full('s')) return FALSE;
  return __real___imp_FlushFileBuffers(last_synced = file);
}

BOOL rename_or_fail(const wchar_t* from, const wchar_t* to, DWORD flags) {
  return disk_is_full('r') ? FALSE : __real___imp_MoveFileExW(from, to, flags);
}

int close_or_fail(int file) {
  const bool is_written = _get_osfhandle(file) == reinterpret_cast<intptr_t>(std::exchange(last_synced, nullptr));
  return __real___imp__close(file) != 0 || (is_written && disk_is_full('c')) ? -1 : 0;
}

}  // namespace

extern "C" {
auto* __wrap___imp_WriteFile = write_or_fail;
auto* __wrap___imp_FlushFileBuffers = sync_or_fail;
auto* __wrap___imp_MoveFileExW = rename_or_fail;
auto* __wrap___imp__close = close_or_fail;
}

}  // namespace regio::test
