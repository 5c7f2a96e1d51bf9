// Replacing and removing files, which Windows makes hard while they are open or mapped.
#include <cstring>
#include <vector>

#include "core/os/file.hpp"
#include "core/os/windows/win32.hpp"
#include "core/text.hpp"

namespace regio {
namespace {

bool move_file(const std::string& from, const std::string& to, DWORD flags) {
  return MoveFileExW(native_path(from).c_str(), native_path(to).c_str(), flags | MOVEFILE_WRITE_THROUGH) != 0;
}

/// Replaces a file that is in use in one step. That takes NTFS and Windows 10.
bool rename_as_posix_does(const std::string& from, const std::string& to) {
  // FileRenameInfoEx and its flags, which MinGW's headers lack.
  constexpr auto kRenameWithFlags = static_cast<FILE_INFO_BY_HANDLE_CLASS>(22);
  constexpr DWORD kReplaceAsPosixDoes = 3;
  const std::wstring target = native_path(to);
  const size_t name_bytes = target.size() * sizeof(wchar_t);
  std::vector<std::byte> request(sizeof(FILE_RENAME_INFO) + name_bytes);
  FILE_RENAME_INFO head{};
  head.FileNameLength = name_bytes;
  std::memcpy(request.data(), &head, sizeof head);
  std::memcpy(request.data(), &kReplaceAsPosixDoes, sizeof kReplaceAsPosixDoes);
  std::memcpy(request.data() + offsetof(FILE_RENAME_INFO, FileName), target.data(), name_bytes);

  const Descriptor file = try_to_open(from, {GENERIC_WRITE | DELETE});
  if (file.number() < 0) return false;
  if (SetFileInformationByHandle(handle_of(file.number()), kRenameWithFlags, request.data(), request.size()) == 0) {
    return false;
  }
  sync_file(file.number(), to);
  return true;
}

/// Elsewhere a file that is in use can only be renamed. A crash between the two steps leaves it under that name.
void replace_in_two_steps(const std::string& temporary, const std::string& path) {
  std::string aside;
  for (int attempt = 0; aside.empty(); ++attempt) {
    std::string candidate = text("{}.replaced-{}", path, attempt);
    if (move_file(path, candidate, 0)) {
      aside = std::move(candidate);
    } else if (GetLastError() != ERROR_ALREADY_EXISTS) {
      fail_with_last_error("replace", path);
    }
  }
  if (move_file(temporary, path, 0)) return remove_file(aside);
  const DWORD cause = GetLastError();
  move_file(aside, path, 0);
  SetLastError(cause);
  fail_with_last_error("replace", path);
}

}  // namespace

void replace_file(const std::string& temporary, const std::string& path) {
  if (move_file(temporary, path, MOVEFILE_REPLACE_EXISTING)) return;
  const DWORD cause = GetLastError();
  if (cause != ERROR_ACCESS_DENIED && cause != ERROR_SHARING_VIOLATION) fail_with_last_error("replace", path);
  if (!rename_as_posix_does(temporary, path)) replace_in_two_steps(temporary, path);
}

void remove_file(const std::string& path) noexcept {
  try {
    // Unlike DeleteFileW, this takes a file that is mapped.
    try_to_open(path, {.access = DELETE, .flags = FILE_FLAG_DELETE_ON_CLOSE | FILE_FLAG_OPEN_REPARSE_POINT});
  } catch (const std::exception&) {  // without memory for its name, the file stays
  }
}

}  // namespace regio
