#include "tools/libregio/images/shrinking.hpp"

#include <algorithm>
#include <cmath>

namespace regio {
namespace {

/// The source pixels that make one pixel along an axis.
struct Taps {
  int64_t first = 0;
  std::vector<float> weights;
};

/// A triangle filter that widens as it shrinks, like Pillow's bilinear one. `extent` is the source's length in its
/// own pixels, of which the last may be only partly covered.
std::vector<Taps> taps_along(double extent, int64_t scaled, int64_t kept, bool mirrored) {
  const double step = extent / static_cast<double>(scaled);
  const double reach = std::max(step, 1.0);
  const int64_t skipped = (scaled - kept + (mirrored ? 1 : 0)) / 2;  // the same pixels as in an upright file
  std::vector<Taps> all(kept);
  for (int64_t k = 0; k < kept; ++k) {
    const double centre = (static_cast<double>(skipped + k) + 0.5) * step;
    const auto end = static_cast<int64_t>(std::min(std::ceil(extent), std::ceil(centre + reach - 0.5)));
    Taps& taps = all[k];
    taps.first = static_cast<int64_t>(std::max(0.0, std::floor(centre - reach + 0.5)));
    float sum = 0;
    for (int64_t at = taps.first; at < end; ++at) {
      const double distance = std::abs(static_cast<double>(at) + 0.5 - centre) / reach;
      sum += taps.weights.emplace_back(static_cast<float>(std::max(0.0, 1 - distance)));
    }
    for (float& weight : taps.weights) weight /= sum;
  }
  return all;
}

void resample_row(std::span<const uint8_t> source, const std::vector<Taps>& columns, float* out) {
  for (const Taps& taps : columns) {
    float sums[3] = {};
    const uint8_t* pixel = &source[3 * taps.first];
    for (const float weight : taps.weights) {
      for (float& sum : sums) sum += weight * static_cast<float>(*pixel++);
    }
    out = std::copy_n(sums, 3, out);
  }
}

/// Adds each row into the small image as it is decoded, so that the large one never exists.
std::vector<float> resample(const StoredImage& stored, int64_t height, const std::vector<Taps>& rows,
                            const std::vector<Taps>& columns) {
  std::vector<float> line(3 * columns.size());
  std::vector<float> sums(rows.size() * line.size());
  size_t first_open = 0;
  for (int64_t y = 0; y < height; ++y) {  // to the end, to notice damage there too
    const std::span<const uint8_t> source = stored.next_row();
    while (first_open < rows.size() && rows[first_open].first + std::ssize(rows[first_open].weights) <= y) ++first_open;
    for (size_t row = first_open; row < rows.size() && rows[row].first <= y; ++row) {
      if (row == first_open) resample_row(source, columns, line.data());
      const float weight = rows[row].weights[y - rows[row].first];
      for (size_t k = 0; k < line.size(); ++k) sums[row * line.size() + k] += weight * line[k];
    }
  }
  return sums;
}

Image upright(const std::vector<float>& stored, ImageSize size, Orientation orientation) {
  const ImageSize turned = orientation.turned(size);
  Image image(DType::UInt8, {turned.height, turned.width, 3});
  const std::span<uint8_t> pixels = image.values<uint8_t>();
  const float* pixel = stored.data();
  for (int64_t y = 0; y < size.height; ++y) {
    for (int64_t x = 0; x < size.width; ++x) {
      const int64_t row = orientation.mirror_rows ? size.height - 1 - y : y;
      const int64_t column = orientation.mirror_columns ? size.width - 1 - x : x;
      const int64_t place = orientation.transpose ? column * size.height + row : row * size.width + column;
      for (int c = 0; c < 3; ++c) pixels[3 * place + c] = static_cast<uint8_t>(std::min(*pixel++ + 0.5F, 255.0F));
    }
  }
  return image;
}

}  // namespace

Orientation Orientation::of_exif(int64_t code) {
  return {code == 2 || code == 3 || code == 7 || code == 8, code == 3 || code == 4 || code == 6 || code == 7,
          code >= 5 && code <= 8};
}

Image shrunk(const StoredImage& stored, const Framing& framing) {
  const Orientation orientation = stored.orientation;
  const ImageSize scaled = orientation.turned(framing.scaled);
  const ImageSize kept = orientation.turned(framing.kept);
  const int64_t factor = stored.shrunk_by;
  const auto decoded = [&](int64_t side) { return static_cast<double>(side) / static_cast<double>(factor); };
  const std::vector<Taps> rows =
      taps_along(decoded(stored.size.height), scaled.height, kept.height, orientation.mirror_rows);
  const std::vector<Taps> columns =
      taps_along(decoded(stored.size.width), scaled.width, kept.width, orientation.mirror_columns);
  return upright(resample(stored, (stored.size.height + factor - 1) / factor, rows, columns), kept, orientation);
}

void lay_on_white(std::span<const uint8_t> rgba, Alpha alpha, uint8_t* rgb) {
  for (size_t at = 0; at < rgba.size(); at += 4) {
    const int cover = rgba[at + 3];
    const int weight = alpha == Alpha::Straight ? cover : 255;
    for (size_t c = 0; c < 3; ++c) *rgb++ = std::min((rgba[at + c] * weight + 255 * (255 - cover) + 127) / 255, 255);
  }
}

}  // namespace regio
