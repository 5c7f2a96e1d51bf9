#include "image.hpp"

#include <algorithm>

#include "exif.hpp"
#include "image_decoder.hpp"
#include "tools/libregio/images/pixels.hpp"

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

std::unique_ptr<ImageDecoder> open_image(const File& file) {
  const ImageFormat* format = image_format_of(file);
  if (format == nullptr) fail("{}", file.size_bytes() == 0 ? "it is empty" : "it is not a JPEG or PNG image");
  if (format->open == nullptr) {
    fail(ErrorKind::Unsupported, "it is in {} format. Convert it to JPEG or PNG, say with `magick mogrify -format jpg`",
         format->name);
  }
  return format->open(file);
}

void require_within_limit(ImageSize size, int64_t max_pixels) {
  if (size.height * size.width > max_pixels) {
    fail(ErrorKind::Limit, "its {} x {} pixels are over the limit of {}", size.width, size.height, max_pixels);
  }
}

ImageHeader header_of(const ImageDecoder& decoder, int64_t max_pixels) {
  require_within_limit(decoder.size(), max_pixels);
  return {decoder.size(), Orientation::of_exif(exif_orientation(decoder.exif()))};
}

}  // namespace

bool looks_like_image(const File& file) { return image_format_of(file) != nullptr; }

ImageHeader read_image_header(const File& file, const Options& options) {
  return header_of(*open_image(file), options.max_pixels);
}

Image read_whole_image(const File& file, const Options& options) {
  const std::unique_ptr<ImageDecoder> decoder = open_image(file);
  const auto [size, orientation] = header_of(*decoder, options.max_pixels);
  const ImageSize upright = orientation.turned(size);
  Image image(DType::UInt8, {upright.height, upright.width, 3});
  uint8_t* pixels = image.values<uint8_t>().data();
  decoder->start(1, options.scratch_directory);
  const bool is_deep = decoder->type() == DType::UInt16;
  for (int64_t y = 0; y < size.height; ++y) {
    const uint8_t* row = decoder->next_row().data();
    for (int64_t k = 0; k < 3 * size.width; ++k) {
      pixels[3 * orientation.upright_place(size, y, k / 3) + k % 3] =
          is_deep ? reinterpret_cast<const uint16_t*>(row)[k] >> 8 : row[k];
    }
  }
  return image;
}

Image read_image(const File& file, const FramingRule& rule, const Options& options) {
  const std::unique_ptr<ImageDecoder> decoder = open_image(file);
  const auto [size, orientation] = header_of(*decoder, options.max_pixels);
  const Framing framing = rule(orientation.turned(size));
  const ImageSize scaled = orientation.turned(framing.scaled);

  // The decoder's own shrinking is cheap but coarse, so the filter keeps a factor of two.
  const int64_t most_shrinking = std::min(size.height / scaled.height, size.width / scaled.width) / 2;
  const int64_t factor =
      decoder->start(framing.filter == Filter::Nearest ? 1 : most_shrinking, options.scratch_directory);
  return shrunk({size, orientation, [&] { return decoder->next_row(); }, factor, decoder->type()}, framing);
}

ImageSize upright_size_of(const Pixels& pixels) { return stored_image(pixels).upright_size(); }

Image read_photo(const Media& photo, const FramingRule& rule, const Options& options) {
  if (const auto* path = std::get_if<std::string>(&photo)) return read_image(*File::open(*path), rule, options);
  const StoredImage stored = stored_image(std::get<Pixels>(photo));
  require_within_limit(stored.size, options.max_pixels);
  return shrunk(stored, rule(stored.upright_size()));
}

}  // namespace regio::data
