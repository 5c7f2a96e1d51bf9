#include <zlib.h>

#include <algorithm>

#include "fail.hpp"
#include "image.hpp"
#include "media_dataset.hpp"
#include "tools/libregio/images/image_recipe.hpp"

namespace regio::data {
namespace {

/// Keeps only a small copy of each image.
class ImageDataset : public MediaDataset {
 public:
  ImageDataset(MediaSource& source, const Request& request)
      : MediaDataset(request),
        recipe_(request.inputs, request.recorded, request.options.images),
        augments_(request.options.images.flip || request.options.images.crop) {
    const Options& options = request.options;
    if (!recipe_.follows_record()) request.note(recipe_.note());
    const FramingRule framing = [&](ImageSize upright) { return recipe_.framing(upright); };
    uLong crc = 0;
    decode_all(source, [&](const Media& photo) {
      Image image = read_photo(photo, framing, options);
      const ImageSize checked = recipe_.without_shift(size_of(image));
      const auto* bytes = reinterpret_cast<const Bytef*>(image.data());
      const int64_t pixel_bytes = 3 * element_bytes(image.dtype());
      for (int64_t y = 0; y < checked.height; ++y) {
        crc = crc32_z(crc, bytes + pixel_bytes * y * size_of(image).width, pixel_bytes * checked.width);
      }
      return image;
    });
    fingerprint_ = fmt::format("pixels {:08x} flip {} crop {}", crc, options.images.flip, options.images.crop);
    for (const auto& [key, value] : recipe_.record()) fingerprint_ += " " + value;
  }

  Batch read(std::span<const int64_t> rows, std::optional<uint64_t> augmentation) override {
    Batch batch = batch_of_labels(rows);
    const Tensor pixels(DType::Float32, recipe_.batch_shape(std::ssize(rows)));
    for (int64_t k = 0; k < std::ssize(rows); ++k) {
      const std::optional<uint64_t> seed =
          augmentation ? std::optional(example_seed(*augmentation, rows[k])) : std::nullopt;
      recipe_.fill(decoded(rows[k]), seed, pixels.rows(k, k + 1));
    }
    batch.inputs[recipe_.input()] = pixels.cast(recipe_.type());
    return batch;
  }

  bool augments() const override { return augments_; }
  Metadata metadata() const override { return recipe_.record(); }
  std::optional<std::string> fingerprint() const override { return fingerprint_; }

 private:
  ImageRecipe recipe_;
  bool augments_;
  std::string fingerprint_;
};

}  // namespace

std::unique_ptr<Dataset> open_image_dataset(MediaSource& source, const Request& request) {
  return std::make_unique<ImageDataset>(source, request);
}

}  // namespace regio::data
