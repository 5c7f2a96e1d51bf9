#pragma once

#include <locale>
#include <optional>
#include <sstream>

namespace regio {

/// A finite number such as "-1.5e3", whatever the locale of the app. libc++ long lacked from_chars for floats.
inline std::optional<double> decimal_number(const std::string& word) {
  std::istringstream stream(word);
  stream.imbue(std::locale::classic());
  double number = 0;
  return stream >> number && stream.eof() ? std::optional(number) : std::nullopt;
}

}  // namespace regio
