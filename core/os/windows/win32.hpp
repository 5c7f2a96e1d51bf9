// What the sources of this folder share. No other includes it.
#pragma once

#include <windows.h>

#include <string>
#include <string_view>

#include "core/os/file.hpp"

namespace regio {

/// A UTF-8 path in the form that the wide calls take at any length.
std::wstring native_path(const std::string& path);
std::string utf8_of(std::wstring_view wide);

/// Throws ErrorKind::Io with "cannot <action> <name>" and the reason that GetLastError holds.
[[noreturn]] void fail_with_last_error(const char* action, const std::string& name);

HANDLE handle_of(int descriptor);

/// As on POSIX, others may read, write, rename and remove a file that is open.
constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

struct Opening {
  DWORD access = FILE_READ_ATTRIBUTES;
  DWORD sharing = kShareAll;
  DWORD creation = OPEN_EXISTING;
  DWORD flags = FILE_FLAG_BACKUP_SEMANTICS;  ///< This one lets directories be opened.
  SECURITY_ATTRIBUTES* security = nullptr;
};
/// Its number is negative after a failure, which GetLastError then explains.
Descriptor try_to_open(const std::string& path, const Opening& how);

/// Of an open file: absolute, without links, and with forward slashes. Empty after a failure.
std::string final_path(int descriptor);

}  // namespace regio
