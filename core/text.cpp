#include "core/text.hpp"

#include <fmt/format.h>

#include "core/one_line.hpp"

namespace regio {

std::string format_text(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

void throw_error(ErrorKind kind, const std::string& message) { throw Error(kind, message); }

void throw_error(ErrorKind kind, fmt::string_view pattern, fmt::format_args arguments) {
  throw_error(kind, one_line(format_text(pattern, arguments)));
}

}  // namespace regio
