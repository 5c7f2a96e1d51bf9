#include "pixel_font.hpp"

#include "words.hpp"

namespace regio::data {
namespace {

constexpr int kLettersInRow = 16;

// ASCII from the space to the underscore.
// clang-format off
constexpr std::string_view kFontSheet[] = {
    "        #    # #          #   ##  #  ##     #      #   #                                      # ",
    "        #    # #   # #   #### ##  # #  #    #     #     #    # #    #                        #  ",
    "        #         ##### # #      #  #  #          #     #     #     #                        #  ",
    "        #          # #   ###    #    ##           #     #    # #  #####        ###          #   ",
    "        #         #####   # #  #    # # #         #     #           #                      #    ",
    "                   # #  ####  #  ## #  #          #     #           #     #                #    ",
    "        #                 #   #  ##  ## #          #   #                 #            #   #     ",

    " ###    #    ###  ####  #  #  #####  ###  #####  ###   ###                                 ###  ",
    "#   #  ##   #   #     # #  #  #     #         # #   # #   #                #         #    #   # ",
    "#   # # #       #     # #  #  #     #        #  #   # #   #   #     #     #   #####   #       # ",
    "# # #   #     ##   ###  ##### ####  ####     #   ###   ####              #             #    ##  ",
    "#   #   #    #        #    #      # #   #   #   #   #     #               #   #####   #     #   ",
    "#   #   #   #         #    #      # #   #   #   #   #     #   #     #      #         #          ",
    " ###  ##### ##### ####     #  ####   ###    #    ###   ###         #                        #   ",

    " ###   ###  ####   #### ####  ##### #####  #### #   #  ###      # #   # #     #   # #   #  ###  ",
    "#   # #   # #   # #     #   # #     #     #     #   #   #       # #  #  #     ## ## ##  # #   # ",
    "# ### #   # #   # #     #   # #     #     #     #   #   #       # # #   #     # # # ##  # #   # ",
    "# # # ##### ####  #     #   # ####  ####  #  ## #####   #       # ##    #     # # # # # # #   # ",
    "# ### #   # #   # #     #   # #     #     #   # #   #   #       # # #   #     #   # #  ## #   # ",
    "#     #   # #   # #     #   # #     #     #   # #   #   #   #   # #  #  #     #   # #  ## #   # ",
    " ###  #   # ####   #### ####  ##### #      #### #   #  ###   ###  #   # ##### #   # #   #  ###  ",

    "####   ###  ####   #### ##### #   # #   # #   # #   # #   # #####  ###  #      ###    #         ",
    "#   # #   # #   # #       #   #   # #   # #   # #   # #   #     #  #     #       #   # #        ",
    "#   # #   # #   # #       #   #   # #   # #   #  # #   # #     #   #     #       #              ",
    "####  #   # ####   ###    #   #   #  # #  # # #   #     #     #    #      #      #              ",
    "#     # # # #  #      #   #   #   #  # #  # # #  # #    #    #     #       #     #              ",
    "#     #  #  #   #     #   #   #   #  # #  ## ## #   #   #   #      #       #     #              ",
    "#      ## # #   # ####    #    ###    #   #   # #   #   #   #####  ###      #  ###        ##### ",
};
// clang-format on

}  // namespace

std::optional<std::string> in_pixel_font(const std::string& text) {
  const std::string parts = normalized(text, {.compatible = true}).value_or(text);
  std::string letters;
  for (size_t at = 0; at < parts.size(); ++at) {
    const char letter = parts[at];
    if (letter == '\xCC' || letter == '\xCD') {  // the first of an accent's two bytes
      ++at;
    } else if (letter >= 'a' && letter <= 'z') {
      letters += static_cast<char>(letter - 'a' + 'A');
    } else if (letter >= ' ' && letter <= '_') {
      letters += letter;
    } else {
      return std::nullopt;
    }
  }
  return letters;
}

bool has_ink(char letter, int64_t row, int64_t column) {
  const int64_t number = letter - ' ';
  return kFontSheet[number / kLettersInRow * kLetterHeight + row][number % kLettersInRow * kLetterWidth + column] ==
         '#';
}

}  // namespace regio::data
