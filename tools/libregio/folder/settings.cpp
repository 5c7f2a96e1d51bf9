#include "tools/libregio/folder/settings.hpp"

#include <algorithm>

#include "core/decimal.hpp"
#include "schema/json.hpp"

namespace regio {

Settings::Settings(std::string_view json) {
  if (!json.starts_with('{')) return;
  JsonReader reader(json);
  reader.object([&](const std::string& key) {
    if (!reader.null()) members_[key] = reader.value_text();
  });
}

template <class Read>
auto Settings::take(const std::string& key, const Read& read) {
  auto value = read(has(key) ? members_.at(key) : std::string());
  if (value) members_.erase(key);
  return value;
}

std::optional<bool> Settings::flag(const std::string& key) {
  return take(key, [](const std::string& json) {
    return json == "true" || json == "false" ? std::optional(json == "true") : std::nullopt;
  });
}

std::optional<double> Settings::number(const std::string& key) { return take(key, decimal_number); }

std::vector<double> Settings::numbers(const std::string& key) {
  const auto read = [](const std::string& json) -> std::optional<std::vector<double>> {
    std::vector<double> list;
    for (const std::string& element : json.starts_with('[') ? elements_of(json) : std::vector{json}) {
      const std::optional<double> value = decimal_number(element);
      if (!value) return std::nullopt;
      list.push_back(*value);
    }
    return list;
  };
  return take(key, read).value_or(std::vector<double>());
}

std::optional<std::string> Settings::word(const std::string& key) {
  return take(key, [](const std::string& json) {
    return json.starts_with('"') ? std::optional(JsonReader(json).string()) : std::nullopt;
  });
}

Settings Settings::object(const std::string& key) {
  return has(key) && members_.at(key).starts_with('{') ? Settings(json(key)) : Settings();
}

std::string Settings::json(const std::string& key) { return has(key) ? members_.extract(key).mapped() : ""; }

void Settings::pass_over(std::span<const std::string_view> keys) {
  for (const std::string_view key : keys) {
    const size_t sign = key.find('=');
    const auto member = members_.find(std::string(key.substr(0, sign)));
    if (member == members_.end()) continue;
    const std::string neutral(key.substr(sign + 1));
    const std::optional<double> value = decimal_number(neutral);
    if (sign == std::string_view::npos || member->second == neutral ||
        (value && value == decimal_number(member->second))) {
      members_.erase(member);
    }
  }
}

std::vector<std::string> Settings::rest() const {
  std::vector<std::string> keys;
  for (const auto& [key, json] : members_) {
    if (json != "false" && json != "[]" && !key.starts_with('_')) keys.push_back(key);
  }
  return keys;
}

std::vector<std::string> elements_of(std::string_view json) {
  std::vector<std::string> elements;
  JsonReader reader(json);
  if (json.starts_with('[')) reader.array([&] { elements.emplace_back(reader.value_text()); });
  return elements;
}

std::string joined(const std::vector<std::string>& words) {
  std::string list;
  for (const std::string& word : words) list += (list.empty() ? "" : ", ") + word;
  return list;
}

}  // namespace regio
