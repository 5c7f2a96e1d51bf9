#include "tools/libregio/text/tokenizer/precompiled.hpp"

#include <memory>
#include <optional>

#include "tools/libregio/text/unicode.hpp"

namespace regio::language {
namespace {

std::string from_base64(std::string_view text) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  uint32_t bits = 0;
  int count = 0;
  for (const char digit : text.substr(0, text.find_last_not_of('=') + 1)) {
    const size_t value = kDigits.find(digit);
    if (value == std::string_view::npos) fail("the precompiled_charsmap is not base64");
    bits = bits << 6 | static_cast<uint32_t>(value);
    count += 6;
    if (count < 8) continue;
    count -= 8;
    bytes += static_cast<char>(bits >> count);
  }
  return bytes;
}

/// The size of a trie in bytes, that trie as a double array of 32-bit units, and the replacements, which end in zeros.
class CharacterMap {
 public:
  explicit CharacterMap(std::string bytes) : bytes_(std::move(bytes)) {
    if (bytes_.size() < 2 * kUnitBytes) refuse();
    unit_count_ = word(0) / kUnitBytes;
    if (unit_count_ == 0 || unit_count_ >= bytes_.size() / kUnitBytes) refuse();
  }

  /// SentencePiece takes the longest match. `tokenizers`, with which the models are tuned and used, takes the shortest
  /// in place of a whole short grapheme, and goes through any other by characters.
  std::string normalized(std::string_view text) const {
    constexpr size_t kLongestWholeGrapheme = 5;
    std::string result;
    for_each_grapheme(text, [&](std::string_view grapheme) {
      if (const auto whole = grapheme.size() <= kLongestWholeGrapheme ? replacement_of(grapheme) : std::nullopt) {
        result += *whole;
        return;
      }
      for_each_character(grapheme,
                         [&](int32_t, std::string_view bytes) { result += replacement_of(bytes).value_or(bytes); });
      require_modest_growth(text.size(), result.size());
    });
    return result;
  }

 private:
  static constexpr size_t kUnitBytes = 4;
  static constexpr uint32_t kIsValue = 1U << 31;
  static constexpr uint32_t kEndsKey = 1U << 8;
  static constexpr uint32_t kHasFarChildren = 1U << 9;

  [[noreturn]] static void refuse() { fail("the precompiled_charsmap is damaged"); }

  uint32_t word(size_t index) const {
    uint32_t value = 0;
    for (size_t k = kUnitBytes; k-- > 0;) value = value << 8 | static_cast<uint8_t>(bytes_[index * kUnitBytes + k]);
    return value;
  }

  uint32_t unit(size_t node) const {
    if (node >= unit_count_) refuse();
    return word(node + 1);
  }

  /// The child for a byte lies at this place xor the byte, and the node's value at the place itself.
  size_t children_of(size_t node) const {
    return node ^ (unit(node) >> 10 << ((unit(node) & kHasFarChildren) != 0 ? 8 : 0));
  }

  /// That of the shortest key with which `text` starts.
  std::optional<std::string_view> replacement_of(std::string_view text) const {
    constexpr size_t kLongestReplacement = 256;
    size_t node = 0;
    for (const char letter : text) {
      const auto byte = static_cast<uint8_t>(letter);
      node = children_of(node) ^ byte;
      if (byte == 0 || (unit(node) & (kIsValue | 0xFF)) != byte) break;
      if ((unit(node) & kEndsKey) == 0) continue;
      const std::string_view all = std::string_view(bytes_).substr((unit_count_ + 1) * kUnitBytes);
      const size_t start = unit(children_of(node)) & ~kIsValue;
      const size_t end = all.find('\0', start);
      if (end == std::string_view::npos || end - start > kLongestReplacement) refuse();
      return all.substr(start, end - start);
    }
    return std::nullopt;
  }

  std::string bytes_;
  size_t unit_count_ = 0;
};

}  // namespace

Normalizer precompiled_normalizer(const std::string& base64) {
  return [map = std::make_shared<const CharacterMap>(from_base64(base64))](const std::string& text) {
    std::string result = map->normalized(text);
    require_utf8(result);  // the later stages trust it
    return result;
  };
}

}  // namespace regio::language
