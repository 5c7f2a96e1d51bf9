// Python's ways with text, which keep the origin of each byte.
#pragma once

#include "tools/libregio/text/jinja/builtins.hpp"

namespace regio::language::jinja {

enum class Ends { Start, End, Both };

/// Without these `characters` at its ends, or without white space if they are null.
MarkedText stripped(const MarkedText& text, Ends ends, const std::string* characters);
/// What lies between runs of white space.
List words_of(const MarkedText& text);

enum class Case { Lower, Upper, Capitalized };
MarkedText in_case(const MarkedText& text, Case wanted);

/// The arguments of json.dumps.
struct JsonStyle {
  bool ensure_ascii = false;
  int64_t indent = -1;  ///< A negative one gives one line.
  std::string comma = ", ";
  std::string colon = ": ";
  bool sort_keys = false;
};
MarkedText to_json(const Value& value, const JsonStyle& style, Allowance& allowance);

/// As repr.
MarkedText to_python(const Value& value);

}  // namespace regio::language::jinja
