#include "geometry/train/micro_batches.hpp"

#include <algorithm>
#include <utility>

#include "core/text.hpp"
#include "geometry/train/feeds.hpp"

namespace regio {

Tensor take_rows(const Tensor& tensor, std::span<const int64_t> rows) {
  Shape shape = tensor.shape();
  const int64_t available = std::exchange(shape.at(0), static_cast<int64_t>(rows.size()));
  Tensor result(tensor.dtype(), shape);
  std::byte* target = result.data();
  for (const int64_t row : rows) {
    if (row < 0 || row >= available) fail("there is no row {} among {}", row, available);
    const int64_t row_bytes = tensor.size_bytes() / available;
    target = std::copy_n(tensor.data() + row * row_bytes, row_bytes, target);
  }
  return result;
}

Tensors RowRange::of_inputs(const Tensors& inputs) const {
  Tensors part = inputs;
  for (auto& [name, tensor] : part) {
    if (tensor.rank() == 0 || tensor.shape()[0] != rows) continue;
    tensor = tensor.rows(begin, end);
    if (padded_rows == end - begin) continue;
    std::vector<int64_t> picked(padded_rows, 0);
    for (int64_t row = 0; row < end - begin; ++row) picked[row] = row;
    tensor = take_rows(tensor, picked);
  }
  return part;
}

Tensor RowRange::of_weights(const Tensor& weights) const {
  if (end - begin == rows && padded_rows == rows) return weights;
  if (weights.rank() == 0 || weights.shape()[0] != rows) {
    fail("a gradient of shape {} cannot be split along a batch of {} examples", to_string(weights.shape()), rows);
  }
  Tensor part = weights.rows(begin, end);
  if (padded_rows == end - begin) return part;
  Shape shape = weights.shape();
  shape[0] = padded_rows;
  Tensor padded(weights.dtype(), shape);
  std::copy_n(part.data(), part.size_bytes(), padded.data());
  return padded;
}

std::vector<RowRange> Split::ranges(int64_t rows) const {
  const int64_t each = micro_batch > 0 ? micro_batch : rows;
  std::vector<RowRange> parts;
  for (int64_t begin = 0; begin < rows; begin += each) {
    const int64_t end = std::min(rows, begin + each);
    parts.push_back({rows, begin, end, fixed ? each : end - begin});
  }
  return parts;
}

Split split_for(const Graph& graph) { return {fixed_batch(graph), fixed_batch(graph) > 0}; }

}  // namespace regio
