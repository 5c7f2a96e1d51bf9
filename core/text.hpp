// Formatting, and throwing a formatted Error.
#pragma once

#if __has_include(<fmt/base.h>)
#include <fmt/base.h>
#else
#include <fmt/core.h>
#endif

#include <string>

#include "regio/error.hpp"

namespace regio {

std::string format_text(fmt::string_view pattern, fmt::format_args arguments);
/// Keeps the lines of `message`. No other code makes an Error: only this has type information in every build.
[[noreturn]] void throw_error(ErrorKind kind, const std::string& message);
[[noreturn]] void throw_error(ErrorKind kind, fmt::string_view pattern, fmt::format_args arguments);

/// fmt::format, for numbers and strings.
template <class... Args>
std::string text(fmt::string_view pattern, const Args&... arguments) {
  return format_text(pattern, fmt::make_format_args(arguments...));
}

template <class... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::string_view pattern, const Args&... arguments) {
  throw_error(kind, pattern, fmt::make_format_args(arguments...));
}

/// Reports bad input.
template <class... Args>
[[noreturn]] void fail(fmt::string_view pattern, const Args&... arguments) {
  throw_error(ErrorKind::Invalid, pattern, fmt::make_format_args(arguments...));
}

/// Guards one of regio's own invariants, in every build.
inline void ensure(bool holds, const char* invariant) {
  if (!holds) fail(ErrorKind::Internal, "internal error: expected that {}", invariant);
}

}  // namespace regio
