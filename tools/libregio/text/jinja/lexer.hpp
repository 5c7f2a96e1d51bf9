// A template as a list of tokens, with its comments gone and its white space controlled.
#pragma once

#include <string>
#include <vector>

namespace regio::language::jinja {

struct Token {
  /// `Print` is "{{" and `Tag` is "{%"; `Close` ends either.
  enum class Kind { Text, Print, Tag, Close, Name, String, Integer, Symbol, End };
  Kind kind = Kind::End;
  std::string text;
  int line = 1;
};

/// As Jinja with trim_blocks and lstrip_blocks, which is how chat templates are read. The last token is `End`.
std::vector<Token> tokens_of(std::string_view source);

}  // namespace regio::language::jinja
