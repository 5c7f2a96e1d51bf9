// The record is a JSON object: "version", and for each class number the means and then the spreads, as the four
// hexadecimal digits of each one's bfloat16.
#include "tools/libregio/edit/head/class_record.hpp"

#include <bit>
#include <charconv>

#include "core/text.hpp"
#include "schema/json.hpp"

namespace regio {
namespace {

constexpr const char* kClassRecordKey = "regio.class_features";
constexpr std::string_view kClassRecordVersion = "1";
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

}  // namespace

ClassRecord read_class_record(const Metadata& metadata, int64_t features) {
  ClassRecord record;
  const auto found = metadata.find(kClassRecordKey);
  if (found == metadata.end()) return record;
  try {
    JsonReader json(found->second);
    json.object([&](const std::string& key) {
      if (key == "version") {
        if (json.value_text() != kClassRecordVersion) fail("its version needs a later regio");
        return;
      }
      const std::string digits = json.string();
      const size_t half = features * kDigits;
      if (digits.size() != 2 * half) return;
      record[number_in<int64_t>(key, 10)] = {floats_in(digits.substr(0, half)), floats_in(digits.substr(half))};
    });
  } catch (const Error& error) {
    fail("the model's metadata \"{}\" cannot be read: {}", kClassRecordKey, error.what());
  }
  return record;
}

void write_class_record(Metadata& metadata, const ClassRecord& record) {
  if (record.empty() && !metadata.contains(kClassRecordKey)) return;
  std::string json = text("{{\"version\": {}", kClassRecordVersion);
  for (const auto& [number, features] : record) {
    json += text(", \"{}\": \"{}{}\"", number, digits_of(features.mean), digits_of(features.spread));
  }
  metadata[kClassRecordKey] = json + "}";
}

}  // namespace regio
