// How an image becomes a model's input.
#pragma once

#include "regio/image_options.hpp"
#include "regio/model.hpp"
#include "tools/libregio/images/shrinking.hpp"

namespace regio {

class ImageRecipe {
 public:
  /// Settles it from the options, from what was recorded and from the model's input.
  ImageRecipe(const std::vector<TensorSpec>& inputs, const Metadata& recorded, const ImageOptions& options);

  const std::string& input() const { return input_; }
  Metadata record() const;
  /// The same, as a sentence for the user of the command line.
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

 private:
  void read_layout(const TensorSpec& input);
  void choose_size(const Metadata& recorded, const ImageOptions& options);
  void choose_scaling(const Metadata& recorded, const ImageOptions& options);

  std::string input_;
  DType type_ = DType::Float32;
  bool channels_last_ = false;
  int64_t channels_ = 3;
  ImageSize size_{-1, -1};
  bool stretch_ = false;
  int64_t resize_ = 0;  ///< 0 just covers the size.
  std::vector<double> mean_;
  std::vector<double> deviation_;
  bool flip_ = false;
  bool crop_ = false;
};

/// The seed of one row, from the `augmentation` seed of Dataset::read.
uint64_t example_seed(uint64_t epoch_seed, uint64_t row);

}  // namespace regio
