#include "tools/libregio/text/jinja/strings.hpp"

#include <numeric>
#include <set>

#include "tools/libregio/text/unicode.hpp"

namespace regio::language::jinja {
namespace {

bool is_python_space(int32_t code) { return is_white_space(code) || (code >= 0x1C && code <= 0x1F); }

/// Each character as `spell` has it.
template <class Spell>
MarkedText respelt(const MarkedText& text, const Spell& spell) {
  MarkedText result;
  for_each_character(text.bytes(), [&](int32_t code, std::string_view bytes) {
    result.append(spell(code, bytes), text.origins()[bytes.data() - text.bytes().data()]);
  });
  return result;
}

MarkedText between(std::string_view quote, const MarkedText& text) {
  return MarkedText().append(quote).append(text).append(quote);
}

MarkedText json_string(const MarkedText& text, bool ensure_ascii) {
  return between("\"", respelt(text, [&](int32_t code, std::string_view bytes) {
                   if (code >= ' ' && code != '"' && code != '\\' && (code < 0x7F || !ensure_ascii)) {
                     return std::string(bytes);
                   }
                   const std::string quoted = Json(bytes).dump(-1, ' ', true, Json::error_handler_t::replace);
                   return quoted.substr(1, quoted.size() - 2);
                 }));
}

MarkedText python_string(const MarkedText& text) {
  const auto holds = [&](char letter) { return text.bytes().find(letter) != std::string::npos; };
  const std::string_view quote = holds('\'') && !holds('"') ? "\"" : "'";
  return between(quote, respelt(text, [&](int32_t code, std::string_view bytes) -> std::string {
                   if (bytes == quote || code == '\\') return '\\' + std::string(bytes);
                   if (code == '\n' || code == '\r' || code == '\t') {
                     return code == '\n' ? "\\n" : code == '\r' ? "\\r" : "\\t";
                   }
                   if (is_printable(code)) return std::string(bytes);
                   if (code <= 0xFF) return fmt::format("\\x{:02x}", code);
                   return code <= 0xFFFF ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
                 }));
}

/// Writes lists and mappings, as JSON or, without an allowance, as Python prints them.
class StructureWriter {
 public:
  StructureWriter(JsonStyle style, Allowance* allowance) : style_(std::move(style)), allowance_(allowance) {}

  MarkedText written(const Value& value) {
    write(value, 0);
    return std::move(out_);
  }

 private:
  bool is_json() const { return allowance_ != nullptr; }

  void write(const Value& value, int64_t depth) {
    if (is_json()) {
      allowance_->spend(1);
      allowance_->require_room(std::ssize(out_.bytes()));
    }
    if (const List* list = value.as<List>()) return write_members("[]", nullptr, *list, depth);
    if (const Dict* dict = value.as<Dict>()) return write_members("{}", &dict->keys, dict->values, depth);
    if (!value.is_defined() || value.scalar<Namespace>()) value.refuse("write out");
    if (value.as<MarkedText>()) {
      out_.append(is_json() ? json_string(value.text(), style_.ensure_ascii) : python_string(value.text()));
    } else if (is_json()) {
      out_.append(value.scalar<None>() ? "null" : lower_cased(value.printed().bytes()));
    } else {
      out_.append(value.printed());
    }
  }

  void write_members(std::string_view brackets, const List* keys, const List& values, int64_t depth) {
    std::vector<size_t> order(values.size());
    std::iota(order.begin(), order.end(), 0);
    if (keys != nullptr && style_.sort_keys) {
      std::ranges::stable_sort(order, [&](size_t a, size_t b) { return is_less((*keys)[a], (*keys)[b]); });
    }
    out_.append(brackets.substr(0, 1));
    for (const size_t k : order) {
      if (k != order[0]) out_.append(style_.comma);
      break_line(depth + 1);
      if (keys != nullptr) {
        write(is_json() ? (*keys)[k].printed() : (*keys)[k], depth);
        out_.append(style_.colon);
      }
      write(values[k], depth + 1);
    }
    if (!values.empty()) break_line(depth);
    out_.append(brackets.substr(1));
  }

  void break_line(int64_t depth) {
    if (style_.indent >= 0) out_.append('\n' + std::string(depth * style_.indent, ' '));
  }

  JsonStyle style_;
  Allowance* allowance_;
  MarkedText out_;
};

}  // namespace

MarkedText stripped(const MarkedText& text, Ends ends, const std::string* characters) {
  std::set<int32_t> listed;
  if (characters != nullptr)
    for_each_character(*characters, [&](int32_t code, std::string_view) { listed.insert(code); });
  const auto goes = [&](const Character& character) {
    return characters != nullptr ? listed.contains(character.code) : is_python_space(character.code);
  };
  std::string_view rest = text.bytes();
  while (ends != Ends::End && !rest.empty() && goes(first_character(rest))) {
    rest.remove_prefix(first_character(rest).size_bytes);
  }
  while (ends != Ends::Start && !rest.empty() && goes(last_character(rest))) {
    rest.remove_suffix(last_character(rest).size_bytes);
  }
  const size_t begin = rest.data() - text.bytes().data();
  return text.part(begin, begin + rest.size());
}

List words_of(const MarkedText& text) {
  List words;
  size_t start = 0;
  size_t at = 0;
  for_each_character(text.bytes() + ' ', [&](int32_t code, std::string_view bytes) {
    if (is_python_space(code) && at > start) words.emplace_back(text.part(start, at));
    at += bytes.size();
    if (is_python_space(code)) start = at;
  });
  return words;
}

MarkedText in_case(const MarkedText& text, Case wanted) {
  return respelt(text, [&](int32_t, std::string_view bytes) {
    const bool is_first = bytes.data() == text.bytes().data();
    return wanted == Case::Upper || (wanted == Case::Capitalized && is_first) ? upper_cased(bytes) : lower_cased(bytes);
  });
}

MarkedText to_json(const Value& value, const JsonStyle& style, Allowance& allowance) {
  return StructureWriter(style, &allowance).written(value);
}

MarkedText to_python(const Value& value) { return StructureWriter({}, nullptr).written(value); }

}  // namespace regio::language::jinja
