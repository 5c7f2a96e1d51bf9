#include "tools/libregio/text/jinja/value.hpp"

#include <algorithm>
#include <optional>

#include "tools/libregio/text/jinja/strings.hpp"
#include "tools/libregio/text/unicode.hpp"

namespace regio::language::jinja {
namespace {

std::optional<double> number_of(const Value& value) {
  if (const auto* real = value.scalar<double>()) return *real;
  if (value.scalar<int64_t>() || value.scalar<bool>()) return static_cast<double>(value.integer());
  return std::nullopt;
}

bool equal_dicts(const Dict& a, const Dict& b) {
  for (size_t k = 0; k < a.keys.size(); ++k) {
    const Value* other = find_in(b, a.keys[k]);
    if (other == nullptr || *other != a.values[k]) return false;
  }
  return a.keys.size() == b.keys.size();
}

Value item_at(const List& list, int64_t place) {
  const int64_t size = std::ssize(list);
  if (place < -size || place >= size) return Undefined{std::to_string(place)};
  return list[place < 0 ? place + size : place];
}

}  // namespace

Value::Value(MarkedText text) : weight_(1 + static_cast<int64_t>(text.size())) {
  content_ = std::make_shared<const MarkedText>(std::move(text));
}

Value::Value(List list) {
  hold(list);
  content_ = std::make_shared<const List>(std::move(list));
}

Value::Value(Dict dict) {
  hold(dict.keys);
  hold(dict.values);
  content_ = std::make_shared<const Dict>(std::move(dict));
}

void Value::hold(const List& parts) {
  constexpr int kDeepestValue = 80;
  for (const Value& part : parts) {
    if (part.scalar<Namespace>()) fail(ErrorKind::Unsupported, "a namespace inside another value is not supported");
    weight_ += part.weight_;
    depth_ = std::max(depth_, part.depth_ + 1);
  }
  if (depth_ > kDeepestValue) fail(ErrorKind::Limit, "a value is nested more than {} deep", kDeepestValue);
}

Value Value::from_json(const Json& json, const std::function<MarkedText(const std::string&)>& mark) {
  if (json.is_string()) return mark(json.get_ref<const std::string&>());
  if (json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX) fail("the number {} is too large", json.dump());
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number()) return json.is_number_integer() ? Value(json.get<int64_t>()) : Value(json.get<double>());
  if (json.is_null()) return None{};
  Dict dict;
  for (const auto& entry : json.items()) {
    if (json.is_object()) dict.keys.emplace_back(mark(entry.key()));
    dict.values.push_back(from_json(entry.value(), mark));
  }
  return json.is_object() ? Value(std::move(dict)) : Value(std::move(dict.values));
}

bool Value::is_true() const {
  if (as<MarkedText>() || as<List>() || as<Dict>()) return weight_ > 1;
  return scalar<Namespace>() || number_of(*this).value_or(0) != 0;
}

int64_t Value::integer() const {
  if (const bool* truth = scalar<bool>()) return *truth ? 1 : 0;
  if (!scalar<int64_t>()) refuse("count with");
  return *scalar<int64_t>();
}

double Value::number() const { return scalar<double>() ? *scalar<double>() : static_cast<double>(integer()); }

const MarkedText& Value::text() const {
  if (!as<MarkedText>()) refuse("make text of");
  return *as<MarkedText>();
}

void Value::refuse(std::string_view doing) const {
  constexpr const char* kKinds[] = {"",         "none",   "a truth value", "an integer", "a fraction", "a namespace",
                                    "a string", "a list", "a mapping"};
  if (!is_defined()) fail("\"{}\" is undefined", scalar<Undefined>()->name);
  fail("cannot {} {}", doing, kKinds[content_.index()]);
}

MarkedText Value::printed() const {
  if (!is_defined()) return {};
  if (scalar<None>()) return MarkedText("None");
  if (const bool* truth = scalar<bool>()) return MarkedText(*truth ? "True" : "False");
  if (scalar<int64_t>()) return MarkedText(std::to_string(integer()));
  if (const double* real = scalar<double>()) {
    const std::string digits = fmt::format("{}", *real);
    return MarkedText(digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits);
  }
  return as<MarkedText>() ? text() : to_python(*this);
}

List Value::items() const {
  if (!is_defined()) return {};
  if (const List* list = as<List>()) return *list;
  if (const Dict* dict = as<Dict>()) return dict->keys;
  if (!as<MarkedText>()) refuse("walk through");
  List characters;
  size_t at = 0;
  for_each_character(text().bytes(), [&](int32_t, std::string_view bytes) {
    characters.emplace_back(text().part(at, at + bytes.size()));
    at += bytes.size();
  });
  return characters;
}

Value Value::at(const Value& key) const {
  if (!is_defined()) refuse("index");
  if (key.scalar<int64_t>() && as<List>()) return item_at(*as<List>(), key.integer());
  if (key.scalar<int64_t>() && as<MarkedText>()) return item_at(items(), key.integer());
  const Dict* fields = scalar<Namespace>() ? scalar<Namespace>()->fields.get() : as<Dict>();
  if (const Value* found = fields != nullptr ? find_in(*fields, key) : nullptr) return *found;
  return Undefined{key.as<MarkedText>() ? key.text().bytes().substr(0, 64) : "an item"};
}

bool Value::operator==(const Value& other) const {
  if (scalar<int64_t>() && other.scalar<int64_t>()) return integer() == other.integer();
  if (number_of(*this)) return number_of(*this) == number_of(other);
  if (content_.index() != other.content_.index()) return false;
  if (as<MarkedText>()) return text().bytes() == other.text().bytes();
  if (as<List>()) return *as<List>() == *other.as<List>();
  if (as<Dict>()) return equal_dicts(*as<Dict>(), *other.as<Dict>());
  return !scalar<Namespace>() || scalar<Namespace>()->fields == other.scalar<Namespace>()->fields;
}

bool is_less(const Value& a, const Value& b) {
  return a.as<MarkedText>() ? a.text().bytes() < b.text().bytes() : a.number() < b.number();
}

const Value* find_in(const Dict& dict, const Value& key) {
  const auto found = std::find(dict.keys.begin(), dict.keys.end(), key);
  return found == dict.keys.end() ? nullptr : &dict.values[found - dict.keys.begin()];
}

void assign_in(Dict& dict, const Value& key, const Value& value) {
  const size_t place = std::find(dict.keys.begin(), dict.keys.end(), key) - dict.keys.begin();
  if (place == dict.keys.size()) {
    dict.keys.push_back(key);
    dict.values.emplace_back();
  }
  dict.values[place] = value;
}

}  // namespace regio::language::jinja
