#include <algorithm>
#include <cmath>

#include "fail.hpp"
#include "image.hpp"
#include "pixel_font.hpp"

namespace regio::data {
namespace {

using Colour = std::array<uint8_t, 3>;

/// Light, so that black letters show on it. Steps of the golden angle keep the hues of near classes apart.
Colour colour_of_class(int64_t index) {
  constexpr double kGoldenAngle = 2.39996;
  constexpr double kThirdOfTurn = 2.0944;
  Colour colour{};
  for (size_t c = 0; c < colour.size(); ++c) {
    const double wave = std::cos(kGoldenAngle * static_cast<double>(index) - kThirdOfTurn * static_cast<double>(c));
    colour[c] = static_cast<uint8_t>(std::clamp(185 + 130 * wave, 70.0, 255.0));
  }
  return colour;
}

struct Rectangle {
  int64_t left = 0;
  int64_t top = 0;
  int64_t right = 0;
  int64_t bottom = 0;
};

class Canvas {
 public:
  explicit Canvas(Image image)
      : image_(std::move(image)), size_(size_of(image_)), dot_(1 + std::max(size_.height, size_.width) / 500) {}

  void outline(const FoundBox& box) {
    const auto [left, top, right, bottom] = rectangle_of(box);
    const int64_t line = dot_ + 1;
    for (const Rectangle& side :
         {Rectangle{left, top, right, top + line}, Rectangle{left, bottom - line, right, bottom},
          Rectangle{left, top, left + line, bottom}, Rectangle{right - line, top, right, bottom}}) {
      paint(side, colour_of_class(box.index));
    }
  }

  /// Above the box, or inside it at the photo's edge.
  void caption(const FoundBox& box) {
    const std::string words =
        fmt::format("{} {:.2f}", in_pixel_font(box.name).value_or(fmt::format("#{}", box.index)), box.probability);
    const int64_t columns = std::ssize(words) * kLetterWidth;
    const int64_t width = (columns + 3) * dot_;
    const int64_t height = (kLetterHeight + 4) * dot_;
    const Rectangle frame = rectangle_of(box);
    const int64_t left = std::max<int64_t>(0, std::min(frame.left, size_.width - width));
    const int64_t top = frame.top >= height ? frame.top - height : frame.top;
    paint({left, top, left + width, top + height}, colour_of_class(box.index));
    const std::string letters = in_pixel_font(words).value_or("");
    for (int64_t row = 0; row < kLetterHeight; ++row) {
      for (int64_t column = 0; column < std::ssize(letters) * kLetterWidth; ++column) {
        if (!has_ink(letters[column / kLetterWidth], row, column % kLetterWidth)) continue;
        const int64_t x = left + (column + 2) * dot_;
        const int64_t y = top + (row + 2) * dot_;
        paint({x, y, x + dot_, y + dot_}, {});
      }
    }
  }

  const Image& image() const { return image_; }

 private:
  Rectangle rectangle_of(const FoundBox& box) const {
    const auto pixel = [&](size_t edge, int64_t side) -> int64_t {
      return std::llround(std::fmin(std::fmax(box.edges[edge], 0), static_cast<double>(side)));
    };
    return {pixel(0, size_.width), pixel(1, size_.height), pixel(2, size_.width), pixel(3, size_.height)};
  }

  void paint(const Rectangle& area, const Colour& colour) {
    uint8_t* pixels = image_.values<uint8_t>().data();
    for (int64_t y = std::max<int64_t>(area.top, 0); y < std::min(area.bottom, size_.height); ++y) {
      for (int64_t x = std::max<int64_t>(area.left, 0); x < std::min(area.right, size_.width); ++x)
        std::ranges::copy(colour, pixels + 3 * (y * size_.width + x));
    }
  }

  Image image_;
  ImageSize size_;
  int64_t dot_;  ///< The pixels of a letter's dot, so that captions can be read when the whole photo is in view.
};

}  // namespace

void draw_boxes(const std::string& photo, const std::vector<FoundBox>& boxes, const std::string& path,
                const Options& options) {
  Canvas canvas(within(photo, [&] { return read_whole_image(*File::open(photo), options); }));
  // The likeliest comes last, and so lies on top.
  for (size_t k = boxes.size(); k-- > 0;) canvas.outline(boxes[k]);
  for (size_t k = boxes.size(); k-- > 0;) canvas.caption(boxes[k]);
  write_image(path, canvas.image());
}

}  // namespace regio::data
