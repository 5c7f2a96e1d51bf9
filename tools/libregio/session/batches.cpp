#include "tools/libregio/session/batches.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "tools/libregio/session/feeds.hpp"
#include "tools/libregio/session/name_hints.hpp"

namespace regio {
namespace {

using Dimensions = std::vector<Dimension>;

bool is_open(const Dimension& dimension) { return dimension.extent < 0; }

bool is_called_batch(const Dimension& dimension) {
  return is_open(dimension) && hints::kBatchAxis.fits(dimension.label);
}

/// One that is called so; else the first axis of an input, an open one before a fixed one.
Dimension batch_dimension(const std::vector<Dimensions>& shapes) {
  for (const Dimensions& shape : shapes) {
    if (const auto named = std::ranges::find_if(shape, is_called_batch); named != shape.end()) return *named;
  }
  for (const Dimensions& shape : shapes) {
    if (is_open(shape[0])) return shape[0];
  }
  return shapes.empty() ? Dimension{-1} : shapes[0][0];
}

/// The axis that is declared as `batch` is. Where none is, an open first axis under another label still counts
/// examples, unless that label stands for a later axis somewhere, as a length does.
std::optional<int64_t> batch_axis_in(const Dimensions& shape, const Dimension& batch,
                                     const std::vector<Dimensions>& all) {
  std::vector<int64_t> alike;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const bool same =
        is_open(batch) ? is_open(shape[axis]) && shape[axis].label == batch.label : shape[axis].extent == batch.extent;
    if (same) alike.push_back(axis);
  }
  if (!alike.empty() && (alike[0] == 0 || alike.size() == 1)) return alike[0];
  if (shape.empty() || !is_open(shape[0])) return std::nullopt;
  const std::string& label = shape[0].label;
  const bool is_length = !label.empty() && std::ranges::any_of(all, [&](const Dimensions& other) {
    return std::any_of(other.begin() + 1, other.end(), [&](const Dimension& later) { return later.label == label; });
  });
  return is_length ? std::nullopt : std::optional<int64_t>(0);
}

}  // namespace

BatchLayout declared_batch_layout(const Graph& graph) {
  std::vector<Dimensions> shapes;
  for (const Port* port : required_inputs(graph)) {
    if (port->shape && !port->shape->empty()) shapes.push_back(*port->shape);
  }
  const Dimension batch = batch_dimension(shapes);
  BatchLayout layout{.fixed_size = std::max<int64_t>(batch.extent, 0)};
  for (const Port& port : graph.inputs) {
    layout.input_axes[port.name] = port.shape ? batch_axis_in(*port.shape, batch, shapes) : 0;
  }
  return layout;
}

std::optional<int64_t> BatchLayout::axis_of(const std::string& name, int64_t rank) const {
  const auto found = input_axes.find(name);
  const std::optional<int64_t> axis = found != input_axes.end() ? found->second : 0;
  return axis < rank ? axis : std::nullopt;
}

int64_t BatchLayout::rows_of(const Tensors& inputs) const {
  for (const auto& [name, tensor] : inputs) {
    if (const auto axis = axis_of(name, tensor.rank())) return tensor.shape()[*axis];
  }
  return 1;
}

void BatchLayout::require_rows(const Tensors& inputs, int64_t rows, const char* source) const {
  for (const auto& [name, tensor] : inputs) {
    const std::optional<int64_t> axis = axis_of(name, tensor.rank());
    if (!axis || tensor.shape()[*axis] == rows) continue;
    fail("input \"{}\" has {} examples on axis {}, but {} {}", name, tensor.shape()[*axis], *axis, source, rows);
  }
}

Tensors MicroBatch::of_inputs(const BatchLayout& layout, const Tensors& inputs) const {
  std::vector<int64_t> picked(rows, begin);
  for (int64_t row = begin; row < end; ++row) picked[row - begin] = row;
  Tensors part = inputs;
  for (auto& [name, tensor] : part) {
    const std::optional<int64_t> axis = layout.axis_of(name, tensor.rank());
    if (!axis) continue;
    const bool is_contiguous = *axis == 0 && rows == end - begin;
    tensor = is_contiguous ? tensor.rows(begin, end) : take_rows(tensor, picked, *axis);
  }
  return part;
}

Tensor MicroBatch::of_targets(const Tensor& targets) const {
  Tensor part = targets.rows(begin, end);
  if (rows == end - begin) return part;
  Tensor padded(targets.dtype(), with_extent(targets.shape(), 0, rows));
  std::copy_n(part.data(), part.size_bytes(), padded.data());
  return padded;
}

std::vector<MicroBatch> MicroBatching::cut(int64_t rows) const {
  const int64_t each = singly ? 1 : size > 0 ? size : rows;
  std::vector<MicroBatch> parts;
  for (int64_t begin = 0; begin < rows; begin += each) {
    const int64_t end = std::min(rows, begin + each);
    parts.push_back({begin, end, pads ? size : end - begin});
  }
  return parts;
}

}  // namespace regio
