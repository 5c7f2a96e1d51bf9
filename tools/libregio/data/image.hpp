// Decoding photos straight to the small size that a model takes.
#pragma once

#include <functional>

#include "media_source.hpp"
#include "tools/libregio/images/shrinking.hpp"

namespace regio::data {

/// Chooses the framing from the size of the upright image.
using FramingRule = std::function<Framing(ImageSize)>;

/// Whether the file starts as an image does, even one of a format that cannot be read.
bool looks_like_image(const File& file);

/// Reads a JPEG or PNG file, by its content, and turns it upright as its EXIF data says. Transparent pixels lie on
/// white.
Image read_image(const File& file, const FramingRule& rule, const Options& options);
/// Likewise, for a file or for pixels.
Image read_photo(const Media& photo, const FramingRule& rule, const Options& options);
/// A file at its own size and in 8 bits.
Image read_whole_image(const File& file, const Options& options);

/// Throws for pixels that `read_photo` would not take.
ImageSize upright_size_of(const Pixels& pixels);

struct ImageHeader {
  ImageSize size;  ///< As stored, before any rotation.
  Orientation orientation;
};
ImageHeader read_image_header(const File& file, const Options& options);

/// Writes 8 bits as a PNG if the name ends so, and otherwise as a JPEG. The file appears whole or not at all.
void write_image(const std::string& path, const Image& image);

}  // namespace regio::data
