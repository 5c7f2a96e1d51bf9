#include "tools/libregio/train/preparation.hpp"

#include <algorithm>

#include "core/parts.hpp"
#include "core/text.hpp"

namespace regio {
namespace {

/// Those entries of the data that say how its inputs are prepared, and that `recorded` has with another value.
Metadata departures(const Metadata& recorded, const Dataset& data) {
  // Other entries describe the examples themselves, as the length of the longest clip does.
  constexpr std::string_view kPreparations[] = {"regio.image.", "regio.sound.", "regio.ctc.", "regio.csv.columns"};
  Metadata entries = data.metadata();
  std::erase_if(entries, [&](const auto& entry) {
    const auto other = recorded.find(entry.first);
    const auto is_about = [&](std::string_view start) { return entry.first.starts_with(start); };
    return other == recorded.end() || other->second == entry.second || std::ranges::none_of(kPreparations, is_about);
  });
  return entries;
}

}  // namespace

void require_like_preparation(const Metadata& training, const Dataset& data, const char* what) {
  if constexpr (!kDatasetsPart.is_built) return;
  for (const auto& [key, value] : departures(training, data)) {
    fail(
        "{} is prepared otherwise than the training data: its {} is \"{}\", not \"{}\". Open it with "
        "data::Options::like and the same options",
        what, key, value, training.at(key));
  }
}

void require_opened_for(const Model& model, const Dataset& data) {
  if (!kDatasetsPart.is_built || !data.model_record) return;
  for (const auto& [key, value] : departures(model.metadata(), data)) {
    const std::string& recorded = model.metadata().at(key);
    if (data.model_record->contains(key) && data.model_record->at(key) == recorded) continue;
    fail("the data was opened for another model: its {} is \"{}\", but this one records \"{}\". Open it for this one",
         key, value, recorded);
  }
}

}  // namespace regio
