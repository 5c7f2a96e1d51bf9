#include "sequence_dataset.hpp"

#include <algorithm>
#include <utility>

#include "fail.hpp"
#include "tools/libregio/session/name_hints.hpp"

namespace regio::data {
namespace {

bool is_named_for(const TensorSpec& input, const hints::NameHint& hint, size_t rank) {
  return hint.fits(input.name) && input.shape && input.shape->size() == rank;
}

}  // namespace

SequenceInputs::SequenceInputs(const Request& request) {
  std::vector<std::string> others;
  for (const TensorSpec& input : request.inputs) {
    const bool is_alone = request.inputs.size() == 1;
    if (!is_alone && !mask && is_named_for(input, hints::kSequenceMask, 2)) {
      mask = input;
    } else if (!is_alone && !lengths && is_named_for(input, hints::kSequenceLengths, 1)) {
      lengths = input;
    } else {
      values = input;
      others.push_back(input.name);
    }
  }
  if (others.size() == 1) return;
  fail("each file feeds one input, beside a mask and lengths, but the model has {}. Save the examples as npz",
       others.empty() ? "none" : quoted_list(others));
}

Tensors SequenceInputs::stacked(int64_t count, size_t time_axis, int64_t width,
                                const std::function<Tensor(int64_t)>& example_at) const {
  Tensor all;
  const Tensor counted(DType::UInt8, {count, mask ? width : 0});
  const Tensor steps(DType::Int64, {count});
  for (int64_t k = 0; k < count; ++k) {
    const Tensor whole = example_at(k);
    const Tensor example = with_extent(whole, time_axis, width).cast(values.type.value_or(DType::Float32));
    Shape shape = example.shape();
    shape.insert(shape.begin(), count);
    if (k == 0) all = Tensor(example.dtype(), shape);
    std::copy_n(example.data(), example.size_bytes(), all.rows(k, k + 1).data());
    steps.values<int64_t>()[k] = std::min(whole.shape()[time_axis], width);
    if (mask) std::fill_n(&counted.values<uint8_t>()[k * width], steps.values<int64_t>()[k], 1);
  }
  Tensors inputs{{values.name, all}};
  if (mask) inputs[mask->name] = counted.cast(mask->type.value_or(counted.dtype()));
  if (lengths) inputs[lengths->name] = steps.cast(lengths->type.value_or(steps.dtype()));
  return inputs;
}

Tensor with_extent(const Tensor& tensor, size_t axis, int64_t extent) {
  Shape shape = tensor.shape();
  const int64_t before = std::exchange(shape[axis], extent);
  if (before == extent) return tensor;
  Tensor result(tensor.dtype(), shape);
  const int64_t runs = element_count(Shape(shape.begin(), shape.begin() + axis));
  const int64_t step_bytes =
      element_count(Shape(shape.begin() + axis + 1, shape.end())) * element_bytes(tensor.dtype());
  for (int64_t run = 0; run < runs; ++run) {
    std::copy_n(tensor.data() + run * before * step_bytes, std::min(before, extent) * step_bytes,
                result.data() + run * extent * step_bytes);
  }
  return result;
}

void SequenceDataset::decode_sequences(MediaSource& source, const Request& request, const Decode& decode) {
  decode_all(source, decode);
  int64_t shortest = INT64_MAX;
  int64_t too_long = 0;
  for (int64_t row = 0; row < size(); ++row) {
    shortest = std::min(shortest, steps_of(row));
    longest_ = std::max(longest_, steps_of(row));
    too_long += fixed_length_ >= 0 && steps_of(row) > fixed_length_ ? 1 : 0;
  }
  differ_ = fixed_length_ < 0 && shortest < longest_;
  if (too_long > 0) {
    request.note(fmt::format("Cut {} of {} examples to the first {} steps, which the model takes.", too_long, size(),
                             fixed_length_));
  }
}

Batch SequenceDataset::read(std::span<const int64_t> rows, std::optional<uint64_t> /*augmentation*/) {
  return read_as(rows, true);
}

Batch SequenceDataset::read_unpadded(std::span<const int64_t> rows, std::optional<uint64_t> /*augmentation*/) {
  return read_as(rows, false);
}

Batch SequenceDataset::read_as(std::span<const int64_t> rows, bool pads) {
  Batch batch = batch_of_labels(rows);
  if (rows.empty()) return batch;
  int64_t width = 0;
  for (const int64_t row : rows) width = std::max(width, steps_of(row));
  if (pads) width = std::min(length_bucket(width), longest_);
  if (fixed_length_ >= 0) width = fixed_length_;
  batch.inputs = inputs_.stacked(std::ssize(rows), time_axis_, width, [&](int64_t k) { return decoded(rows[k]); });
  return batch;
}

}  // namespace regio::data
