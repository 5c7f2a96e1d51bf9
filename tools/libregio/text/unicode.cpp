#include "tools/libregio/text/unicode.hpp"

#include <unicode/ubrk.h>
#include <unicode/ucasemap.h>
#include <unicode/uchar.h>
#include <unicode/utext.h>
#include <unicode/utf8.h>

#include <memory>
#include <utility>

#include "tools/libregio/data/words.hpp"
#include "tools/libregio/text/errors.hpp"

namespace regio::language {
namespace {

constexpr const char* kReplacementCharacter = "\xEF\xBF\xBD";
constexpr size_t kLongestCharacter = 4;

/// Whether more bytes can make `start` a character. Only a second byte has a narrower range than 80 to BF, and every
/// such range includes one of those two.
bool can_be_completed(const std::string& start) {
  for (const char filler : {'\x80', '\xBF'}) {
    const Character character = first_character(start + std::string(kLongestCharacter - 1, filler));
    if (character.code != kNoCharacter && character.size_bytes >= start.size()) return true;
  }
  return false;
}

}  // namespace

bool is_continuation(char byte) { return (static_cast<uint8_t>(byte) & 0xC0) == 0x80; }

Character first_character(std::string_view text) {
  int32_t code = 0;
  size_t size = 0;
  U8_NEXT(text, size, text.size(), code);
  return code >= 0 ? Character{code, size} : Character{};
}

Character last_character(std::string_view text) {
  size_t size = 1;
  while (size < std::min(kLongestCharacter, text.size()) && is_continuation(text[text.size() - size])) ++size;
  const Character character = first_character(text.substr(text.size() - size));
  return character.size_bytes == size ? character : Character{};
}

std::string to_utf8(int32_t code) {
  if (code < 0 || code > UCHAR_MAX_VALUE) return "";
  uint8_t bytes[kLongestCharacter];
  size_t size = 0;
  U8_APPEND_UNSAFE(bytes, size, code);
  return {bytes, bytes + size};
}

void require_utf8(std::string_view text) {
  for_each_character(text, [&](int32_t code, std::string_view bytes) {
    if (code == kNoCharacter) fail("the text is not UTF-8 at byte {}", bytes.data() - text.data() + 1);
  });
}

void for_each_grapheme(std::string_view text, const std::function<void(std::string_view)>& visit) {
  UErrorCode status = U_ZERO_ERROR;
  const std::unique_ptr<UText, UText* (*)(UText*)> units(
      utext_openUTF8(nullptr, text.data(), std::ssize(text), &status), utext_close);
  const std::unique_ptr<UBreakIterator, void (*)(UBreakIterator*)> breaks(
      ubrk_open(UBRK_CHARACTER, "", nullptr, 0, &status), ubrk_close);
  if (U_SUCCESS(status)) ubrk_setUText(breaks.get(), units.get(), &status);
  if (U_FAILURE(status)) fail("the text cannot be cut into graphemes: {}", u_errorName(status));
  for (int32_t start = 0, end = 0; (end = ubrk_next(breaks.get())) != UBRK_DONE; start = end) {
    visit(text.substr(start, end - start));
  }
}

bool is_white_space(int32_t code) { return u_isUWhiteSpace(code) != 0; }

bool is_word_character(int32_t code) {
  return (U_GET_GC_MASK(code) & (U_GC_L_MASK | U_GC_M_MASK | U_GC_ND_MASK | U_GC_NL_MASK | U_GC_PC_MASK)) != 0;
}

bool is_script(const std::string& name) { return u_getPropertyValueEnum(UCHAR_SCRIPT, name.c_str()) >= 0; }

bool is_printable(int32_t code) { return code == ' ' || (U_GET_GC_MASK(code) & (U_GC_C_MASK | U_GC_Z_MASK)) == 0; }

std::string upper_cased(std::string_view text) {
  UErrorCode status = U_ZERO_ERROR;
  const std::unique_ptr<UCaseMap, void (*)(UCaseMap*)> map(ucasemap_open("", 0, &status), ucasemap_close);
  std::string upper(3 * text.size(), 0);  // a letter may become three
  const int32_t size = ucasemap_utf8ToUpper(map.get(), upper.data(), static_cast<int32_t>(upper.size()), text.data(),
                                            static_cast<int32_t>(text.size()), &status);
  if (U_FAILURE(status)) fail("the text cannot be put in capitals");
  return upper.substr(0, size);
}

std::string lower_cased(std::string_view text) {
  constexpr int32_t kDottedCapitalI = 0x130;  // the one letter whose lower case is two characters
  std::string lower;
  for_each_character(text, [&](int32_t code, std::string_view) {
    lower += code == kDottedCapitalI ? "i\xCC\x87" : to_utf8(u_tolower(code));
  });
  return lower;
}

std::string plain_form(std::string_view text) {
  const std::string straight = replaced(text, "\xE2\x80\x99", "'");
  return data::normalized(straight, {.composes = true, .compatible = true}).value_or(straight);
}

std::string replaced(std::string_view text, std::string_view old_part, std::string_view new_part) {
  std::string result;
  for (size_t at = 0; !old_part.empty() && (at = text.find(old_part)) != std::string_view::npos;) {
    result.append(text.substr(0, at)).append(new_part);
    text.remove_prefix(at + old_part.size());
  }
  return result.append(text);
}

std::string Utf8Stream::add(std::string_view bytes) {
  std::string whole;
  for (const char byte : bytes) {
    if (!open_.empty() && !can_be_completed(open_ + byte)) whole += finish();
    open_ += byte;
    if (first_character(open_).code != kNoCharacter) {
      whole += std::exchange(open_, "");
    } else if (!can_be_completed(open_)) {
      whole += finish();
    }
  }
  return whole;
}

std::string Utf8Stream::finish() { return std::exchange(open_, "").empty() ? "" : kReplacementCharacter; }

}  // namespace regio::language
