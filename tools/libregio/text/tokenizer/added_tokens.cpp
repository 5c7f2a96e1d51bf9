#include "tools/libregio/text/tokenizer/added_tokens.hpp"

#include "tools/libregio/text/unicode.hpp"

namespace regio::language {
namespace {

bool stands_alone(std::string_view text, const Cut& cut) {
  const bool word_before = cut.begin > 0 && is_word_character(last_character(text.substr(0, cut.begin)).code);
  const bool word_after = cut.end < text.size() && is_word_character(first_character(text.substr(cut.end)).code);
  return !word_before && !word_after;
}

void take_blanks(std::string_view text, size_t earliest, Cut& cut) {
  while (cut.token->takes_blanks_before && cut.begin > earliest) {
    const Character character = last_character(text.substr(0, cut.begin));
    if (!is_white_space(character.code)) break;
    cut.begin -= character.size_bytes;
  }
  while (cut.token->takes_blanks_after && cut.end < text.size()) {
    const Character character = first_character(text.substr(cut.end));
    if (!is_white_space(character.code)) break;
    cut.end += character.size_bytes;
  }
}

}  // namespace

void TokenCutter::add(const std::string& spelling, const AddedToken& token) {
  if (spelling.empty()) return;
  by_spelling_.emplace(spelling, &token);
  lengths_.insert(spelling.size());
  first_bytes_.set(static_cast<uint8_t>(spelling[0]));
}

Cut TokenCutter::match_at(std::string_view text, size_t at, const Permit& permit) const {
  if (!first_bytes_[static_cast<uint8_t>(text[at])]) return {at, at + 1};
  for (auto length = lengths_.lower_bound(text.size() - at); length != lengths_.end(); ++length) {
    const auto found = by_spelling_.find(text.substr(at, *length));
    if (found != by_spelling_.end() && permit(*found->second, at, at + *length))
      return {at, at + *length, found->second};
  }
  return {at, at + 1};
}

std::vector<Cut> TokenCutter::cut(std::string_view text, const Permit& permit) const {
  std::vector<Cut> cuts;
  size_t done = 0;
  for (size_t at = 0; at < text.size();) {
    Cut match = match_at(text, at, permit);
    if (match.token != nullptr && (!match.token->single_word || stands_alone(text, match))) {
      take_blanks(text, done, match);
      if (match.begin > done) cuts.push_back({done, match.begin});
      cuts.push_back(match);
      done = match.end;
    }
    at = match.end;
  }
  if (done < text.size()) cuts.push_back({done, text.size()});
  return cuts;
}

}  // namespace regio::language
