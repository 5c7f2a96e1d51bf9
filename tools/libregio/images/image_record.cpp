#include "tools/libregio/images/image_record.hpp"

#include <algorithm>
#include <sstream>

#include "core/decimal.hpp"
#include "core/text.hpp"

namespace regio {
namespace {

constexpr const char* kSizeKey = "regio.image.size";
constexpr const char* kResizeKey = "regio.image.resize";
constexpr const char* kMeanKey = "regio.image.mean";
constexpr const char* kDeviationKey = "regio.image.std";

constexpr std::string_view kFilterNames[] = {"nearest", "lanczos", "bilinear", "bicubic"};
constexpr std::string_view kWayNames[] = {"cover", "stretch", "cut", "none", "letterbox"};

std::vector<double> numbers_in(std::string list, const char* key) {
  std::vector<double> numbers;
  while (!list.empty()) {
    const std::string word = list.substr(0, list.find(','));
    list.erase(0, word.size() + 1);
    const std::optional<double> number = decimal_number(word);
    if (!number) fail("the model's metadata {} holds \"{}\", which is no number", key, word);
    numbers.push_back(*number);
  }
  return numbers;
}

Fitting fitting_in(const std::string& entry) {
  Fitting fitting;
  std::istringstream words(entry);
  for (std::string word; words >> word;) {
    if (const auto* way = std::ranges::find(kWayNames, word); way != std::end(kWayNames)) {
      fitting.way = static_cast<Fitting::Way>(way - kWayNames);
    } else if (const std::optional<Filter> filter = filter_named(word)) {
      fitting.filter = *filter;
    } else if (word == "floor") {
      fitting.rounds_down = true;
    } else if (word == "bgr") {
      fitting.is_bgr = true;
    } else if (word == "unsupported:") {
      std::getline(words >> std::ws, fitting.unsupported, '\0');
    } else {
      fitting.way = Fitting::Way::Scale;
      fitting.sides = numbers_in(word, kResizeKey);
    }
  }
  return fitting;
}

std::string fitting_entry(const Fitting& fitting) {
  std::string entry = fitting.way == Fitting::Way::Scale ? comma_list(fitting.sides)
                                                         : std::string(kWayNames[static_cast<size_t>(fitting.way)]);
  if (fitting.filter != Filter::Bilinear) entry += text(" {}", kFilterNames[static_cast<size_t>(fitting.filter)]);
  if (fitting.rounds_down && fitting.way != Fitting::Way::Stretch) entry += " floor";
  if (fitting.is_bgr) entry += " bgr";
  if (!fitting.unsupported.empty()) entry += " unsupported: " + fitting.unsupported;
  return entry;
}

}  // namespace

std::optional<Filter> filter_named(std::string_view name) {
  const auto* found = std::ranges::find(kFilterNames, name);
  return found == std::end(kFilterNames) ? std::nullopt : std::optional(static_cast<Filter>(found - kFilterNames));
}

std::optional<Filter> filter_of_pillow(double number) {
  return number >= 0 && number < std::size(kFilterNames) ? std::optional(static_cast<Filter>(number)) : std::nullopt;
}

void Fitting::scale_to(const std::vector<double>& scaled, const std::vector<double>& size) {
  way = scaled.size() == 2 && scaled == size ? Way::Stretch : Way::Scale;
  sides = scaled;
}

ImageRecord ImageRecord::of(const Metadata& metadata) {
  const auto entry = [&](const char* key) { return metadata.contains(key) ? metadata.at(key) : ""; };
  const auto numbers = [&](const char* key) { return numbers_in(entry(key), key); };
  return {numbers(kSizeKey), fitting_in(entry(kResizeKey)), numbers(kMeanKey), numbers(kDeviationKey)};
}

Metadata ImageRecord::entries() const {
  return {{kSizeKey, comma_list(size)},
          {kResizeKey, fitting_entry(fitting)},
          {kMeanKey, comma_list(mean)},
          {kDeviationKey, comma_list(deviation)}};
}

std::string comma_list(const std::vector<double>& numbers) {
  std::string list;
  for (const double number : numbers) list += text("{}{}", list.empty() ? "" : ",", number);
  return list;
}

}  // namespace regio
