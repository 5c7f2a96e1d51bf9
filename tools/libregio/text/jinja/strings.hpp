// Python's ways with text, which keep the author of each byte.
#pragma once

#include "tools/libregio/text/jinja/builtins.hpp"

namespace regio::language::jinja {

enum class Ends { Start, End, Both };

/// Without these `characters` at its ends, or without white space if they are null.
MarkedText stripped(const MarkedText& text, Ends ends, const std::string* characters);

/// As json.dumps without ensure_ascii. A negative `indent` gives one line.
MarkedText to_json(const Value& value, int64_t indent, Allowance& allowance);

}  // namespace regio::language::jinja
