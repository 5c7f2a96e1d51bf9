#include "geometry/train/classes.hpp"

#include <algorithm>
#include <charconv>
#include <set>

#include "core/text.hpp"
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

}  // namespace

ClassNames recorded_classes(const Metadata& metadata) {
  ClassNames names;
  const auto found = metadata.find(kClassesKey);
  if (found == metadata.end()) return names;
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

void record_classes(Metadata& metadata, const ClassNames& names) {
  if (names.empty() && !metadata.contains(kClassesKey)) return;
  std::string members;
  for (size_t k = 0; k < names.size(); ++k)
    members += text("{}\"{}\": {}", k > 0 ? ", " : "", k, json_quoted(names[k]));
  metadata[kClassesKey] = "{" + members + "}";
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

std::vector<int64_t> class_numbers(const ClassNames& of_model, const ClassNames& of_data) {
  std::vector<int64_t> numbers;
  if (of_model == of_data) return numbers;
  std::map<std::string, int64_t> known;
  for (size_t k = 0; k < of_model.size(); ++k) known.emplace(of_model[k], k);
  for (const std::string& name : of_data) {
    if (of_model.empty() && !class_number_in(name)) return {};
    if (!of_model.empty() && !known.contains(name)) {
      fail("the data has a class \"{}\", which is none of the model's {} classes", name, of_model.size());
    }
    numbers.push_back(of_model.empty() ? *class_number_in(name) : known[name]);
  }
  return numbers;
}

}  // namespace regio
