#include "tools/libregio/session/pattern.hpp"

#include <regex>

#include "core/parts.hpp"
#include "core/text.hpp"

namespace regio {

std::function<bool(const std::string&)> name_matcher(const std::string& pattern) {
  if (pattern.empty()) return [](const std::string&) { return false; };
  require_built<kPatternsPart>();
  constexpr size_t kLongestText = 2000;  // std::regex recurses once for each character
  if (pattern.size() > kLongestText) fail(ErrorKind::Limit, "a pattern may have {} characters at most", kLongestText);
  try {
    return [expression = std::regex(pattern, std::regex::optimize)](const std::string& name) {
      return std::regex_search(name.substr(0, kLongestText), expression);
    };
  } catch (const std::regex_error& error) {
    fail("\"{}\" is not a regular expression: {}", pattern, error.what());
  }
}

}  // namespace regio
