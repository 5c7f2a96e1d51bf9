#include "tools/libregio/text/jinja/strings.hpp"

#include <set>

#include "tools/libregio/text/unicode.hpp"

namespace regio::language::jinja {
namespace {

class JsonWriter {
 public:
  JsonWriter(int64_t indent, Allowance& allowance) : indent_(indent), allowance_(allowance) {}

  MarkedText take() { return std::move(out_); }

  void write(const Value& value, int64_t depth) {
    allowance_.spend(1);
    allowance_.require_room(std::ssize(out_.bytes()));
    if (value.as<MarkedText>()) return write_string(value.text());
    if (const List* list = value.as<List>()) return write_members("[]", nullptr, *list, depth);
    if (const Dict* dict = value.as<Dict>()) return write_members("{}", &dict->keys, dict->values, depth);
    if (!value.is_defined() || value.scalar<Namespace>()) value.refuse("make JSON of");
    out_.append(value.scalar<None>() ? "null" : lower_cased(value.printed().bytes()));
  }

 private:
  void write_string(const MarkedText& text) {
    out_.append("\"");
    for (size_t at = 0; at < text.size(); ++at) {
      std::string spelling = text.bytes().substr(at, 1);
      if (static_cast<uint8_t>(spelling[0]) < ' ' || spelling == "\"" || spelling == "\\") {
        const std::string quoted = Json(spelling).dump();
        spelling = quoted.substr(1, quoted.size() - 2);
      }
      out_.append(spelling, text.author(at));
    }
    out_.append("\"");
  }

  void write_members(std::string_view brackets, const List* keys, const List& values, int64_t depth) {
    out_.append(brackets.substr(0, 1));
    for (size_t k = 0; k < values.size(); ++k) {
      if (k > 0) out_.append(indent_ < 0 ? ", " : ",");
      break_line(depth + 1);
      if (keys != nullptr) {
        write_string((*keys)[k].printed());
        out_.append(": ");
      }
      write(values[k], depth + 1);
    }
    if (!values.empty()) break_line(depth);
    out_.append(brackets.substr(1));
  }

  void break_line(int64_t depth) {
    if (indent_ >= 0) out_.append('\n' + std::string(depth * indent_, ' '));
  }

  int64_t indent_;
  Allowance& allowance_;
  MarkedText out_;
};

}  // namespace

MarkedText stripped(const MarkedText& text, Ends ends, const std::string* characters) {
  std::set<int32_t> listed;
  if (characters != nullptr)
    for_each_character(*characters, [&](int32_t code, std::string_view) { listed.insert(code); });
  const auto goes = [&](const Character& character) {
    const bool is_separator = character.code >= 0x1C && character.code <= 0x1F;  // white space to Python alone
    return characters != nullptr ? listed.contains(character.code) : is_white_space(character.code) || is_separator;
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

MarkedText to_json(const Value& value, int64_t indent, Allowance& allowance) {
  JsonWriter writer(indent, allowance);
  writer.write(value, 0);
  return writer.take();
}

}  // namespace regio::language::jinja
