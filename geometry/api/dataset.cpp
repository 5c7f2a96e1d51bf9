#include "regio/dataset.hpp"

#include "core/text.hpp"
#include "geometry/train/micro_batches.hpp"

namespace regio {

Dataset::~Dataset() = default;

TensorDataset::TensorDataset(Batch examples, std::vector<std::string> class_names)
    : examples_(std::move(examples)), class_names_(std::move(class_names)) {
  if (examples_.labels.rank() == 0) fail("the labels are one number, but need a first axis of examples");
  const int64_t rows = examples_.labels.shape()[0];
  for (const auto& [name, tensor] : examples_.inputs) {
    if (tensor.rank() > 0 && tensor.shape()[0] == rows) continue;
    fail("\"{}\" has shape {}, but the labels are for {} examples", name, to_string(tensor.shape()), rows);
  }
}

int64_t TensorDataset::size() const { return examples_.labels.shape()[0]; }

Batch TensorDataset::read(std::span<const int64_t> rows, std::optional<uint64_t> /*augmentation*/) {
  Batch batch{{}, read_labels(rows)};
  for (const auto& [name, tensor] : examples_.inputs) batch.inputs[name] = take_rows(tensor, rows);
  return batch;
}

Tensor TensorDataset::read_labels(std::span<const int64_t> rows) { return take_rows(examples_.labels, rows); }

}  // namespace regio
