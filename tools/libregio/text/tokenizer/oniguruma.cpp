#include "tools/libregio/text/tokenizer/oniguruma.hpp"

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "tools/libregio/data/words.hpp"
#include "tools/libregio/text/errors.hpp"
#include "tools/libregio/text/unicode.hpp"

namespace regio::language {
namespace {

constexpr const char* kSpaceMembers = R"(\t-\r\x{85}\p{Z})";
constexpr const char* kWordMembers = R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc})";
/// Outside brackets, Oniguruma also takes Latin-1's raised digits and fractions for parts of a word.
constexpr const char* kLatinWordMembers = R"(\x{B2}\x{B3}\x{B9}\x{BC}-\x{BE})";

/// A union of characters. PCRE2's brackets do not nest, so what they cannot hold is a pattern for one character.
struct CharacterSet {
  std::string members;
  std::vector<std::string> patterns;

  void add(const CharacterSet& other) {
    members += other.members;
    patterns.insert(patterns.end(), other.patterns.begin(), other.patterns.end());
  }
  std::string pattern() const {
    std::string choices = members.empty() ? "" : '[' + members + ']';
    if (patterns.empty()) return choices;
    for (const std::string& other : patterns) choices += (choices.empty() ? "" : "|") + other;
    return "(?>" + choices + ')';
  }
  CharacterSet complement() const {
    return {"", {patterns.empty() ? "[^" + members + ']' : "(?:(?!" + pattern() + ")(?s:.))"}};
  }
  CharacterSet intersection(const CharacterSet& other) const {
    return {"", {"(?:(?=" + pattern() + ')' + other.pattern() + ')'}};
  }
};

/// Recursive descent. Every literal is written by its number, so that none can mean something else to PCRE2.
class PatternTranslator {
 public:
  explicit PatternTranslator(std::string_view pattern) : rest_(pattern) {}

  std::string whole() {
    const std::string pattern = choices();
    if (!rest_.empty()) refuse("an unmatched )");
    return "(*LF)" + pattern;
  }

 private:
  [[noreturn]] static void refuse(std::string_view what) { fail(ErrorKind::Unsupported, "{} is not supported", what); }

  bool skip(std::string_view word) {
    const bool seen = rest_.starts_with(word);
    if (seen) rest_.remove_prefix(word.size());
    return seen;
  }
  std::string take(size_t count) {
    if (count > rest_.size()) refuse("an open end");
    return std::string(std::exchange(rest_, rest_.substr(count)).substr(0, count));
  }
  std::string take_until(std::string_view end) {
    std::string taken = take(rest_.find(end));
    skip(end);
    return taken;
  }
  template <class Read>
  auto nested(const Read& read) {
    constexpr int kDeepestPattern = 32;
    if (++depth_ > kDeepestPattern) refuse("such deep nesting");
    const bool outer = ignores_case_;
    auto made = read();
    ignores_case_ = outer;
    --depth_;
    return made;
  }

  /// Up to a closing bracket, or the end.
  std::string choices() {
    std::string all;
    while (!rest_.empty() && rest_[0] != ')') all += skip("|") ? "|" : repeated(atom());
    return all;
  }

  /// Only ?, * and + can be possessive. After an interval, a + repeats it, and a ? makes an exact one optional.
  std::string repeated(std::string item) {
    for (bool again = false;; again = true) {
      std::string count = interval();
      if (count.empty() && rest_.substr(0, 1).find_first_of("?*+") == 0) count = take(1);
      if (count.empty()) return item;
      const bool is_interval = count[0] == '{';
      if ((!is_interval || count.find(',') != std::string::npos) && skip("?")) {
        count += '?';
      } else if (!is_interval && skip("+")) {
        count += '+';
      }
      if (again) item = fmt::format("(?:{})", item);
      item += count;
    }
  }

  /// Empty where a brace is only a character.
  std::string interval() {
    const size_t end = rest_.find_first_not_of("0123456789,", 1);
    if (!rest_.starts_with('{') || end == std::string_view::npos || rest_[end] != '}') return "";
    const std::string_view bounds = rest_.substr(1, end - 1);
    if (bounds.empty() || bounds == "," || std::ranges::count(bounds, ',') > 1) return "";
    return replaced(take(end + 1), "{,", "{0,");
  }

  std::string atom() {
    if (skip("(")) return nested([&] { return group(); });
    if (skip("[")) return nested([&] { return brackets(); }).pattern();
    if (rest_.substr(0, 1).find_first_of("?*+") == 0) refuse("repeating nothing");
    for (const std::string_view same : {".", "^", "$", "\\A", "\\z", "\\Z", "\\R"}) {
      if (skip(same)) return std::string(same);
    }
    if (skip("\\b")) return fmt::format("(?:(?<={0})(?!{0})|(?<!{0})(?={0}))", word_pattern());
    if (skip("\\B")) return fmt::format("(?:(?<={0})(?={0})|(?<!{0})(?!{0}))", word_pattern());
    if (const std::optional<CharacterSet> set = named_set(false)) return set->pattern();
    if (ignores_case_) {
      // Oniguruma lets ß and the ligatures match these.
      const std::string pair = data::lower_case(rest_.substr(0, 2));
      for (const char* folded : {"ss", "st", "ff", "fi", "fl"}) {
        if (pair == folded) refuse(fmt::format("\"{}\" under (?i)", pair));
      }
    }
    return character();
  }

  static std::string word_pattern() { return fmt::format("[{}{}]", kWordMembers, kLatinWordMembers); }

  std::string group() {
    std::string opening = "(?:";
    if (skip("?")) {
      for (const std::string_view kind : {"=", "!", "<=", "<!", ">"}) {
        if (skip(kind)) return closed("(?" + std::string(kind));
      }
      if (skip("<")) {
        take_until(">");
        return closed(opening);
      }
      opening = "(?" + options() + ':';
      if (skip(")")) return opening + choices() + ')';  // they hold to the end of the outer group, across any |
      if (!skip(":")) refuse("a group with \"" + take(1) + "\" after its \"(?\"");
    }
    return closed(opening);
  }

  /// Oniguruma's m is PCRE2's s.
  std::string options() {
    std::string letters = take(rest_.find_first_not_of("im-"));
    if (const size_t at = letters.rfind('i'); at != std::string::npos) ignores_case_ = at < letters.find('-');
    return replaced(letters, "m", "s");
  }

  std::string closed(const std::string& opening) {
    const std::string inner = choices();
    if (!skip(")")) refuse("an unmatched (");
    return opening + inner + ')';
  }

  CharacterSet brackets() {
    const bool is_negated = skip("^");
    CharacterSet set = members();
    while (skip("&&")) set = set.intersection(members());
    skip("]");
    return is_negated ? set.complement() : set;
  }

  /// One or more, up to && or the closing bracket.
  CharacterSet members() {
    CharacterSet set;
    if (rest_.starts_with("&&") || rest_.starts_with(']')) refuse("an empty class");
    while (!rest_.starts_with("&&") && !rest_.starts_with(']')) {
      if (skip("[:")) {
        set.add(property(take_until(":]"), true));
      } else if (skip("[")) {
        set.add(nested([&] { return brackets(); }));
      } else if (const std::optional<CharacterSet> named = named_set(true)) {
        set.add(*named);
      } else {
        set.members += character();
        if (rest_.starts_with("-]") || rest_.starts_with("-&&") || !skip("-")) continue;
        if (rest_.starts_with('[')) refuse("a range up to a class");
        set.members += '-' + character();
      }
    }
    return set;
  }

  /// Such as \s and \P{L}.
  std::optional<CharacterSet> named_set(bool in_brackets) {
    static const std::map<std::string, std::string> by_letter{
        {"\\s", "space"}, {"\\d", "digit"}, {"\\h", "xdigit"}, {"\\w", "word"}, {"\\p", ""}};
    const auto found = by_letter.find(data::lower_case(rest_.substr(0, 2)));
    if (found == by_letter.end()) return std::nullopt;
    const bool is_negated = take(2) != found->first;
    std::string name = found->second;
    if (name.empty() && !skip("{")) refuse("a property without braces");
    if (name.empty()) name = take_until("}");
    if (is_negated) name = name.starts_with('^') ? name.substr(1) : '^' + name;
    return property(name, in_brackets);
  }

  CharacterSet property(const std::string& name, bool in_brackets) const {
    if (name.starts_with('^')) return property(name.substr(1), in_brackets).complement();
    static const std::map<std::string, std::string> posix{
        {"space", kSpaceMembers},      {"digit", R"(\p{Nd})"},         {"xdigit", "0-9A-Fa-f"},
        {"word", kWordMembers},        {"alpha", R"(\p{Alphabetic})"}, {"alnum", R"(\p{Alphabetic}\p{Nd})"},
        {"upper", R"(\p{Uppercase})"}, {"lower", R"(\p{Lowercase})"},  {"blank", R"(\t\p{Zs})"},
        {"cntrl", R"(\p{Cc})"},        {"ascii", R"(\x{0}-\x{7F})"}};
    const std::string word = data::lower_case(name);
    const bool has_case = word == "lu" || word == "ll" || word == "lt" || word == "upper" || word == "lower";
    if (has_case && ignores_case_) refuse("the property " + name + " under (?i)");
    if (posix.contains(word)) return {posix.at(word) + (word == "word" && !in_brackets ? kLatinWordMembers : "")};
    const bool is_category = word.size() <= 2 && word.find_first_of("lmnpszc") == 0;
    if (is_category) return {"\\p{" + name + '}'};
    if (!is_script(name)) refuse("the property \"" + name + '"');
    return {"\\p{sc:" + name + '}'};  // a bare name would take in what other scripts share
  }

  std::string character() {
    if (rest_.empty()) refuse("an open end");
    const int32_t code = skip("\\") ? escaped() : first_character(take(first_character(rest_).size_bytes)).code;
    if (ignores_case_ && code > 0x7F) refuse("a character beyond ASCII under (?i)");
    return fmt::format("\\x{{{:X}}}", code);
  }

  int32_t escaped() {
    constexpr std::string_view kLetters = "tnrfvae";
    constexpr std::string_view kMeant = "\t\n\r\f\v\a\x1B";
    if (skip("x{")) return hexadecimal(take_until("}"));
    if (skip("u")) return hexadecimal(take(4));
    if (skip("x")) {
      const int32_t byte = hexadecimal(take(2));
      if (byte > 0x7F) refuse("a byte beyond ASCII");
      return byte;
    }
    const std::string letter = take(rest_.empty() ? 1 : first_character(rest_).size_bytes);
    if (const size_t at = kLetters.find(letter); at != std::string_view::npos) return kMeant[at];
    const int32_t code = first_character(letter).code;
    if (code < 0x80 && code != '_' && is_word_character(code)) refuse("the escape \\" + letter);
    return code;
  }

  static int32_t hexadecimal(const std::string& digits) {
    int32_t code = -1;
    const char* end = digits.data() + digits.size();
    if (std::from_chars(digits.data(), end, code, 16).ptr != end || code < 0) refuse("the number \"" + digits + '"');
    return code;
  }

  std::string_view rest_;
  bool ignores_case_ = false;
  int depth_ = 0;
};

}  // namespace

std::string in_pcre_syntax(std::string_view pattern) {
  require_utf8(pattern);
  return PatternTranslator(pattern).whole();
}

}  // namespace regio::language
