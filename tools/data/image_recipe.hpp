// How an image becomes a model's input.
#pragma once

#include "image.hpp"
#include "sources.hpp"

namespace regio::data {

class ImageRecipe {
 public:
  /// Settles it from the options, from what was recorded and from the model's input, and notes the defaults it takes.
  explicit ImageRecipe(const Request& request);

  const std::string& input() const { return input_; }
  Metadata record() const;
  /// What to keep of an image: as much as any cut can need.
  Framing framing(ImageSize upright) const;
  Tensor new_batch(int64_t examples) const;
  /// Cuts `image` into one example of a batch: at the centre, or as `chance` and the options say.
  void fill(const Image& image, std::optional<uint64_t> chance, const Tensor& example) const;
  DType type() const { return type_; }

 private:
  void read_layout(const TensorSpec& input);
  void choose_size(const Request& request);
  void choose_scaling(const Request& request);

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

}  // namespace regio::data
