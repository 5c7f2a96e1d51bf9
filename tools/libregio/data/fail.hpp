#pragma once

#include <fmt/format.h>

#include "core/one_line.hpp"
#include "regio/error.hpp"

namespace regio::data {

template <class... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<Args...> pattern, Args&&... arguments) {
  throw Error(kind, one_line(fmt::format(pattern, std::forward<Args>(arguments)...)));
}

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> pattern, Args&&... arguments) {
  throw Error(ErrorKind::Invalid, one_line(fmt::format(pattern, std::forward<Args>(arguments)...)));
}

/// Runs `work`, and puts `place` in front of what it throws. The system's refusals name their file already.
template <class Work>
auto within(const std::string& place, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Io || error.kind() == ErrorKind::Cancelled) throw;
    fail(error.kind(), "{}: {}", place, error.what());
  }
}

/// Such as `"a", "b" and 7 more`.
template <class Names>
std::string quoted_list(const Names& names, size_t most = 8) {
  std::string list;
  size_t count = 0;
  for (const auto& name : names) {
    if (count++ < most) list += fmt::format("{}\"{}\"", list.empty() ? "" : ", ", one_line(name));
  }
  return count > most ? fmt::format("{} and {} more", list, count - most) : list;
}

}  // namespace regio::data
