// Capitals, digits and signs of five by seven dots, for captions.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace regio::data {

constexpr int64_t kLetterHeight = 7;
constexpr int64_t kLetterWidth = 6;  ///< With the gap that follows.

/// In capitals and without accents. Nothing if the font still lacks a letter.
std::optional<std::string> in_pixel_font(const std::string& text);
/// `letter` is of such a text.
bool has_ink(char letter, int64_t row, int64_t column);

}  // namespace regio::data
