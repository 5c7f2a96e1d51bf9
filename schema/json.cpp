#include "schema/json.hpp"

#include <algorithm>
#include <charconv>

#include "core/parts.hpp"

namespace regio {
namespace {

constexpr int kMaxJsonDepth = 64;

void append_utf8(uint32_t code, std::string& out) {
  const int trailing = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  constexpr uint8_t kLead[] = {0, 0xC0, 0xE0, 0xF0};
  out += static_cast<char>(kLead[trailing] | code >> (6 * trailing));
  for (int k = trailing - 1; k >= 0; --k) out += static_cast<char>(0x80 | (code >> (6 * k) & 0x3F));
}

}  // namespace

bool JsonReader::accept(std::string_view token) {
  rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  if (!rest_.starts_with(token)) return false;
  rest_.remove_prefix(token.size());
  return true;
}

void JsonReader::expect(std::string_view token) {
  if (!accept(token)) fail("its JSON is not valid: expected {} before `{}`", token, rest_.substr(0, 20));
}

void JsonReader::expect_end() {
  accept("");
  if (!rest_.empty()) fail("its JSON is not valid: text follows its end");
}

bool JsonReader::null() { return accept("null"); }

void JsonReader::object(const std::function<void(const std::string&)>& member) {
  expect("{");
  if (accept("}")) return;
  do {
    const std::string key = string();
    expect(":");
    member(key);
  } while (accept(","));
  expect("}");
}

void JsonReader::array(const std::function<void()>& element) {
  expect("[");
  if (accept("]")) return;
  do {
    element();
  } while (accept(","));
  expect("]");
}

uint32_t JsonReader::code_unit() {
  uint32_t unit = 0;
  if (rest_.size() < 4 || std::from_chars(rest_.data(), rest_.data() + 4, unit, 16).ptr != rest_.data() + 4) {
    fail("its JSON is not valid: \\u needs four hexadecimal digits");
  }
  rest_.remove_prefix(4);
  return unit;
}

std::string JsonReader::string() {
  expect("\"");
  std::string out;
  while (true) {
    const size_t special = rest_.find_first_of("\"\\");
    if (special == std::string_view::npos) fail("its JSON is not valid: a string does not end");
    out += rest_.substr(0, special);
    const std::string_view mark = rest_.substr(special, rest_[special] == '"' ? 1 : 2);
    rest_.remove_prefix(special + mark.size());
    if (mark == "\"") return out;
    if (mark == "\\u") {
      uint32_t code = code_unit();
      if ((code & 0xFC00) == 0xD800 && rest_.starts_with("\\u")) {
        rest_.remove_prefix(2);
        code = 0x10000 + ((code & 0x3FF) << 10 | (code_unit() & 0x3FF));
      }
      append_utf8(code, out);
      continue;
    }
    const size_t escape = std::string_view("\"\\/bfnrt").find(mark.back());
    if (escape == std::string_view::npos) fail("its JSON is not valid: {} is no escape", mark);
    out += "\"\\/\b\f\n\r\t"[escape];
  }
}

std::vector<int64_t> JsonReader::counts() {
  std::vector<int64_t> values;
  array([&] {
    accept("");
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), values.emplace_back());
    if (error != std::errc() || values.back() < 0) fail("its JSON has `{}` where a size belongs", rest_.substr(0, 20));
    rest_.remove_prefix(end - rest_.data());
  });
  return values;
}

void JsonReader::skip_value(int depth) {
  if (depth >= kMaxJsonDepth) fail(ErrorKind::Limit, "its JSON nests deeper than the limit of {}", kMaxJsonDepth);
  if (null() || accept("true") || accept("false")) return;
  // Python writes these into a model's settings.
  if (kFoldersPart.is_built && (accept("NaN") || accept("Infinity") || accept("-Infinity"))) return;
  if (rest_.starts_with('{')) return object([&](const std::string&) { skip_value(depth + 1); });
  if (rest_.starts_with('[')) return array([&] { skip_value(depth + 1); });
  const size_t digits = std::min(rest_.find_first_not_of("0123456789+-.eE"), rest_.size());
  rest_.remove_prefix(digits);
  if (digits == 0) string();
}

std::string_view JsonReader::value_text() {
  accept("");
  const std::string_view start = rest_;
  skip_value();
  return start.substr(0, start.size() - rest_.size());
}

std::string json_quoted(std::string_view string) {
  std::string out = "\"";
  for (const char byte : string) {
    if (byte == '"' || byte == '\\') out += '\\';
    out += static_cast<uint8_t>(byte) < 0x20 ? text("\\u{:04x}", static_cast<int>(byte)) : std::string(1, byte);
  }
  return out + '"';
}

}  // namespace regio
