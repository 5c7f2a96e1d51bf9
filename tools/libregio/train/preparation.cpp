#include "tools/libregio/train/preparation.hpp"

#include <algorithm>

#include "core/parts.hpp"
#include "core/text.hpp"

namespace regio {

void require_like_preparation(const Metadata& training, const Dataset& data, const char* what) {
  if constexpr (!kDatasetsPart.is_built) return;
  // Other entries describe the examples themselves, as the length of the longest clip does.
  constexpr std::string_view kPreparations[] = {"regio.image.", "regio.sound.", "regio.ctc.", "regio.csv.columns"};
  for (const auto& entry : data.metadata()) {
    const auto other = training.find(entry.first);
    const auto is_about = [&](std::string_view start) { return entry.first.starts_with(start); };
    if (other == training.end() || other->second == entry.second || std::ranges::none_of(kPreparations, is_about))
      continue;
    fail(
        "{} is prepared otherwise than the training data: its {} is \"{}\", not \"{}\". Open it with "
        "data::Options::like and the same options",
        what, entry.first, entry.second, other->second);
  }
}

}  // namespace regio
