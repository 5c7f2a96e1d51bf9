// Data sets of one sequence in each example, such as sounds.
#pragma once

#include "media_dataset.hpp"

namespace regio::data {

/// The inputs through which a model takes sequences.
struct SequenceInputs {
  TensorSpec values;
  /// Told by their names. They hold which steps are no padding, and how many.
  std::optional<TensorSpec> mask;
  std::optional<TensorSpec> lengths;

  /// Throws if the model has any other input.
  explicit SequenceInputs(const Request& request);

  /// The inputs for `count` examples, each cut or padded to `width` along its `time_axis`.
  Tensors stacked(int64_t count, size_t time_axis, int64_t width,
                  const std::function<Tensor(int64_t)>& example_at) const;
};

/// Each decoded example has the shape of the input without its batch axis, but its own length.
class SequenceDataset : public MediaDataset {
 public:
  int64_t length(int64_t row) const override { return differ_ ? steps_of(row) : 0; }
  Batch read(std::span<const int64_t> rows, std::optional<uint64_t> augmentation) override;
  Batch read_unpadded(std::span<const int64_t> rows, std::optional<uint64_t> augmentation) override;

 protected:
  /// `time_axis` is an axis of an example. A `fixed_length` of -1 is open.
  SequenceDataset(const Request& request, SequenceInputs inputs, size_t time_axis, int64_t fixed_length)
      : MediaDataset(request), inputs_(std::move(inputs)), time_axis_(time_axis), fixed_length_(fixed_length) {}

  /// Decodes every example, and says what will be cut or padded.
  void decode_sequences(MediaSource& source, const Request& request, const Decode& decode);

 private:
  int64_t steps_of(int64_t row) const { return decoded_shape(row)[time_axis_]; }
  Batch read_as(std::span<const int64_t> rows, bool pads);

  SequenceInputs inputs_;
  size_t time_axis_;
  int64_t fixed_length_;
  int64_t longest_ = 0;
  bool differ_ = false;  ///< Whether batches differ in length.
};

/// Sets the extent of one axis, by cutting off its end or by adding zeros.
Tensor with_extent(const Tensor& tensor, size_t axis, int64_t extent);

}  // namespace regio::data
