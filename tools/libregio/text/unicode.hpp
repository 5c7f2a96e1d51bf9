// UTF-8 and the properties of characters, over ICU.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace regio::language {

constexpr int32_t kNoCharacter = -1;

struct Character {
  int32_t code = kNoCharacter;  ///< kNoCharacter for a byte that starts no valid sequence.
  size_t size_bytes = 1;
};

/// Whether the byte lies inside a character.
bool is_continuation(char byte);
/// `text` must not be empty.
Character first_character(std::string_view text);
Character last_character(std::string_view text);
std::string to_utf8(int32_t code);
/// Throws unless `text` is valid UTF-8.
void require_utf8(std::string_view text);

template <class Visit>
void for_each_character(std::string_view text, const Visit& visit) {
  while (!text.empty()) {
    const Character character = first_character(text);
    visit(character.code, text.substr(0, character.size_bytes));
    text.remove_prefix(character.size_bytes);
  }
}

/// Visits what a reader takes for one character, such as a letter with its accents. `text` must be UTF-8.
void for_each_grapheme(std::string_view text, const std::function<void(std::string_view)>& visit);

bool is_white_space(int32_t code);
/// A letter, a digit, a mark or a connector such as '_'.
bool is_word_character(int32_t code);
/// Whether Unicode has a script of this name, such as "Han".
bool is_script(const std::string& name);
/// What Python's repr leaves as it is.
bool is_printable(int32_t code);
std::string lower_cased(std::string_view text);
std::string upper_cased(std::string_view text);
/// NFKC, with one kind of apostrophe.
std::string plain_form(std::string_view text);
std::string replaced(std::string_view text, std::string_view old_part, std::string_view new_part);

/// Turns bytes that arrive in any portions into whole characters. What can never be UTF-8 becomes U+FFFD.
class Utf8Stream {
 public:
  /// The characters that `bytes` complete.
  std::string add(std::string_view bytes);
  /// U+FFFD if a character was left open.
  std::string finish();

 private:
  std::string open_;
};

}  // namespace regio::language
