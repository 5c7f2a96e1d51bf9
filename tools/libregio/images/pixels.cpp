#include "tools/libregio/images/pixels.hpp"

#include "core/text.hpp"

namespace regio {
namespace {

int64_t checked_row_bytes(const Pixels& pixels) {
  constexpr int64_t kMost = INT32_MAX;  // so that the products below fit
  if (pixels.channels != 1 && pixels.channels != 3 && pixels.channels != 4)
    fail("pixels have 1, 3 or 4 channels, not {}", pixels.channels);
  if (pixels.height < 1 || pixels.width < 1 || pixels.height > kMost || pixels.width > kMost / 4) {
    fail("an image cannot be {} pixels wide and {} high", pixels.width, pixels.height);
  }
  const char* kind = pixels.channels == 1 ? "grey" : pixels.channels == 3 ? "RGB" : "RGBA";
  const int64_t used_bytes = pixels.channels * pixels.width;
  const int64_t row_bytes = pixels.row_bytes == 0 ? used_bytes : pixels.row_bytes;
  if (row_bytes < used_bytes || row_bytes > kMost)
    fail("rows of {} {} pixels cannot lie {} bytes apart", pixels.width, kind, row_bytes);
  const uint64_t needed = (pixels.height - 1) * row_bytes + used_bytes;
  if (pixels.bytes.size() < needed) {
    fail("{} x {} {} pixels need {} bytes, but their buffer has {}", pixels.width, pixels.height, kind, needed,
         pixels.bytes.size());
  }
  if (pixels.orientation < 0 || pixels.orientation > 8)
    fail("the orientation {} is none of EXIF's", pixels.orientation);
  return row_bytes;
}

}  // namespace

StoredImage stored_image(const Pixels& pixels) {
  const int64_t row_bytes = checked_row_bytes(pixels);
  auto next_row = [pixels, row_bytes, y = int64_t{0},
                   rgb = std::vector<uint8_t>(3 * pixels.width)]() mutable -> std::span<const uint8_t> {
    const std::span<const uint8_t> row = pixels.bytes.subspan(y++ * row_bytes, pixels.channels * pixels.width);
    if (pixels.channels == 3) return row;
    if (pixels.channels == 4) {
      lay_on_white(row, pixels.premultiplied ? Alpha::Premultiplied : Alpha::Straight, rgb.data());
    } else {
      for (size_t k = 0; k < rgb.size(); ++k) rgb[k] = row[k / 3];
    }
    return rgb;
  };
  return {{pixels.height, pixels.width}, Orientation::of_exif(pixels.orientation), std::move(next_row)};
}

Image small_copy(const ImageRecipe& recipe, const StoredImage& photo) {
  return shrunk(photo, recipe.framing(photo.upright_size()));
}

}  // namespace regio
