#include "core/text.hpp"

#include <fmt/format.h>

namespace regio {

std::string format_text(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

void throw_error(ErrorKind kind, fmt::string_view pattern, fmt::format_args arguments) {
  throw Error(kind, format_text(pattern, arguments));
}

}  // namespace regio
