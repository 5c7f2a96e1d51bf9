#include "core/os/directory.hpp"

#include <memory>

#include "core/os/windows/win32.hpp"

namespace regio {
namespace {

size_t drive_length(const std::string& path) { return path.size() >= 2 && path[1] == ':' ? 2 : 0; }

size_t name_start(const std::string& path) {
  const size_t separator = path.find_last_of("/\\");
  return separator == std::string::npos ? drive_length(path) : separator + 1;
}

}  // namespace

std::string directory_of(const std::string& path) {
  const size_t start = name_start(path);
  // A root keeps its separator, and a dot lets callers append another.
  return start > drive_length(path) + 1 ? path.substr(0, start - 1) : path.substr(0, start) + ".";
}

std::string file_name_of(const std::string& path) { return path.substr(name_start(path)); }

bool has_root(const std::string& path) { return drive_length(path) > 0 || path.find_first_of("/\\") == 0; }

std::string resolved_path(const std::string& path) {
  const Descriptor file = try_to_open(path, {});
  std::string resolved = file.number() < 0 ? "" : final_path(file.number());
  if (resolved.empty()) fail_with_last_error("open", path);
  return resolved;
}

std::string link_target(std::string path) {
  const DWORD attributes = GetFileAttributesW(native_path(path).c_str());
  if (attributes == INVALID_FILE_ATTRIBUTES || (attributes & FILE_ATTRIBUTE_REPARSE_POINT) == 0) return path;
  return resolved_path(path);
}

std::string temporary_directory() {
  wchar_t path[MAX_PATH + 1];
  return directory_of(utf8_of({path, GetTempPathW(std::size(path), path)}));  // it ends in a separator
}

void create_directories(const std::string& directory, const std::string& name) {
  for (size_t end = 0; end != std::string::npos;) {
    end = directory.find_first_of("/\\", end + 1);
    const bool exists = CreateDirectoryW(native_path(directory.substr(0, end)).c_str(), nullptr) != 0 ||
                        GetLastError() == ERROR_ALREADY_EXISTS;
    if (!exists && end == std::string::npos) fail_with_last_error("create", name);
  }
}

std::optional<Descriptor> try_to_lock(const std::string& directory, const std::string& name) {
  // A directory cannot be locked, but a file can be opened for one user.
  const Opening how{.access = GENERIC_WRITE, .sharing = 0, .creation = OPEN_ALWAYS, .flags = FILE_FLAG_DELETE_ON_CLOSE};
  Descriptor lock = try_to_open(directory + "/.regio-lock", how);
  if (lock.number() >= 0) return lock;
  if (GetLastError() != ERROR_SHARING_VIOLATION) fail_with_last_error("lock", name);
  return std::nullopt;
}

void sync_directory(const std::string& /*directory*/) {}  // `replace_file` writes through to the disk

void remove_partial_files(const std::string& directory) {
  WIN32_FIND_DATAW entry;
  HANDLE first = FindFirstFileW(native_path(directory + "/" + kPartialPrefix + "*").c_str(), &entry);
  if (first == INVALID_HANDLE_VALUE) return;  // NOLINT(performance-no-int-to-ptr): the system's macro
  const std::unique_ptr<void, decltype(&FindClose)> listing(first, FindClose);
  do {
    remove_file(directory + "/" + utf8_of(entry.cFileName));
  } while (FindNextFileW(first, &entry) != 0);
}

}  // namespace regio
