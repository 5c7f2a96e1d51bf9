#include "faults.hpp"

#include <algorithm>

#include "fail.hpp"

namespace regio::data {

void Faults::add(const std::string& place, const std::string& cause) {
  ++count_;
  const auto known = std::ranges::find(first_causes_, cause, &Cause::text);
  if (known != first_causes_.end()) {
    if (++known->count <= kMostPlaces) known->first_places += ", " + place;
  } else if (first_causes_.size() < kMostCauses) {
    first_causes_.push_back({cause, place, 1});
  }
}

std::string Faults::listing() const {
  std::string lines;
  int64_t unlisted = count_;
  for (const auto& [text, places, count] : first_causes_) {
    const std::string others = count > kMostPlaces ? fmt::format(" and {} more", count - kMostPlaces) : "";
    lines += "\n  " + one_line(fmt::format("{}{}: {}", places, others, text));
    unlisted -= count;
  }
  return unlisted > 0 ? fmt::format("{}\n  and {} more", lines, unlisted) : lines;
}

void Faults::report(int64_t total, const char* things, const Options& options) const {
  if (count_ == 0) return;
  if (!options.skip_unreadable) refuse(total, things, "; data::Options::skip_unreadable leaves them out");
  if (options.on_note) options.on_note(fmt::format("Skipped {} of {} {}:{}", count_, total, things, listing()));
}

void Faults::refuse(int64_t total, const char* things, const char* way_out) const {
  if (total == 1) fail("{}: {}", first_causes_[0].first_places, first_causes_[0].text);
  throw Error(ErrorKind::Invalid,
              fmt::format("{} of {} {} cannot be used{}:{}", count_, total, things, way_out, listing()));
}

}  // namespace regio::data
