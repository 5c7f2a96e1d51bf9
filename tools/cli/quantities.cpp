#include "quantities.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace regio::cli {

std::string size_text(int64_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (size >= 0x1p30) return fmt::format("{:.2f} GiB", size / 0x1p30);
  return size >= 0x1p20 ? fmt::format("{:.1f} MiB", size / 0x1p20) : fmt::format("{:.1f} KiB", size / 0x1p10);
}

std::string count_text(double count) {
  for (const char* prefix : {"", " k", " M", " G"}) {
    if (count < 999.5) return fmt::format("{:.3g}{}", count, prefix);
    count /= 1000;
  }
  return fmt::format("{:.3g} T", count);
}

std::string duration_text(double seconds) {
  const auto whole = static_cast<int64_t>(std::clamp(std::ceil(seconds), 0.0, 1e12));
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

}  // namespace regio::cli
