#pragma once

#include <string>
#include <string_view>

namespace regio {

/// `text` with its line breaks spelled as \x0a and \x0d. Names come from files, and must not pose as lines of ours.
inline std::string one_line(std::string_view text) {
  std::string line;
  for (const char byte : text) {
    if (byte == '\n' || byte == '\r') {
      line += byte == '\n' ? "\\x0a" : "\\x0d";
    } else {
      line += byte;
    }
  }
  return line;
}

}  // namespace regio
