#include "tools/libregio/text/tokenizer/regex.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "tools/libregio/text/tokenizer/oniguruma.hpp"
#include "tools/libregio/text/unicode.hpp"

namespace regio::language {
namespace {

std::string pcre_message(int code) {
  PCRE2_UCHAR message[160];
  pcre2_get_error_message(code, message, sizeof message);
  return reinterpret_cast<const char*>(message);
}

PCRE2_SPTR code_units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

}  // namespace

struct Regex::Compiled {
  std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code;
};

Regex::Regex(std::string_view pattern, bool literal) {
  const uint32_t syntax = literal ? PCRE2_LITERAL : PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
  const std::string place = fmt::format("the pattern \"{}\"", pattern);
  const std::string source = literal ? std::string(pattern) : within(place, [&] { return in_pcre_syntax(pattern); });
  int error = 0;
  PCRE2_SIZE offset = 0;
  Compiled compiled{{pcre2_compile(code_units(source), source.size(), PCRE2_UTF | syntax, &error, &offset, nullptr),
                     pcre2_code_free}};
  if (!compiled.code) fail(ErrorKind::Unsupported, "{} is not supported: {}", place, pcre_message(error));
  compiled_ = std::make_shared<Compiled>(std::move(compiled));
}

Regex Regex::from_json(const Json& pattern) {
  const bool literal = pattern.contains("String");
  return Regex(pattern.at(literal ? "String" : "Regex").get<std::string>(), literal);
}

void Regex::for_each_stretch(std::string_view text, const std::function<void(const Stretch&)>& visit) const {
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(pcre2_match_data_create(1, nullptr),
                                                                                  pcre2_match_data_free);
  if (!match) throw std::bad_alloc();
  bool has_matched = false;
  size_t done = 0;
  for (size_t from = 0; from <= text.size() && !text.empty();) {
    const int result = pcre2_match(compiled_->code.get(), code_units(text), text.size(), from, PCRE2_NO_UTF_CHECK,
                                   match.get(), nullptr);
    if (result == PCRE2_ERROR_NOMATCH) break;
    if (result < 0) fail(ErrorKind::Limit, "a pattern of the tokenizer cannot be matched: {}", pcre_message(result));
    const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(match.get());
    if (bounds[1] == done && has_matched) {  // an empty match does not count right after another match
      from += from < text.size() ? first_character(text.substr(from)).size_bytes : 1;
      continue;
    }
    if (bounds[0] > done) visit({done, bounds[0], false});
    visit({bounds[0], bounds[1], true});
    has_matched = true;
    from = done = bounds[1];
  }
  if (done < text.size()) visit({done, text.size(), false});
}

std::string Regex::replace_all(std::string_view text, std::string_view replacement) const {
  std::string result;
  result.reserve(text.size());
  for_each_stretch(text, [&](const Stretch& stretch) {
    result += stretch.matches ? replacement : text.substr(stretch.begin, stretch.end - stretch.begin);
  });
  return result;
}

}  // namespace regio::language
