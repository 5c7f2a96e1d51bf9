// Photos for a detector, with their boxes or without.
#include <zlib.h>

#include <algorithm>
#include <bit>

#include "fail.hpp"
#include "image.hpp"
#include "media_dataset.hpp"
#include "photo_view.hpp"
#include "tools/libregio/images/detector_input.hpp"

namespace regio::data {
namespace {

/// Keeps a copy of each photo that just fits the input. A photo's label is its place in `labels`.
class BoxDataset : public MediaDataset {
 public:
  BoxDataset(MediaSource& source, const std::function<BoxLabels()>& labels, const Request& request,
             std::string path = "")
      : MediaDataset(request),
        recipe_(detector_recipe(request.inputs, request.recorded, request.options.images, request.options.on_note)),
        flips_(is_labelled() && (request.options.images.augment || request.options.images.flip)),
        moves_(is_labelled() && (request.options.images.augment || request.options.images.crop)),
        metadata_(recipe_.record()),
        path_(std::move(path)),
        request_(request) {
    if (request.recorded.contains("imgsz"))
      metadata_["imgsz"] = fmt::format("[{}, {}]", recipe_.size().height, recipe_.size().width);
    uLong crc = 0;
    decode_all(source, [&](const Media& photo) {
      ImageSize own;
      const FramingRule framing = [&](ImageSize upright) { return recipe_.framing(own = upright); };
      Image image = read_photo(photo, framing, request.options);
      crc = crc32_z(crc, reinterpret_cast<const Bytef*>(image.data()), image.size_bytes());
      own_sizes_.push_back(own);
      return image;
    });
    if (is_labelled()) labels_ = labels();
    fingerprint_ = fmt::format("pixels {:08x} flip {} crop {}", crc, flips_, moves_);
    for (const auto& [key, value] : recipe_.record()) fingerprint_ += " " + value;
    int64_t most = 0;
    for (int64_t row = 0; is_labelled() && row < size(); ++row)
      most = std::max<int64_t>(most, std::ssize(boxes_of(row)));
    if (is_labelled() && most == 0) fail("none of the photos has a box");
    most_boxes_ = std::min(static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(most))), length_bucket(most));
  }

  Batch read(std::span<const int64_t> rows, std::optional<uint64_t> augmentation) override {
    if (!augments()) augmentation.reset();
    Batch batch{{}, labels_of(rows, augmentation)};
    const Tensor pixels(DType::Float32, recipe_.batch_shape(std::ssize(rows)));
    for (int64_t k = 0; k < std::ssize(rows); ++k) {
      const Image photo = decoded(rows[k]);
      recipe_.fill(augmentation ? view_of(rows[k], augmentation).render(photo) : photo, {}, pixels.rows(k, k + 1));
    }
    batch.inputs[recipe_.input()] = pixels.cast(recipe_.type());
    return batch;
  }

  Tensor read_labels(std::span<const int64_t> rows) override { return labels_of(rows, std::nullopt); }

  std::optional<Placement> placement(int64_t row) const override { return placement_of(recipe_, own_sizes_.at(row)); }
  bool augments() const override { return flips_ || moves_; }
  std::vector<std::string> class_names() const override { return labels_.classes; }
  Metadata metadata() const override { return metadata_; }
  std::optional<std::string> fingerprint() const override { return fingerprint_; }

  std::unique_ptr<Dataset> open_validation() const override {
    const bool is_for_training =
        !path_.empty() && (request_.options.split.empty() || request_.options.split == "train");
    if (!is_for_training || std::ranges::count(splits_of(path_, request_.options), "val") == 0) return nullptr;
    Request held_out = request_;
    held_out.options.split = "val";
    held_out.options.images.flip = held_out.options.images.crop = held_out.options.images.augment = false;
    for (const auto& [key, value] : metadata_) held_out.recorded[key] = value;
    return open_box_dataset(path_, held_out);
  }

 private:
  const std::vector<BoxLabel>& boxes_of(int64_t row) const { return labels_.photos[file_at(row).label].boxes; }

  PhotoView view_of(int64_t row, std::optional<uint64_t> augmentation) const {
    const ImageSize input = recipe_.size();
    const auto centred = [](int64_t extent, int64_t side) {
      return PhotoSpan{static_cast<double>(letterbox_margin(extent, side)), static_cast<double>(extent)};
    };
    const Shape& small = decoded_shape(row);
    PhotoView view{input, centred(small[1], input.width), centred(small[0], input.height)};
    if (!augmentation) return view;
    const uint64_t seed = example_seed(*augmentation, row);
    if (flips_) view = view.flipped(seed);
    return moves_ ? view.moved(seed) : view;
  }

  Tensor labels_of(std::span<const int64_t> rows, std::optional<uint64_t> augmentation) const {
    for (const int64_t row : rows) file_at(row);
    if (!is_labelled()) return {};
    std::vector<float> values;
    for (const int64_t row : rows) {
      const PhotoView view = view_of(row, augmentation);
      const size_t end = values.size() + static_cast<size_t>(most_boxes_ * kBoxColumns);
      for (const BoxLabel& box : boxes_of(row)) {
        const std::optional<std::array<float, 4>> edges = view.edges_of(box);
        if (!edges) continue;
        values.push_back(static_cast<float>(box.label));
        values.insert(values.end(), edges->begin(), edges->end());
      }
      while (values.size() < end) values.insert(values.end(), {-1, 0, 0, 0, 0});
    }
    return Tensor::of<float>({std::ssize(rows), most_boxes_, kBoxColumns}, values);
  }

  ImageRecipe recipe_;
  BoxLabels labels_;
  bool flips_;
  bool moves_;
  Metadata metadata_;
  std::string path_;  ///< Of the file or folder that names the splits, if any.
  Request request_;
  std::vector<ImageSize> own_sizes_;
  int64_t most_boxes_ = 0;
  std::string fingerprint_;
};

}  // namespace

std::unique_ptr<Dataset> open_box_dataset(const std::string& path, const Request& request) {
  if (!request.finds_boxes()) {
    fail("{} would list boxes, but the model is no detector: its output is {}", path,
         request.outputs.empty() ? "missing" : to_string(request.outputs[0]));
  }
  if (!request.labelled) fail("{} lists labelled data. Give the photos, or their folder", path);
  BoxLabels labels = read_box_labels(path, request);
  MediaFiles media{path};
  for (LabelledPhoto& photo : labels.photos)
    media.files.push_back({std::move(photo.path), Medium::Image, std::ssize(media.files)});
  FileSource source(std::move(media), request.options);
  return std::make_unique<BoxDataset>(
      source, [&] { return std::move(labels); }, request, path);
}

std::unique_ptr<Dataset> open_detector_photos(MediaSource& source, const std::function<BoxLabels()>& labels,
                                              const Request& request) {
  return std::make_unique<BoxDataset>(source, labels, request);
}

}  // namespace regio::data
