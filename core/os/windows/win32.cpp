#include "core/os/windows/win32.hpp"

#include <io.h>

#include <algorithm>

#include "core/text.hpp"

namespace regio {
namespace {

/// From here on a directory's path needs the prefix that lifts the limit.
constexpr size_t kLongPath = MAX_PATH - 12;

/// For a call that takes a buffer and its length, and returns the length that it needs if that is more.
template <class Call>
std::wstring wide_result(const Call& call) {
  std::wstring result(call(nullptr, 0), L'\0');
  const DWORD length = call(result.data(), result.size());
  result.resize(length < result.size() ? length : 0);
  return result;
}

}  // namespace

std::wstring native_path(const std::string& path) {
  std::wstring wide(path.size(), L'\0');
  wide.resize(MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path.data(), static_cast<int>(path.size()),
                                  wide.data(), static_cast<int>(wide.size())));
  if (wide.empty() && !path.empty()) fail(ErrorKind::Io, "the path {} is not UTF-8", path);
  std::wstring full = wide_result(
      [&](wchar_t* buffer, DWORD length) { return GetFullPathNameW(wide.c_str(), length, buffer, nullptr); });
  if (full.size() < kLongPath || full.starts_with(LR"(\\?\)") || full.starts_with(LR"(\\.\)")) return full;
  return full.starts_with(LR"(\\)") ? LR"(\\?\UNC)" + full.substr(1) : LR"(\\?\)" + full;
}

std::string utf8_of(std::wstring_view wide) {
  std::string result(3 * wide.size(), '\0');
  result.resize(WideCharToMultiByte(CP_UTF8, 0, wide.data(), static_cast<int>(wide.size()), result.data(),
                                    static_cast<int>(result.size()), nullptr, nullptr));
  return result;
}

void fail_with_last_error(const char* action, const std::string& name) {
  const DWORD code = GetLastError();
  wchar_t words[512];
  const DWORD length = FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS, nullptr, code, 0,
                                      words, std::size(words), nullptr);
  std::string reason = length > 0 ? utf8_of({words, length}) : text("error {}", code);
  reason.erase(reason.find_last_not_of(". \r\n") + 1);
  const bool lacks_memory =
      code == ERROR_NOT_ENOUGH_MEMORY || code == ERROR_OUTOFMEMORY || code == ERROR_COMMITMENT_LIMIT;
  fail(lacks_memory ? ErrorKind::Limit : ErrorKind::Io, "cannot {} {}: {}", action, name, reason);
}

HANDLE handle_of(int descriptor) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the C library gives handles as numbers
  return reinterpret_cast<HANDLE>(_get_osfhandle(descriptor));
}

std::string final_path(int descriptor) {
  std::string path = utf8_of(wide_result([&](wchar_t* buffer, DWORD length) {
    return GetFinalPathNameByHandleW(handle_of(descriptor), buffer, length, FILE_NAME_NORMALIZED);
  }));
  std::replace(path.begin(), path.end(), '\\', '/');
  if (path.starts_with("//?/UNC/")) return path.erase(1, 6);
  return path.starts_with("//?/") ? path.substr(4) : path;
}

}  // namespace regio
