// How photos become a model's input: files in regio::data, and pixels in the C API.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace regio {

/// What is left unset follows data::Options::like, then what the model or its folder records, then the default.
struct ImageOptions {
  /// {side} or {height, width}, for a model that does not fix them; 224 by default.
  std::vector<int64_t> size;
  /// The shorter side before the centre is cut out. By default the image just covers `size`; with `crop`, 8/7 of that.
  std::optional<int64_t> resize;
  /// Squeezes the whole image into `size` instead.
  std::optional<bool> stretch;
  /// One number, or one for each channel, for pixels in [0, 1]. By default ImageNet's for colour, and 0 and 1 for grey.
  std::vector<double> mean;
  std::vector<double> deviation;

  bool flip = false;  ///< In training, mirrors half of the images.
  bool crop = false;  ///< In training, cuts at a random place, not at the centre.
  /// Photos with boxes are trained on as if both were set; `crop` scales and shifts them. False leaves it to those two.
  bool augment = true;
};

/// A decoded photo in the caller's memory, in rows from the top.
struct Pixels {
  std::span<const uint8_t> bytes;
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 4;        ///< 1 for grey, 3 for RGB, or 4 for RGBA, whose transparent pixels lie on white.
  int64_t row_bytes = 0;       ///< From the start of one row to the next; 0 if there is no gap.
  bool premultiplied = false;  ///< The colours are multiplied by alpha, as in Android's bitmaps.
  int64_t orientation = 0;     ///< EXIF's code from 1 to 8, by which the photo is turned upright; or 0.
};

}  // namespace regio
