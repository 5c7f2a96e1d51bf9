#include "core/os/file.hpp"

#include <fcntl.h>
#include <io.h>

#include <algorithm>
#include <vector>

#include "core/os/directory.hpp"
#include "core/os/windows/win32.hpp"
#include "core/text.hpp"

namespace regio {
namespace {

/// Network drives refuse much more in one call.
constexpr int64_t kLongestTransferBytes = 16 << 20;

DWORD transfer_bytes(int64_t wanted) { return static_cast<DWORD>(std::min(wanted, kLongestTransferBytes)); }

uint64_t joined(DWORD high, DWORD low) { return uint64_t{high} << 32 | low; }

OVERLAPPED position_at(int64_t offset_bytes) {
  OVERLAPPED position{};
  position.Offset = static_cast<DWORD>(offset_bytes);
  position.OffsetHigh = static_cast<DWORD>(offset_bytes >> 32);
  return position;
}

Descriptor descriptor_for(HANDLE handle) {
  const int number = _open_osfhandle(reinterpret_cast<intptr_t>(handle), _O_NOINHERIT);
  if (number < 0) {
    CloseHandle(handle);
    SetLastError(ERROR_TOO_MANY_OPEN_FILES);
  }
  return Descriptor(number);
}

Descriptor opened(Descriptor file, const char* action, const std::string& name) {
  if (file.number() < 0) fail_with_last_error(action, name);
  return file;
}

std::optional<FileStatus> status_of(int descriptor) {
  const DWORD type = GetFileType(handle_of(descriptor));
  if (type == FILE_TYPE_CHAR || type == FILE_TYPE_PIPE) return FileStatus{FileKind::Stream};
  BY_HANDLE_FILE_INFORMATION file;
  if (GetFileInformationByHandle(handle_of(descriptor), &file) == 0) return std::nullopt;
  // Only compared, so it may wrap around.
  const uint64_t nanoseconds = 100 * joined(file.ftLastWriteTime.dwHighDateTime, file.ftLastWriteTime.dwLowDateTime);
  return FileStatus{(file.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0 ? FileKind::Directory : FileKind::Regular,
                    static_cast<int64_t>(joined(file.nFileSizeHigh, file.nFileSizeLow)),
                    static_cast<int64_t>(nanoseconds),
                    {file.dwVolumeSerialNumber, joined(file.nFileIndexHigh, file.nFileIndexLow)}};
}

/// Creates a file whose path is `stem` and numbers, and sets `path` to that.
Descriptor create_new(const std::string& stem, Opening how, std::string& path) {
  how.creation = CREATE_NEW;
  for (int attempt = 0;; ++attempt) {
    std::string candidate = text("{}{}-{}", stem, GetCurrentThreadId(), attempt);
    // The name of a file that is being removed is refused as if the directory were closed to us.
    if (GetFileAttributesW(native_path(candidate).c_str()) != INVALID_FILE_ATTRIBUTES) continue;
    Descriptor file = try_to_open(candidate, how);
    if (file.number() < 0 && GetLastError() == ERROR_FILE_EXISTS) continue;
    if (file.number() >= 0) path = std::move(candidate);
    return file;
  }
}

/// Who may use the file. Empty if there is no such file, or its disk does not say.
std::vector<std::byte> access_list_of(const std::string& path) {
  const std::wstring native = native_path(path);
  DWORD size_bytes = 0;
  GetFileSecurityW(native.c_str(), DACL_SECURITY_INFORMATION, nullptr, 0, &size_bytes);
  std::vector<std::byte> list(size_bytes);
  if (GetFileSecurityW(native.c_str(), DACL_SECURITY_INFORMATION, list.data(), size_bytes, &size_bytes) == 0) return {};
  return list;
}

void write_some(int descriptor, std::string_view& bytes, OVERLAPPED* position, const std::string& name) {
  DWORD written = 0;
  if (WriteFile(handle_of(descriptor), bytes.data(), transfer_bytes(std::ssize(bytes)), &written, position) == 0) {
    fail_with_last_error("write", name);
  }
  bytes.remove_prefix(written);
}

}  // namespace

Descriptor try_to_open(const std::string& path, const Opening& how) {
  HANDLE handle =
      CreateFileW(native_path(path).c_str(), how.access, how.sharing, how.security, how.creation, how.flags, nullptr);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the system's macro
  return handle == INVALID_HANDLE_VALUE ? Descriptor(-1) : descriptor_for(handle);
}

void close_file(int descriptor) noexcept {
  if (descriptor >= 0) _close(descriptor);
}

std::optional<FileStatus> path_status(const std::string& path) {
  // Opening a named pipe would use up its one connection.
  if (native_path(path).starts_with(LR"(\\.\)")) return FileStatus{FileKind::Stream};
  const Descriptor file = try_to_open(path, {});
  return file.number() < 0 ? std::nullopt : status_of(file.number());
}

FileStatus regular_file_status(int descriptor, const std::string& name) {
  const std::optional<FileStatus> status = status_of(descriptor);
  if (!status) fail_with_last_error("read", name);
  if (status->kind == FileKind::Regular) return *status;
  fail(ErrorKind::Io, "cannot read {}: it is {}", name,
       status->kind == FileKind::Directory ? "a directory" : "not a regular file");
}

int64_t free_disk_bytes(int descriptor) {
  const std::string path = final_path(descriptor);
  ULARGE_INTEGER room{};
  if (!path.empty()) GetDiskFreeSpaceExW(native_path(directory_of(path) + "/").c_str(), &room, nullptr, nullptr);
  return static_cast<int64_t>(room.QuadPart);
}

Descriptor open_to_read(const std::string& path) { return opened(try_to_open(path, {GENERIC_READ}), "open", path); }

Descriptor duplicate(int descriptor, const std::string& name) {
  HANDLE copy = nullptr;
  HANDLE process = GetCurrentProcess();
  if (DuplicateHandle(process, handle_of(descriptor), process, &copy, 0, FALSE, DUPLICATE_SAME_ACCESS) == 0) {
    fail_with_last_error("open", name);
  }
  return opened(descriptor_for(copy), "open", name);
}

void read_at(int descriptor, int64_t offset_bytes, void* target, int64_t count, const std::string& name) {
  for (int64_t done = 0; done < count;) {
    OVERLAPPED position = position_at(offset_bytes + done);
    DWORD got = 0;
    char* const rest = static_cast<char*>(target) + done;
    if (ReadFile(handle_of(descriptor), rest, transfer_bytes(count - done), &got, &position) == 0 &&
        GetLastError() != ERROR_HANDLE_EOF) {
      fail_with_last_error("read", name);
    }
    if (got == 0) fail(ErrorKind::Io, "cannot read {}: it has shrunk since it was opened", name);
    done += got;
  }
}

Descriptor create_nameless(const std::string& directory, const std::string& name) {
  std::string path;
  const Opening how{.access = GENERIC_READ | GENERIC_WRITE, .sharing = 0, .flags = FILE_FLAG_DELETE_ON_CLOSE};
  return opened(create_new(directory + "/regio-", how, path), "create", name);
}

Descriptor create_beside(const std::string& path, std::string& temporary) {
  std::vector<std::byte> access_list = access_list_of(path);  // a private file stays private
  SECURITY_ATTRIBUTES security{sizeof security, access_list.empty() ? nullptr : access_list.data(), FALSE};
  const Opening how{.access = GENERIC_WRITE, .flags = FILE_ATTRIBUTE_NORMAL, .security = &security};
  return opened(create_new(directory_of(path) + "/" + kPartialPrefix, how, temporary), "write", path);
}

Descriptor open_stream_to_write(const std::string& path) {
  return opened(try_to_open(path, {.access = GENERIC_WRITE, .flags = 0}), "write", path);
}

void require_write_access(const std::string& path) {
  if (path_status(path).value_or(FileStatus{FileKind::Stream}).kind == FileKind::Stream) return;
  // This also finds a program that holds the file and lets nobody replace it.
  opened(try_to_open(path, {GENERIC_WRITE | DELETE}), "write", path);
}

void write_at(int descriptor, int64_t offset_bytes, std::string_view bytes, const std::string& name) {
  for (const int64_t end = offset_bytes + std::ssize(bytes); !bytes.empty();) {
    OVERLAPPED position = position_at(end - std::ssize(bytes));
    write_some(descriptor, bytes, &position, name);
  }
}

void write_all(int descriptor, std::string_view bytes, const std::string& name) {
  while (!bytes.empty()) write_some(descriptor, bytes, nullptr, name);
}

void sync_file(int descriptor, const std::string& name) {
  if (FlushFileBuffers(handle_of(descriptor)) == 0) fail_with_last_error("sync", name);
}

void close_written(Descriptor file, const std::string& name) {
  if (_close(file.release()) != 0) fail_with_last_error("write", name);
}

}  // namespace regio
