// The part of Jinja that chat templates use. docs/language-models.md lists it.
#pragma once

#include <map>
#include <set>

#include "tools/libregio/text/jinja/syntax.hpp"

namespace regio::language::jinja {

using Variables = std::map<std::string, Value>;

/// Errors name the template's line. A filter, test or method that is not supported is refused when it is reached, so
/// that a branch for tools does not stand in the way of a plain chat.
class Template {
 public:
  explicit Template(std::string_view source);
  MarkedText render(const Variables& variables) const;
  /// The variables, fields and strings that it names: all that it can know of.
  const std::set<std::string>& words() const { return words_; }

 private:
  Node root_;
  std::set<std::string> words_;
};

}  // namespace regio::language::jinja
