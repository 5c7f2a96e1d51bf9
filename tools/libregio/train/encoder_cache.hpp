// What a frozen encoder makes of each example, computed apart from the steps and kept on disk.
#pragma once

#include "regio/files.hpp"
#include "tools/libregio/train/step.hpp"

namespace regio {

/// Each example is encoded alone, so its result depends neither on its batch nor on where a run was resumed. One that
/// is padded to another length is encoded again.
class EncoderCache {
 public:
  /// Whether the model has an encoder that gives the same in every step.
  static bool suits(TrainStep& step);

  /// For the rows of one data set. It refers to `cancelled`. What `validates` is computed in float32.
  EncoderCache(TrainStep& step, bool validates, const CancelCheck& cancelled)
      : step_(step), validates_(validates), cancelled_(cancelled) {}

  /// Whether later results are kept, as far as the disk has room. At first they are not.
  void set_keeps(bool keeps);
  /// Adds the encoder's result to the inputs of the examples of these rows.
  void add_to(Tensors& inputs, std::span<const int64_t> rows);
  /// Adds zeros in its shape, which serve to plan.
  void add_blank_to(Tensors& inputs) const;
  /// The time that the encoder has taken since the last call.
  double take_forward_ms() { return std::exchange(forward_ms_, 0); }

 private:
  struct Record {
    Shape shape;
    int64_t offset_bytes;
  };

  Tensor result_for(const Tensors& example, int64_t row);

  TrainStep& step_;
  bool validates_;
  const CancelCheck& cancelled_;
  bool keeps_ = false;
  std::shared_ptr<File> file_;             ///< Null until something is kept.
  std::map<std::string, Record> records_;  ///< By the row, and the shapes of the encoder's inputs.
  double forward_ms_ = 0;
};

}  // namespace regio
