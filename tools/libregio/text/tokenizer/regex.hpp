#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "tools/libregio/text/json.hpp"

namespace regio::language {

/// Bytes [begin, end) of a text.
struct Stretch {
  size_t begin = 0;
  size_t end = 0;
  bool matches = false;
};

/// A regular expression over Unicode characters, as Oniguruma reads it. Copies share it, and threads may use it at
/// once.
class Regex {
 public:
  explicit Regex(std::string_view pattern, bool literal = false);
  /// From {"Regex": ...} or {"String": ...}.
  static Regex from_json(const Json& pattern);

  /// Visits all of `text`, which must be UTF-8, as matches and what lies between them. Only a match may be empty.
  void for_each_stretch(std::string_view text, const std::function<void(const Stretch&)>& visit) const;
  std::string replace_all(std::string_view text, std::string_view replacement) const;

 private:
  struct Compiled;
  std::shared_ptr<const Compiled> compiled_;
};

}  // namespace regio::language
