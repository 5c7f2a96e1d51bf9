// How an image becomes a model's input.
#pragma once

#include "regio/image_options.hpp"
#include "tools/libregio/images/image_record.hpp"

namespace regio {

class ImageRecipe {
 public:
  /// Settles it from the options, from what was recorded and from the model's input.
  ImageRecipe(const std::vector<TensorSpec>& inputs, const Metadata& recorded, const ImageOptions& options);

  const std::string& input() const { return input_; }
  Metadata record() const;
  /// Whether the model had recorded all of it.
  bool follows_record() const { return follows_record_; }
  /// The record, as a sentence for the user of the command line.
  std::string note() const;
  /// What to keep of an image: as much as any cut can need.
  Framing framing(ImageSize upright) const;
  /// What is kept, less the last row and column that only rounding the centre up needs. Checkpoints know an image by
  /// these pixels.
  ImageSize without_shift(ImageSize kept) const;
  Shape batch_shape(int64_t examples) const;
  /// Cuts `image` into one float32 example of a batch: at the centre, or as `seed` and the options say.
  void fill(const Image& image, std::optional<uint64_t> seed, const Tensor& example) const;
  DType type() const { return type_; }
  ImageSize size() const { return size_; }
  bool keeps_whole_image() const {
    return fitting_.way == Fitting::Way::Letterbox || fitting_.way == Fitting::Way::Stretch ||
           fitting_.way == Fitting::Way::None;
  }

 private:
  void read_layout(const TensorSpec& input);
  void choose_size(const ImageRecord& recorded, const ImageOptions& options);
  void choose_fitting(const ImageRecord& recorded, const ImageOptions& options);
  void choose_scaling(const ImageRecord& recorded, const ImageOptions& options);
  ImageSize scaled_size(ImageSize upright) const;
  template <class Sample>
  void fill_from(const Image& image, std::optional<uint64_t> seed, const Tensor& example) const;

  std::string input_;
  DType type_ = DType::Float32;
  bool channels_last_ = false;
  int64_t channels_ = 3;
  ImageSize size_{-1, -1};
  Fitting fitting_;
  std::vector<double> mean_;
  std::vector<double> deviation_;
  bool flip_ = false;
  bool crop_ = false;
  bool follows_record_ = false;
};

/// All of it has the colour of a letterbox's border.
Image grey_image(DType type, ImageSize size);
/// The border before an image of `extent` pixels, along a `side` of the input.
inline int64_t letterbox_margin(int64_t extent, int64_t side) { return (side - extent) / 2; }

/// The seed of one row, from the `augmentation` seed of Dataset::read.
uint64_t example_seed(uint64_t epoch_seed, uint64_t row);

}  // namespace regio
