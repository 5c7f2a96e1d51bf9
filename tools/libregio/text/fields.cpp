#include "tools/libregio/text/fields.hpp"

#include <algorithm>

#include "tools/libregio/session/name_hints.hpp"
#include "tools/libregio/text/unicode.hpp"

namespace regio::language {

bool is_blank(const Json& value) {
  return value.is_string() ? value.get_ref<const std::string&>().empty() : value.empty();
}

Fields::Fields(Json object, std::span<const std::string> ignored) {
  if (!object.is_object()) fail("it must be a JSON object, but is a JSON {}", object.type_name());
  for (auto entry = object.begin(); entry != object.end(); ++entry) {
    const std::string name = lower_cased(entry.key());
    if (rest_.contains(name)) fail("two keys are called \"{}\"", name);
    rest_[name] = std::move(*entry);
  }
  for (const std::string& name : ignored) rest_.erase(lower_cased(name));
}

const char* Fields::first_among(std::span<const char* const> names) const {
  const auto found = std::ranges::find_if(names, [&](const char* name) { return has(name); });
  return found == names.end() ? nullptr : *found;
}

Json Fields::take(const std::string& name) {
  if (!rest_.contains(name)) return nullptr;
  Json value = std::move(rest_[name]);
  rest_.erase(name);
  return value;
}

std::string Fields::take_string(const char* name) {
  Json value = take(name);
  if (value.is_string()) return std::move(value.get_ref<std::string&>());
  fail("\"{}\" must be a string, but is {}", name, value.is_null() ? "missing" : value.type_name());
}

Json Fields::take_structure(const char* name) {
  Json value = take(name);
  if (value.is_string() && !is_blank(value)) {
    value = within(fmt::format("\"{}\" is text, but no JSON", name),
                   [&] { return parse_json(value.get_ref<const std::string&>()); });
  }
  return is_blank(value) ? Json() : value;
}

std::vector<std::string> Fields::names() const {
  std::vector<std::string> all;
  for (const auto& entry : rest_.items()) all.push_back(entry.key());
  return all;
}

void Fields::refuse(std::initializer_list<const char*> names, std::string_view reason) const {
  for (const char* name : names) {
    if (is_blank(member(rest_, name))) continue;
    fail(ErrorKind::Unsupported, "it has \"{}\", but {}. data::Options::ignored leaves it out", name, reason);
  }
}

void UnusedFields::add(const Fields& fields) {
  for (const auto& field : fields.rest().items()) {
    const bool is_index = field.key().empty() || field.key() == lower_cased(hints::kIndexColumn.word);
    if (!is_index && !is_blank(field.value()) && names_.size() <= kMostNames) names_.insert(field.key());
  }
}

void UnusedFields::report(const std::string& path, const data::Options& options) const {
  if (names_.empty() || !options.on_note) return;
  options.on_note(fmt::format("Did not use {} of {}.", quoted_list(names_, kMostNames), path));
}

}  // namespace regio::language
