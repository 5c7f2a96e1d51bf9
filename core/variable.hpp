#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "regio/tensor.hpp"

namespace regio {

/// A list of axes. As a layout: the axes from the outermost in memory to the innermost.
using Axes = std::vector<int64_t>;
using Strides = std::vector<int64_t>;

/// 0, 1, ... rank - 1.
Axes all_axes(int64_t rank);
/// The stride of each axis of a dense tensor; 0 for an axis of extent 1, so that equal orders give equal strides.
Strides strides_of(const Shape& shape, const Axes& layout);
/// The elements of a row-major tensor in the order of `layout`. Shares them where that order is the same.
Tensor laid_out(const Tensor& tensor, const Axes& layout);

/// A tensor that plans update in place and that lives between runs: a weight, a moment, a gradient sum.
/// The first plan that uses it chooses its layout. It takes memory when a plan first runs.
class Variable {
 public:
  /// Starts as `initial`, converted to `type`. `initial` is never written; `copied` hears when it has been read.
  Variable(Tensor initial, DType type, std::function<void(const Tensor&)> copied = {});
  /// Zeros of the type and shape of `model`, always in the same layout as it.
  static std::shared_ptr<Variable> zeros_like(const Variable& model);

  DType dtype() const { return type_; }
  const Shape& shape() const { return shape_; }
  /// A row-major copy.
  Tensor read() const;
  /// Copies from a row-major tensor of the same shape.
  void write(const Tensor& value);

  const std::optional<Axes>& layout() const { return *layout_; }
  void choose_layout(const Axes& layout);
  /// The elements in the chosen layout.
  std::byte* storage();

 private:
  DType type_;
  Shape shape_;
  std::shared_ptr<std::optional<Axes>> layout_;
  std::optional<Tensor> initial_;
  std::optional<Tensor> storage_;
  std::function<void(const Tensor&)> copied_;
};

}  // namespace regio
