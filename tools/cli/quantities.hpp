// Sizes and times as people write them.
#pragma once

#include <cstdint>
#include <string>

namespace regio::cli {

/// Such as "96.0 MiB".
std::string size_text(int64_t bytes);
/// Such as "3.63 G".
std::string count_text(double count);
/// Such as "2:05" or "1:02:05".
std::string duration_text(double seconds);

}  // namespace regio::cli
