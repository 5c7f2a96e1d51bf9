#include "image.hpp"

#include <libexif/exif-data.h>

#include <algorithm>
#include <cmath>

#include "image_decoder.hpp"

namespace regio::data {
namespace {

struct ImageFormat {
  size_t offset;
  std::string_view magic;
  const char* name;
  std::unique_ptr<ImageDecoder> (*open)(const File&) = nullptr;
};

constexpr ImageFormat kImageFormats[] = {
    {0, "\xFF\xD8\xFF", "JPEG", open_jpeg},
    {0, "\x89PNG", "PNG", open_png},
    {4, "ftyphe", "HEIC"},
    {4, "ftypmif1", "HEIC"},
    {4, "ftypavif", "AVIF"},
    {8, "WEBP", "WebP"},
    {0, "GIF8", "GIF"},
    {6, {"\0\0\0\0", 4}, "BMP"},
    {0, {"II*\0", 4}, "TIFF"},
    {0, {"MM\0*", 4}, "TIFF"},
};

const ImageFormat* image_format_of(const File& file) {
  const std::string start = file.start(16);
  for (const ImageFormat& format : kImageFormats) {
    if (format.offset == 6 && !start.starts_with("BM")) continue;  // those two letters alone may start a table
    if (start.size() > format.offset && start.substr(format.offset).starts_with(format.magic)) return &format;
  }
  return nullptr;
}

/// How the stored pixels become upright: mirror first, then transpose.
struct Orientation {
  bool mirror_columns = false;
  bool mirror_rows = false;
  bool transpose = false;

  ImageSize turned(ImageSize size) const { return transpose ? ImageSize{size.width, size.height} : size; }
};

Orientation orientation_in(const std::string& exif) {
  if (exif.empty()) return {};
  const std::string block = std::string("Exif\0\0", 6) + exif;
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(block.data()), block.size()), exif_data_unref);
  const ExifEntry* entry = data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return {};
  const int code = exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
  return {code == 2 || code == 3 || code == 7 || code == 8, code == 3 || code == 4 || code == 6 || code == 7,
          code >= 5 && code <= 8};
}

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
std::vector<float> resample(ImageDecoder& decoder, int64_t height, const std::vector<Taps>& rows,
                            const std::vector<Taps>& columns) {
  std::vector<float> line(3 * columns.size());
  std::vector<float> sums(rows.size() * line.size());
  size_t first_open = 0;
  for (int64_t y = 0; y < height; ++y) {  // to the end, to notice damage there too
    const std::span<const uint8_t> source = decoder.next_row();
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
  Image image{orientation.turned(size), std::vector<uint8_t>(stored.size())};
  const float* pixel = stored.data();
  for (int64_t y = 0; y < size.height; ++y) {
    for (int64_t x = 0; x < size.width; ++x) {
      const int64_t row = orientation.mirror_rows ? size.height - 1 - y : y;
      const int64_t column = orientation.mirror_columns ? size.width - 1 - x : x;
      const int64_t place = orientation.transpose ? column * size.height + row : row * size.width + column;
      for (int c = 0; c < 3; ++c) image.pixels[3 * place + c] = static_cast<uint8_t>(std::min(*pixel++ + 0.5F, 255.0F));
    }
  }
  return image;
}

}  // namespace

bool looks_like_image(const File& file) { return image_format_of(file) != nullptr; }

Image read_image(const File& file, const FramingRule& rule, int64_t max_pixels) {
  const ImageFormat* format = image_format_of(file);
  if (format == nullptr) fail("{}", file.size_bytes() == 0 ? "it is empty" : "it is not a JPEG or PNG image");
  if (format->open == nullptr) {
    fail(ErrorKind::Unsupported, "it is in {} format. Convert it to JPEG or PNG, say with `magick mogrify -format jpg`",
         format->name);
  }
  const std::unique_ptr<ImageDecoder> decoder = format->open(file);
  const ImageSize size = decoder->size();
  if (size.height * size.width > max_pixels) {
    fail(ErrorKind::Limit, "its {} x {} pixels are over the limit of {}", size.width, size.height, max_pixels);
  }
  const Orientation orientation = orientation_in(decoder->exif());
  const Framing framing = rule(orientation.turned(size));
  const ImageSize scaled = orientation.turned(framing.scaled);
  const ImageSize kept = orientation.turned(framing.kept);

  // The decoder's own shrinking is cheap but coarse, so the filter keeps a factor of two.
  const int64_t factor = decoder->start(std::min(size.height / scaled.height, size.width / scaled.width) / 2);
  const auto shrunk = [&](int64_t side) { return static_cast<double>(side) / static_cast<double>(factor); };
  const std::vector<Taps> rows = taps_along(shrunk(size.height), scaled.height, kept.height, orientation.mirror_rows);
  const std::vector<Taps> columns =
      taps_along(shrunk(size.width), scaled.width, kept.width, orientation.mirror_columns);
  return upright(resample(*decoder, (size.height + factor - 1) / factor, rows, columns), kept, orientation);
}

}  // namespace regio::data
