#include "tools/libregio/text/jinja/lexer.hpp"

#include <algorithm>
#include <charconv>

#include "tools/libregio/text/errors.hpp"
#include "tools/libregio/text/unicode.hpp"

namespace regio::language::jinja {
namespace {

constexpr std::string_view kBlanks = " \t\n\f\v";
constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kNameLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";

class Lexer {
 public:
  explicit Lexer(std::string_view source) : rest_(source) {}

  std::vector<Token> run() {
    while (!rest_.empty()) {
      const size_t opening = find_opening();
      const std::string_view text = take(opening);
      if (rest_.empty()) {
        add(Token::Kind::Text, text);
        break;
      }
      const char kind = take(2)[1];
      add(Token::Kind::Text, trimmed_before(text, kind));
      if (kind == '#') {
        skip_comment();
      } else {
        read_tag(kind == '%');
      }
    }
    add(Token::Kind::End, "the end");
    return std::move(tokens_);
  }

 private:
  void add(Token::Kind kind, std::string_view text) { tokens_.push_back({kind, std::string(text), line_}); }

  std::string_view take(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    line_ += static_cast<int>(std::count(taken.begin(), taken.end(), '\n'));
    return taken;
  }
  std::string_view take_all_of(std::string_view letters) { return take(rest_.find_first_not_of(letters)); }
  bool skip(std::string_view word) { return rest_.starts_with(word) && !take(word.size()).empty(); }

  size_t find_opening() const {
    for (size_t at = rest_.find('{'); at != std::string_view::npos; at = rest_.find('{', at + 1)) {
      if (rest_.substr(at + 1, 1).find_first_of("{%#") == 0) return at;
    }
    return rest_.size();
  }

  /// A minus takes all white space before a tag. Without a plus, the indentation of a statement or comment goes.
  std::string_view trimmed_before(std::string_view text, char kind) {
    if (skip("-")) return text.substr(0, text.find_last_not_of(kBlanks) + 1);
    if (skip("+") || kind == '{') return text;
    const size_t line_start = text.rfind('\n') + 1;
    const bool is_indentation = text.find_first_not_of(kBlanks, line_start) == std::string_view::npos;
    return is_indentation && (line_start > 0 || at_line_start_) ? text.substr(0, line_start) : text;
  }

  /// A minus takes all white space after a tag. Without a plus, a statement or comment takes its line break.
  void trim_after(char sign, bool takes_line_break) {
    if (sign == '-') {
      at_line_start_ = take_all_of(kBlanks).ends_with('\n');
    } else {
      at_line_start_ = takes_line_break && sign != '+' && skip("\n");
    }
  }

  void skip_comment() {
    const size_t end = rest_.find("#}");
    if (end == std::string_view::npos) fail("line {}: a comment is not closed", line_);
    const std::string_view comment = take(end);
    take(2);
    trim_after(comment.empty() ? ' ' : comment.back(), true);
  }

  void read_tag(bool is_statement) {
    const std::string closing = is_statement ? "%}" : "}}";
    add(is_statement ? Token::Kind::Tag : Token::Kind::Print, is_statement ? "{%" : "{{");
    for (int open_braces = 0;;) {
      take_all_of(kBlanks);
      if (rest_.empty()) fail("line {}: \"{}\" is missing", line_, closing);
      const char sign = rest_[0];
      if (open_braces == 0 && (skip(closing) || skip('-' + closing) || (is_statement && skip("+%}")))) {
        add(Token::Kind::Close, closing);
        return trim_after(sign, is_statement);
      }
      open_braces += (sign == '{' ? 1 : 0) - (sign == '}' ? 1 : 0);
      read_word();
    }
  }

  void read_word() {
    const char first = rest_[0];
    if (first == '"' || first == '\'') return add(Token::Kind::String, read_string());
    if (kDigits.find(first) != std::string_view::npos) return add(Token::Kind::Integer, take_all_of(kDigits));
    if (kNameLetters.find(first) != std::string_view::npos) return add(Token::Kind::Name, take_all_of(kNameLetters));
    for (const std::string_view pair : {"==", "!=", "<=", ">=", "//", "**"}) {
      if (skip(pair)) return add(Token::Kind::Symbol, pair);
    }
    add(Token::Kind::Symbol, take(first_character(rest_).size_bytes));
  }

  std::string read_string() {
    const std::string_view quote = take(1);
    std::string text;
    while (!skip(quote)) {
      if (rest_.empty()) fail("line {}: a string is not closed", line_);
      text += skip("\\") ? read_escape() : std::string(take(1));
    }
    return text;
  }

  std::string read_escape() {
    constexpr std::string_view kEscaped = "ntrabfv\\'\"";
    constexpr std::string_view kMeant = "\n\t\r\a\b\f\v\\'\"";
    const std::string letter(take(1));
    if (letter.empty() || letter == "\n") return "";
    if (const size_t at = kEscaped.find(letter); at != std::string_view::npos) return {kMeant[at]};
    if (letter.find_first_of("01234567N") == 0) {
      fail(ErrorKind::Unsupported, "line {}: the escape \\{} is not supported", line_, letter);
    }
    const size_t count = letter == "x" ? 2 : letter == "u" ? 4 : letter == "U" ? 8 : 0;
    if (count == 0) return '\\' + letter;
    const std::string_view digits = take(count);
    uint32_t code = 0;
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code, 16).ptr;
    const bool is_character = code < 0xD800 || (code > 0xDFFF && code <= 0x10FFFF);
    if (end - digits.data() != count || !is_character) fail("line {}: the escape \\{} is wrong", line_, letter);
    return to_utf8(static_cast<int32_t>(code));
  }

  std::string_view rest_;
  std::vector<Token> tokens_;
  int line_ = 1;
  bool at_line_start_ = true;
};

}  // namespace

std::vector<Token> tokens_of(std::string_view source) {
  require_utf8(source);
  std::string text = replaced(replaced(source, "\r\n", "\n"), "\r", "\n");
  if (text.ends_with('\n')) text.pop_back();  // as Jinja does
  return Lexer(text).run();
}

}  // namespace regio::language::jinja
