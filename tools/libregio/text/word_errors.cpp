#include <unicode/uchar.h>

#include <algorithm>
#include <numeric>

#include "tools/libregio/text/unicode.hpp"
#include "tools/libregio/text/writing.hpp"

namespace regio::language {
namespace {

/// Han, kana, Thai and their like, between whose letters a line may break.
bool is_word_alone(int32_t code) {
  const int32_t kind = u_getIntPropertyValue(code, UCHAR_LINE_BREAK);
  return kind == U_LB_IDEOGRAPHIC || kind == U_LB_CONDITIONAL_JAPANESE_STARTER || kind == U_LB_COMPLEX_CONTEXT;
}

std::vector<std::string> compared_words(std::string_view text) {
  std::vector<std::string> words;
  bool is_in_word = false;
  bool follows_apostrophe = false;
  for_each_character(lower_cased(plain_form(text)), [&](int32_t code, std::string_view bytes) {
    const bool is_letter = is_word_character(code);
    if (is_letter && (!is_in_word || is_word_alone(code))) words.emplace_back();
    if (is_letter && follows_apostrophe && !words.back().empty()) words.back() += '\'';
    if (is_letter) words.back() += bytes;
    follows_apostrophe = is_in_word && code == '\'';  // it counts only inside a word; elsewhere it quotes
    is_in_word = follows_apostrophe || (is_letter && !is_word_alone(code));
  });
  return words;
}

}  // namespace

WordErrors word_errors(std::string_view reference, std::string_view text) {
  const std::vector<std::string> wanted = compared_words(reference);
  const std::vector<std::string> written = compared_words(text);
  // Levenshtein's table, a row at a time: the errors of each start of `written`.
  std::vector<int64_t> errors(written.size() + 1);
  std::iota(errors.begin(), errors.end(), 0);
  for (const std::string& word : wanted) {
    int64_t diagonal = errors[0]++;
    for (size_t at = 0; at < written.size(); ++at) {
      const int64_t by_replacing = diagonal + (word == written[at] ? 0 : 1);
      diagonal = errors[at + 1];
      errors[at + 1] = std::min({by_replacing, diagonal + 1, errors[at] + 1});
    }
  }
  return {errors.back(), std::ssize(wanted)};
}

}  // namespace regio::language
