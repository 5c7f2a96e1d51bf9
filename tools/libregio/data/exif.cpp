#include "exif.hpp"

#include <cstdint>

namespace regio::data {

int exif_orientation(std::string_view block) {
  constexpr int64_t kEntryBytes = 12;  // a tag, a type, a count and a value
  constexpr int64_t kOrientationTag = 0x112;
  constexpr int64_t kShortType = 3;
  const bool big_endian = block.starts_with("MM");
  if (!big_endian && !block.starts_with("II")) return 1;
  const auto number = [&](int64_t offset, int64_t width) {
    int64_t value = 0;
    if (offset + width > std::ssize(block)) return value;
    for (int64_t k = 0; k < width; ++k) {
      value = value << 8 | static_cast<uint8_t>(block[offset + (big_endian ? k : width - 1 - k)]);
    }
    return value;
  };

  const int64_t directory = number(4, 4);
  for (int64_t k = 0; k < number(directory, 2); ++k) {
    const int64_t entry = directory + 2 + k * kEntryBytes;
    if (number(entry, 2) != kOrientationTag || number(entry + 2, 2) != kShortType) continue;
    const int64_t code = number(entry + 8, 2);
    return code >= 1 && code <= 8 ? static_cast<int>(code) : 1;
  }
  return 1;
}

}  // namespace regio::data
