// The record is a JSON object. Beside "version", each key lists class numbers with commas between, and its value has
// the means and then the spreads, as the four hexadecimal digits of each one's bfloat16.
#include "tools/libregio/edit/head/class_record.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <set>

#include "core/text.hpp"
#include "schema/json.hpp"

namespace regio {
namespace {

constexpr const char* kClassRecordKey = "regio.class_features";
constexpr std::string_view kClassRecordVersion = "2";
constexpr double kLeastExamples = 10;
constexpr size_t kDigits = 4;

template <class Number>
Number number_in(std::string_view digits, int base) {
  Number number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number, base);
  if (error != std::errc() || end != digits.data() + digits.size()) fail("`{}` is no number", digits);
  return number;
}

std::vector<float> floats_in(std::string_view digits) {
  std::vector<float> values;
  for (size_t at = 0; at < digits.size(); at += kDigits) {
    values.push_back(std::bit_cast<float>(number_in<uint32_t>(digits.substr(at, kDigits), 16) << 16));
  }
  return values;
}

std::string digits_of(const std::vector<float>& values) {
  std::string digits;
  for (const float value : values) digits += text("{:04x}", (std::bit_cast<uint32_t>(value) + 0x8000) >> 16);
  return digits;
}

std::vector<int64_t> classes_in(std::string_view key) {
  std::vector<int64_t> classes;
  for (size_t at = 0, end = 0; at <= key.size(); at = end + 1) {
    end = std::min(key.find(',', at), key.size());
    classes.push_back(number_in<int64_t>(key.substr(at, end - at), 10));
  }
  return classes;
}

/// Version 1 stored classes of any size, and no count. But n numbers that are never negative, as after a ReLU, spread
/// by at most sqrt(n - 1) times their mean.
double least_examples(const ClassFeatures& entry) {
  const bool has_signs = std::ranges::any_of(entry.mean, [](float mean) { return mean < 0; });
  double others = 0;
  for (size_t k = 0; k < entry.mean.size(); ++k) {
    if (entry.spread[k] == 0) continue;
    const double ratio = has_signs || entry.mean[k] == 0 ? 1 : entry.spread[k] / entry.mean[k];
    others = std::max({others, 1.0, std::round(ratio * ratio)});
  }
  return 1 + others;
}

/// As `write_class_record` says.
ClassRecord without_small_entries(ClassRecord record) {
  ClassRecord large;
  ClassRecord small;
  std::set<int64_t> covered;
  for (const bool takes_large : {true, false}) {
    for (ClassFeatures& entry : record) {
      if ((entry.examples >= kLeastExamples) != takes_large) continue;
      std::erase_if(entry.classes, [&](int64_t number) { return !covered.insert(number).second; });
      if (!entry.classes.empty()) (takes_large ? large : small).push_back(std::move(entry));
    }
  }
  if (small.empty()) return large;
  if (ClassFeatures group = pooled(small); group.examples >= kLeastExamples) large.push_back(std::move(group));
  return large;
}

}  // namespace

const ClassFeatures* features_of(const ClassRecord& record, int64_t number) {
  const auto found = std::ranges::find_if(
      record, [&](const ClassFeatures& entry) { return std::ranges::count(entry.classes, number) > 0; });
  return found != record.end() ? &*found : nullptr;
}

ClassFeatures pooled(const ClassRecord& record) {
  ClassFeatures all;
  for (const ClassFeatures& entry : record) {
    all.classes.insert(all.classes.end(), entry.classes.begin(), entry.classes.end());
    all.examples += entry.examples;
  }
  for (size_t k = 0; k < record[0].mean.size(); ++k) {
    double mean = 0;
    double variance = 0;
    for (const ClassFeatures& entry : record) mean += entry.mean[k] * entry.examples / all.examples;
    for (const ClassFeatures& entry : record) {
      const double distance = entry.mean[k] - mean;
      variance += (entry.spread[k] * entry.spread[k] + distance * distance) * entry.examples / all.examples;
    }
    all.mean.push_back(static_cast<float>(mean));
    all.spread.push_back(static_cast<float>(std::sqrt(variance)));
  }
  return all;
}

ClassRecord read_class_record(const Metadata& metadata, int64_t features) {
  ClassRecord record;
  const auto found = metadata.find(kClassRecordKey);
  if (found == metadata.end()) return record;
  std::string version = "1";
  try {
    JsonReader json(found->second);
    json.object([&](const std::string& key) {
      if (key == "version") {
        version = json.value_text();
        if (version != "1" && version != kClassRecordVersion) fail("its version needs a later regio");
        return;
      }
      const std::string digits = json.string();
      const size_t half = features * kDigits;
      if (digits.size() != 2 * half) return;
      record.push_back(
          {classes_in(key), kLeastExamples, floats_in(digits.substr(0, half)), floats_in(digits.substr(half))});
    });
  } catch (const Error& error) {
    fail("the model's metadata \"{}\" cannot be read: {}", kClassRecordKey, error.what());
  }
  if (version == "1") {
    for (ClassFeatures& entry : record) entry.examples = least_examples(entry);
  }
  return record;
}

void write_class_record(Metadata& metadata, ClassRecord record) {
  record = without_small_entries(std::move(record));
  if (record.empty() && !metadata.contains(kClassRecordKey)) return;
  std::string& json = metadata[kClassRecordKey] = text("{{\"version\": {}", kClassRecordVersion);
  if (!record.empty()) json.reserve(record.size() * (2 * kDigits * record[0].mean.size() + 32));
  for (const ClassFeatures& entry : record) {
    std::string key;
    for (const int64_t number : entry.classes) key += text("{}{}", key.empty() ? "" : ",", number);
    json += text(", \"{}\": \"{}{}\"", key, digits_of(entry.mean), digits_of(entry.spread));
  }
  json += "}";
}

}  // namespace regio
