// Sizes and times as people write them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace regio::cli {

/// Reads "4096", "64MiB" or "1.5 GB". K, M, G and T alone count in powers of 1024, as KiB does; KB counts in 1000s.
std::optional<int64_t> parse_size(const std::string& text);
/// Such as "96.0 MiB".
std::string size_text(int64_t bytes);
/// Such as "3.63 G".
std::string count_text(double count);
/// Such as "2:05" or "1:02:05".
std::string duration_text(double seconds);

}  // namespace regio::cli
