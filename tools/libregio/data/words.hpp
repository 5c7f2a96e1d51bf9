#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace regio::data {

/// Changes only ASCII letters.
inline std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return lower;
}

/// One of Unicode's four: NFD unless it says otherwise.
struct NormalForm {
  bool composes = false;
  bool compatible = false;
};
/// Nothing if `text` is not UTF-8.
std::optional<std::string> normalized(const std::string& text, NormalForm form);
/// Normal form C. What is not UTF-8, as a folder's name need not be, stays as it is.
std::string composed(const std::string& text);
/// Equal for texts that differ only in case, or in how their accents are encoded.
std::string case_folded(const std::string& text);

/// An empty text has no parts.
inline std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  while (!text.empty()) {
    parts.emplace_back(text.substr(0, text.find(separator)));
    text.remove_prefix(std::min(parts.back().size() + 1, text.size()));
  }
  return parts;
}

}  // namespace regio::data
