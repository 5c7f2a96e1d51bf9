// From the rows of a photo straight to the small upright image that a model takes.
#pragma once

#include <functional>
#include <span>

#include "regio/tensor.hpp"

namespace regio {

struct ImageSize {
  int64_t height = 0;
  int64_t width = 0;
};

/// uint8 or uint16 [height, width, 3], in RGB.
using Image = Tensor;
inline ImageSize size_of(const Image& image) { return {image.shape()[0], image.shape()[1]}; }

/// Pillow's filters, by its numbers.
enum class Filter : uint8_t { Nearest, Lanczos, Bilinear, Bicubic };

/// The centre of an image is kept: `kept` pixels of it, after the whole has been scaled to `scaled`.
struct Framing {
  ImageSize scaled;
  ImageSize kept;
  Filter filter = Filter::Bilinear;
};

/// How the stored pixels become upright: mirror first, then transpose.
struct Orientation {
  bool mirror_columns = false;
  bool mirror_rows = false;
  bool transpose = false;

  /// EXIF's codes run from 1 to 8. Any other stands for upright.
  static Orientation of_exif(int64_t code);
  ImageSize turned(ImageSize size) const { return transpose ? ImageSize{size.width, size.height} : size; }
  /// The number, in the upright image, of a pixel of the stored one of this `size`.
  int64_t upright_place(ImageSize size, int64_t y, int64_t x) const {
    const int64_t row = mirror_rows ? size.height - 1 - y : y;
    const int64_t column = mirror_columns ? size.width - 1 - x : x;
    return transpose ? column * size.height + row : row * size.width + column;
  }
};

/// An image as it is stored, before any rotation.
struct StoredImage {
  ImageSize size;
  Orientation orientation;
  std::function<std::span<const uint8_t>()> next_row;  ///< As RGB.
  int64_t shrunk_by = 1;  ///< A decoder may shrink on the way: a side of n pixels then has n / shrunk_by, rounded up.
  DType type = DType::UInt8;  ///< Of the samples in a row. UInt16 has the machine's order of bytes.

  ImageSize upright_size() const { return orientation.turned(size); }
};

/// `framing` is of the upright image. Every row is read once, and none is kept.
Image shrunk(const StoredImage& stored, const Framing& framing);

enum class Alpha : uint8_t { Straight, Premultiplied };
/// Turns a row of RGBA into RGB, as if it lay on white. `rgb` may be where the row is.
void lay_on_white(std::span<const uint8_t> rgba, Alpha alpha, uint8_t* rgb);
void lay_on_white(std::span<const uint16_t> rgba, uint16_t* rgb);

}  // namespace regio
