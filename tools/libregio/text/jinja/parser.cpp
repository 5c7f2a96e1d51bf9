#include <algorithm>
#include <charconv>
#include <utility>

#include "tools/libregio/data/csv_numbers.hpp"
#include "tools/libregio/text/jinja/lexer.hpp"
#include "tools/libregio/text/jinja/syntax.hpp"

namespace regio::language::jinja {
namespace {

constexpr int kTallestTree = 100;
constexpr int kDeepestNesting = 32;  // each level takes a dozen calls

using Spellings = std::initializer_list<std::string_view>;

/// Recursive descent, with one function for each level of precedence.
class Parser {
 public:
  explicit Parser(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}

  Node whole_template() { return block({}); }

 private:
  using Kind = Node::Kind;

  const Token& next() const { return tokens_[at_]; }
  bool sees(std::string_view word, size_t ahead = 0) const {
    const Token& token = tokens_[std::min(at_ + ahead, tokens_.size() - 1)];
    return token.kind != Token::Kind::String && token.kind != Token::Kind::Text && token.text == word;
  }
  bool skip(std::string_view word) {
    const bool seen = sees(word);
    at_ += seen ? 1 : 0;
    return seen;
  }
  /// The one that was skipped, or "".
  std::string skip_any(Spellings words) {
    for (const std::string_view word : words) {
      if (skip(word)) return std::string(word);
    }
    return "";
  }
  [[noreturn]] void miss(std::string_view wanted) const {
    fail("line {}: expected {}, but found \"{}\"", next().line, wanted, next().text.substr(0, 40));
  }
  void expect(std::string_view word) {
    if (!skip(word)) miss(fmt::format("\"{}\"", word));
  }
  std::string identifier() {
    if (next().kind != Token::Kind::Name) miss("a name");
    return tokens_[at_++].text;
  }

  void adopt(Node& parent, Node part) const {
    parent.height = std::max(parent.height, part.height + 1);
    if (parent.height > kTallestTree) fail(ErrorKind::Limit, "line {}: the template is nested too deeply", next().line);
    parent.parts.push_back(std::move(part));
  }
  template <class... Parts>
  Node node(Kind kind, std::string name, Parts... parts) const {
    Node made{kind, next().line, std::move(name)};
    (adopt(made, std::move(parts)), ...);
    return made;
  }
  Node literal(Value value) const {
    Node made = node(Kind::Literal, "");
    made.literal = std::move(value);
    return made;
  }
  Node nested(Node (Parser::*read)()) {
    if (++nesting_ > kDeepestNesting) fail(ErrorKind::Limit, "line {}: the template is nested too deeply", next().line);
    Node made = (this->*read)();
    --nesting_;
    return made;
  }

  /// Statements, up to the name of a tag among `endings`.
  Node block(Spellings endings) {
    Node made = node(Kind::Block, "");
    while (next().kind != Token::Kind::End) {
      if (next().kind == Token::Kind::Text) {
        adopt(made, node(Kind::Print, "", literal(tokens_[at_++].text)));
      } else if (skip("{{")) {
        adopt(made, node(Kind::Print, "", expression()));
        expect("}}");
      } else {
        expect("{%");
        if (std::any_of(endings.begin(), endings.end(), [&](auto word) { return sees(word); })) return made;
        adopt(made, nested(&Parser::statement));
        expect("%}");
      }
    }
    if (endings.size() > 0) miss(fmt::format("\"{}\"", *(endings.end() - 1)));
    return made;
  }
  Node body(Spellings endings) {
    expect("%}");
    return block(endings);
  }

  /// A body that `break` and `continue` may end, or one that they may not leave.
  Node body(Spellings endings, bool is_loop) {
    const bool outer = std::exchange(is_in_loop_, is_loop);
    Node made = body(endings);
    is_in_loop_ = outer;
    return made;
  }

  /// Such as `key, value`, perhaps in brackets.
  std::vector<std::string> names() {
    const bool is_bracketed = skip("(");
    std::vector<std::string> all;
    do all.push_back(identifier());
    while (skip(","));
    if (is_bracketed) expect(")");
    return all;
  }

  Node statement() {
    const std::string tag = identifier();
    if (tag == "if") return if_statement();
    if (tag == "for") return for_statement();
    if (tag == "set") return set_statement();
    if (tag == "break" || tag == "continue") {
      if (!is_in_loop_) fail("line {}: \"{}\" is outside a loop", next().line, tag);
      return node(tag == "break" ? Kind::Break : Kind::Continue, "");
    }
    if (tag == "macro") return macro_statement();
    if (tag.starts_with("end") || tag == "else" || tag == "elif")
      fail("line {}: \"{}\" is out of place", next().line, tag);
    if (tag != "generation") fail(ErrorKind::Unsupported, "line {}: the tag \"{}\" is not supported", next().line, tag);
    Node answer = body({"endgeneration"});  // marks an answer for Transformers, and prints as it is
    expect("endgeneration");
    return answer;
  }

  Node if_statement() {
    Node made = node(Kind::If, "");
    do {
      adopt(made, expression());
      adopt(made, body({"elif", "else", "endif"}));
    } while (skip("elif"));
    if (skip("else")) {
      adopt(made, literal(true));
      adopt(made, body({"endif"}));
    }
    expect("endif");
    return made;
  }

  Node for_statement() {
    Node made = node(Kind::For, "");
    made.labels = names();
    expect("in");
    adopt(made, either());
    adopt(made, skip("if") ? expression() : literal(true));
    adopt(made, body({"else", "endfor"}, true));
    adopt(made, skip("else") ? body({"endfor"}) : node(Kind::Block, ""));
    expect("endfor");
    return made;
  }

  Node set_statement() {
    const bool unpacks = sees("(") || sees(",", 1);
    Node made = unpacks ? node(Kind::Unpack, "") : node(Kind::Set, identifier());
    if (unpacks) made.labels = names();
    if (!unpacks && skip(".")) made.labels.push_back(identifier());
    if (skip("=")) {
      adopt(made, expression());
    } else {
      adopt(made, node(Kind::Capture, "", body({"endset"}, false)));
      expect("endset");
    }
    return made;
  }

  Node macro_statement() {
    Node made = node(Kind::Macro, identifier() + "()");
    expect("(");
    while (!skip(")")) {
      made.labels.push_back(identifier());
      adopt(made, skip("=") ? expression() : literal(Undefined{made.labels.back()}));
      if (!sees(")")) expect(",");
    }
    adopt(made, body({"endmacro"}, false));
    expect("endmacro");
    return made;
  }

  Node expression() { return nested(&Parser::choice); }

  Node choice() {
    Node value = either();
    while (skip("if")) {
      Node condition = either();
      Node otherwise = skip("else") ? expression() : literal(Undefined{"the missing else"});
      value = node(Kind::Choice, "", std::move(condition), std::move(value), std::move(otherwise));
    }
    return value;
  }

  Node chain(Kind kind, Spellings operators, Node (Parser::*operand)()) {
    Node left = (this->*operand)();
    for (std::string word = skip_any(operators); !word.empty(); word = skip_any(operators)) {
      left = node(kind, word, std::move(left), (this->*operand)());
    }
    return left;
  }
  Node either() { return chain(Kind::Or, {"or"}, &Parser::both); }
  Node both() { return chain(Kind::And, {"and"}, &Parser::negation); }
  Node negation() { return skip("not") ? node(Kind::Operation, "not", nested(&Parser::negation)) : comparison(); }

  /// `a < b < c` is `a < b and b < c`.
  Node comparison() {
    Node left = sum();
    const bool negated = sees("in", 1) && skip("not");
    const std::string word = skip_any({"==", "!=", "<", "<=", ">", ">=", "in"});
    if (word.empty()) return left;
    Node made = node(Kind::Operation, word, std::move(left), sum());
    if (negated) return node(Kind::Operation, "not", std::move(made));
    constexpr int kTallestCopy = 4;  // copies within copies would multiply
    const std::string second = made.parts[1].height <= kTallestCopy ? skip_any({"<", "<=", ">", ">="}) : "";
    if (second.empty()) return made;
    Node further = node(Kind::Operation, second, made.parts[1], sum());
    return node(Kind::And, "and", std::move(made), std::move(further));
  }

  Node sum() { return chain(Kind::Operation, {"+", "-"}, &Parser::concatenation); }
  Node concatenation() { return chain(Kind::Operation, {"~"}, &Parser::product); }
  Node product() { return chain(Kind::Operation, {"*", "/", "//", "%", "**"}, &Parser::filtered); }

  Node filtered() {
    Node value = signed_value();
    while (sees("|") || sees("is")) {
      const bool is_filter = skip_any({"|", "is"}) == "|";
      const bool negated = !is_filter && skip("not");
      value = node(Kind::Operation, (is_filter ? "| " : "is ") + identifier(), std::move(value));
      if (!is_filter && sees_bare_argument()) adopt(value, postfixed());
      if (skip("(")) read_arguments(value, ")");
      if (negated) value = node(Kind::Operation, "not", std::move(value));
    }
    return value;
  }

  /// As in `is sameas true`.
  bool sees_bare_argument() const {
    if (next().kind == Token::Kind::Name) return !sees("and") && !sees("or") && !sees("if") && !sees("else");
    return next().kind == Token::Kind::String || next().kind == Token::Kind::Integer || sees("[");
  }

  Node signed_value() {
    if (!skip("-")) return postfixed();
    return node(Kind::Operation, "-", literal(int64_t{0}), nested(&Parser::signed_value));
  }

  Node postfixed() {
    Node value = primary();
    while (sees(".") || sees("[")) {
      value = skip_any({".", "["}) == "." ? field_of(std::move(value)) : subscript_of(std::move(value));
    }
    return value;
  }

  Node field_of(Node owner) {
    if (next().kind == Token::Kind::Integer) return node(Kind::Item, "", std::move(owner), integer());
    const std::string field = identifier();
    const bool is_method = field == "items" || field == "keys" || field == "values" || field == "get";
    if (is_method && !sees("(")) return node(Kind::Operation, ".", std::move(owner), literal(field));
    if (!skip("(")) return node(Kind::Item, "", std::move(owner), literal(field));
    Node call = node(Kind::Operation, '.' + field + "()", std::move(owner));
    read_arguments(call, ")");
    return call;
  }

  Node subscript_of(Node owner) {
    const auto bound = [&] { return sees(":") || sees("]") ? literal(None{}) : expression(); };
    Node made = node(Kind::Item, "", std::move(owner), bound());
    if (skip(":")) {
      made.kind = Kind::Operation;
      made.name = "[:]";
      adopt(made, bound());
      adopt(made, skip(":") ? bound() : literal(None{}));
    }
    expect("]");
    return made;
  }

  void read_arguments(Node& call, std::string_view closing) {
    while (!skip(closing)) {
      call.labels.resize(call.parts.size() + 1);
      if (call.kind == Kind::Operation && sees("=", 1)) {
        call.labels.back() = identifier();
        expect("=");
      }
      adopt(call, expression());
      if (call.kind == Kind::Dict) {
        expect(":");
        adopt(call, expression());
      }
      if (!sees(closing)) expect(",");
    }
  }

  Node primary() {
    if (next().kind == Token::Kind::String) {
      std::string text;
      while (next().kind == Token::Kind::String) text += tokens_[at_++].text;
      return literal(text);
    }
    if (next().kind == Token::Kind::Integer) return sees(".", 1) ? fraction() : integer();
    if (next().kind == Token::Kind::Name) return named();
    const std::string opening = skip_any({"(", "[", "{"});
    if (opening.empty()) miss("a value");
    Node made = node(opening == "{" ? Kind::Dict : Kind::Items, "");
    if (opening == "(") {
      Node inner = expression();
      if (skip(")")) return inner;
      expect(",");  // a tuple, which serves as a list
      adopt(made, std::move(inner));
    }
    read_arguments(made, opening == "(" ? ")" : opening == "[" ? "]" : "}");
    return made;
  }

  Node integer() {
    const std::string& digits = tokens_[at_++].text;
    int64_t number = 0;
    if (std::from_chars(digits.data(), digits.data() + digits.size(), number).ec != std::errc()) {
      fail(ErrorKind::Limit, "line {}: a number is too large", next().line);
    }
    return literal(number);
  }

  Node fraction() {
    const std::string whole = tokens_[at_++].text;
    expect(".");
    if (next().kind != Token::Kind::Integer) miss("digits");
    return literal(data::parse_number(whole + '.' + tokens_[at_++].text).value_or(0));
  }

  Node named() {
    if (!skip_any({"true", "True"}).empty()) return literal(true);
    if (!skip_any({"false", "False"}).empty()) return literal(false);
    if (!skip_any({"none", "None"}).empty()) return literal(None{});
    const std::string word = identifier();
    if (!skip("(")) return node(Kind::Variable, word);
    Node call = node(Kind::Operation, word + "()");
    read_arguments(call, ")");
    return call;
  }

  std::vector<Token> tokens_;
  size_t at_ = 0;
  int nesting_ = 0;
  bool is_in_loop_ = false;
};

}  // namespace

Node parse_template(std::string_view source) {
  constexpr size_t kLongestTemplate = size_t{1} << 20;
  if (source.size() > kLongestTemplate) fail(ErrorKind::Limit, "the template is longer than 1 MiB");
  return Parser(tokens_of(source)).whole_template();
}

}  // namespace regio::language::jinja
