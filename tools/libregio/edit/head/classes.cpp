#include "tools/libregio/edit/head/classes.hpp"

#include <algorithm>
#include <charconv>
#include <set>

#include "core/parts.hpp"
#include "schema/json.hpp"

namespace regio {
namespace {

/// Its value is a JSON object from class number to name, as `id2label` is in Hugging Face's configurations.
constexpr const char* kClassesKey = "regio.classes";

std::optional<int64_t> class_number_in(const std::string& name) {
  int64_t number = -1;
  const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), number);
  return error == std::errc() && end == name.data() + name.size() && number >= 0 ? std::optional(number) : std::nullopt;
}

/// Where Ultralytics and Hugging Face record them: as JSON, or as Python prints a dictionary or a list.
constexpr const char* kForeignKeys[] = {"names", "id2label"};

/// Python's quoted strings and bare numbers, as JSON strings. A list gets its positions for keys.
std::string as_json_object(std::string_view literal) {
  const bool is_list = literal.starts_with('[');
  std::string json = "{";
  int64_t items = 0;
  for (size_t at = 1; at < literal.size(); ++at) {
    const char mark = literal[at];
    const bool is_digit = mark >= '0' && mark <= '9';
    if (mark == ':' || mark == ',') json += mark;
    if (mark != '\'' && mark != '"' && !is_digit) continue;
    if (is_list) json += text("\"{}\":", items++);
    json += '"';
    for (at += is_digit ? 0 : 1; at < literal.size(); ++at) {
      if (is_digit ? literal[at] < '0' || literal[at] > '9' : literal[at] == mark) break;
      const std::string_view pair = literal.substr(at, 2);
      if (pair[0] == '\\') {
        json += pair == "\\'" ? "'" : pair == "\\x" ? "\\u00" : pair;
        ++at;
      } else {
        json += pair[0] == '"' ? "\\\"" : pair.substr(0, 1);
      }
    }
    json += '"';
    if (is_digit) --at;
  }
  return json + "}";
}

std::string as_json(size_t k, const std::string& name) { return text("\"{}\": {}", k, name); }

/// `entry` gives a member from a class's number and its quoted name.
std::string as_object(const ClassNames& names, std::string (*entry)(size_t, const std::string&)) {
  std::string members;
  for (size_t k = 0; k < names.size(); ++k) members += (k > 0 ? ", " : "") + entry(k, json_quoted(names[k]));
  return "{" + members + "}";
}

}  // namespace

ClassNames foreign_classes(const std::string& literal) {
  std::map<int64_t, std::string> by_number;
  try {
    const std::string object = as_json_object(literal);
    JsonReader json(object);
    json.object([&](const std::string& key) { by_number[class_number_in(key).value_or(-1)] = json.string(); });
  } catch (const Error&) {
    return {};  // another tool may mean something else by the key
  }
  ClassNames names;
  for (auto& [number, name] : by_number) {
    if (number != std::ssize(names)) return {};
    names.push_back(std::move(name));
  }
  return names;
}

std::string classes_json(const ClassNames& names) { return as_object(names, as_json); }

ClassNames recorded_classes(const Metadata& metadata) {
  ClassNames names;
  const auto found = metadata.find(kClassesKey);
  if (found == metadata.end()) {
    for (const char* key : kForeignKeys) {
      if (names.empty() && metadata.contains(key)) names = foreign_classes(metadata.at(key));
    }
    if (kFoldersPart.is_built && names.empty() && metadata.contains(kFolderClassesKey))
      names = foreign_classes(metadata.at(kFolderClassesKey));
    return names;
  }
  try {
    JsonReader json(found->second);
    json.object([&](const std::string& key) {
      if (class_number_in(key) != names.size()) fail("class {} is out of order", key);
      names.push_back(json.string());
    });
    json.expect_end();
  } catch (const Error& error) {
    fail("the model's metadata \"{}\" is not a JSON object from class numbers to names: {}", kClassesKey, error.what());
  }
  return names;
}

bool has_own_classes(const Metadata& metadata) { return metadata.contains(kClassesKey); }

void record_classes(Metadata& metadata, const ClassNames& names, int64_t count) {
  const auto as_python = [](size_t k, const std::string& name) { return text("{}: {}", k, name); };
  const auto by_name = [](size_t k, const std::string& name) { return text("{}: {}", name, k); };
  const ClassNames stated = names.empty() ? numbered_classes(count) : names;
  for (const char* key : kForeignKeys) {
    const ClassNames old = metadata.contains(key) ? foreign_classes(metadata[key]) : ClassNames{};
    if (old.empty() || old == stated || stated.empty()) continue;
    metadata[key] = as_object(stated, key == kForeignKeys[0] ? +as_python : as_json);
    if (metadata.contains("label2id")) metadata["label2id"] = as_object(stated, by_name);
  }
  if (!names.empty() || metadata.contains(kClassesKey)) metadata[kClassesKey] = classes_json(names);
}

std::string listed_classes(const ClassNames& names) {
  constexpr size_t kMostListed = 20;
  std::string list;
  for (size_t k = 0; k < std::min(names.size(), kMostListed); ++k)
    list += text("{}\"{}\"", k > 0 ? ", " : "", names[k]);
  if (names.size() == 1) return "class " + list;
  return text("{} classes ({}{})", names.size(), list, names.size() > kMostListed ? ", ..." : "");
}

std::string class_name(const ClassNames& names, int64_t number) {
  return number < std::ssize(names) ? names[number] : text("{}", number);
}

ClassNames numbered_classes(int64_t count) {
  ClassNames names;
  for (int64_t k = 0; k < count; ++k) names.push_back(text("{}", k));
  return names;
}

ClassNames classes_missing_from(const ClassNames& known, const ClassNames& names) {
  const std::set<std::string> lookup(known.begin(), known.end());
  ClassNames missing = names;
  std::erase_if(missing, [&](const std::string& name) { return lookup.contains(name); });
  return missing;
}

bool numbers_all_classes(const ClassNames& of_model, const ClassNames& of_data) {
  const ClassNames all = numbered_classes(std::ssize(of_model));
  const bool is_numbered = !all.empty() && all.size() == of_data.size() && classes_missing_from(all, of_data).empty();
  return is_numbered && classes_missing_from(of_model, of_data) == of_data;
}

std::vector<int64_t> class_numbers(const ClassNames& of_model, const ClassNames& of_data) {
  std::vector<int64_t> numbers;
  if (of_model == of_data) return numbers;
  if (kFoldersPart.is_built && numbers_all_classes(of_model, of_data)) return class_numbers({}, of_data);
  std::map<std::string, int64_t> known;
  for (size_t k = 0; k < of_model.size(); ++k) known.emplace(of_model[k], k);
  for (const std::string& name : of_data) {
    if (of_model.empty() && !class_number_in(name)) return {};
    if (!of_model.empty() && !known.contains(name)) {
      fail("the data has a class \"{}\", which is none of the model's {}", name, listed_classes(of_model));
    }
    numbers.push_back(of_model.empty() ? *class_number_in(name) : known[name]);
  }
  return numbers;
}

}  // namespace regio
