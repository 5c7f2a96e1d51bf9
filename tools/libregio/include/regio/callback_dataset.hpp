// Examples that the caller makes one at a time.
#pragma once

#include "regio/dataset.hpp"

namespace regio {

struct ExampleCallback {
  int64_t size = 0;
  /// Gives a batch of the one example `row`, which is copied before the next call. All must have the same types and
  /// shapes. `seed` is 0 or, in training and with `augments`, the random bits from which alone a flip or a crop must
  /// follow. What it throws passes through.
  std::function<Batch(int64_t row, uint64_t seed)> read;
  bool augments = false;
  std::vector<std::string> class_names = {};
  Metadata metadata = {};
};

/// Stacks the examples along the batch axes of the model's inputs.
REGIO_API std::unique_ptr<Dataset> callback_dataset(const Model& model, ExampleCallback examples);

}  // namespace regio
