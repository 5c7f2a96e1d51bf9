// Decoding photos straight to the small size that a model takes.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "regio/files.hpp"

namespace regio::data {

struct ImageSize {
  int64_t height = 0;
  int64_t width = 0;
};

/// Rows of 8-bit RGB pixels.
struct Image {
  ImageSize size;
  std::vector<uint8_t> pixels;
};

/// The centre of an image is kept: `kept` pixels of it, after the whole has been scaled to `scaled`.
struct Framing {
  ImageSize scaled;
  ImageSize kept;
};

/// Chooses the framing from the size of the upright image.
using FramingRule = std::function<Framing(ImageSize)>;

/// Whether the file starts as an image does, even one of a format that cannot be read.
bool looks_like_image(const File& file);

/// Reads a JPEG or PNG file, by its content, and turns it upright as its EXIF data says. Transparent pixels lie on
/// white.
Image read_image(const File& file, const FramingRule& rule, int64_t max_pixels);

}  // namespace regio::data
