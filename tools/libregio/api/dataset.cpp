#include "regio/dataset.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "tools/libregio/session/feeds.hpp"

namespace regio {

Dataset::~Dataset() = default;

std::optional<int64_t> batch_axis_of(const std::vector<TensorSpec>& inputs, const std::string& name, size_t count,
                                     const Shape& shape) {
  const bool is_lone = count == 1 && inputs.size() == 1;
  const auto input = is_lone ? inputs.begin() : std::ranges::find(inputs, name, &TensorSpec::name);
  const std::optional<int64_t> axis = input != inputs.end() ? input->batch_axis : 0;
  return axis < std::ssize(shape) ? axis : std::nullopt;
}

TensorDataset::TensorDataset(Batch examples, std::vector<std::string> class_names)
    : TensorDataset(std::vector<TensorSpec>(), std::move(examples), std::move(class_names)) {}

TensorDataset::TensorDataset(const Model& model, Batch examples, std::vector<std::string> class_names)
    : TensorDataset(model.inputs(), std::move(examples), std::move(class_names)) {}

TensorDataset::TensorDataset(const std::vector<TensorSpec>& specs, Batch examples, std::vector<std::string> class_names)
    : examples_(std::move(examples)), class_names_(std::move(class_names)) {
  if (examples_.labels.rank() == 0) fail("the labels are one number, but need a first axis of examples");
  const bool is_unlabelled = lacks_labels(examples_);
  for (const auto& [name, tensor] : examples_.inputs) {
    const std::optional<int64_t> axis = batch_axis_of(specs, name, examples_.inputs.size(), tensor.shape());
    if (!axis) continue;
    batch_axes_[name] = *axis;
    if (is_unlabelled && batch_axes_.size() == 1) examples_.labels = Tensor(DType::Float32, {tensor.shape()[*axis], 0});
    const int64_t rows = examples_.labels.shape()[0];
    if (tensor.shape()[*axis] == rows) continue;
    fail("\"{}\" has shape {}, but its axis {} must count the labels' {} examples", name, to_string(tensor.shape()),
         *axis, rows);
  }
}

int64_t TensorDataset::size() const { return examples_.labels.shape()[0]; }

Batch TensorDataset::read(std::span<const int64_t> rows, std::optional<uint64_t> /*augmentation*/) {
  Batch batch{examples_.inputs, read_labels(rows)};
  for (const auto& [name, axis] : batch_axes_) batch.inputs[name] = take_rows(examples_.inputs.at(name), rows, axis);
  return batch;
}

Tensor TensorDataset::read_labels(std::span<const int64_t> rows) { return take_rows(examples_.labels, rows); }

}  // namespace regio
