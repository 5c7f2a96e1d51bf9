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

/// 0, 1, ... count - 1.
std::vector<int64_t> iota(int64_t count);
/// The stride of each axis of a dense tensor; 0 for an axis of extent 1, so that equal orders give equal strides.
Strides strides_of(const Shape& shape, const Axes& layout);
/// Whether the axes that are longer than 1 lie in their own order.
bool is_row_major(const Shape& shape, const Axes& layout);
/// The elements of a row-major tensor in the order of `layout`. Shares them where that order is the same.
Tensor laid_out(const Tensor& tensor, const Axes& layout);

/// A tensor that plans update in place and that lives between runs: a weight, a moment, a gradient sum.
/// The first plan that uses it chooses its layout. It takes memory when a plan first runs.
class Variable {
 public:
  /// Starts as `initial`, converted to `type`. `initial` is never written; `copied` hears when it has been read.
  Variable(Tensor initial, DType type, std::function<void(const Tensor&)> copied = {});
  static std::shared_ptr<Variable> zeros(DType type, const Shape& shape);
  /// Zeros of the type and shape of `model`, always in the same layout as it.
  static std::shared_ptr<Variable> zeros_like(const Variable& model);

  DType dtype() const { return type_; }
  const Shape& shape() const { return shape_; }
  int64_t size_bytes() const { return element_count(shape_) * element_bytes(type_); }
  /// Whether it holds its elements in memory of its own yet.
  bool is_allocated() const { return storage_ || is_written_; }
  /// Whether it is large and started as zeros. Its pages take no memory until they are written, so writers should leave
  /// alone what does not change: the moments of a table's rows that are never looked up.
  bool is_sparse() const { return is_sparse_; }
  /// A row-major copy.
  Tensor read() const;
  /// The elements in row-major order: its own memory where it lies so, else a copy.
  Tensor peek();
  /// Copies from a row-major tensor of the same shape.
  void write(const Tensor& value);
  /// Returns one that started as zeros to zeros. Pages that were never written stay so.
  void clear();

  const std::optional<Axes>& layout() const { return *layout_; }
  /// Whether a layout is chosen, and `storage` is in the order of `read`.
  bool lies_row_major() const { return layout() && is_row_major(shape_, layout().value_or(Axes())); }
  void choose_layout(const Axes& layout);
  /// The elements in the chosen layout.
  std::byte* storage();
  /// Frees that memory, and has its elements at `place` instead, which lives as long as `owner`.
  void move_to(void* place, std::shared_ptr<const void> owner);

 private:
  DType type_;
  Shape shape_;
  std::shared_ptr<std::optional<Axes>> layout_;
  std::optional<Tensor> initial_;
  std::optional<Tensor> storage_;
  std::function<void(const Tensor&)> copied_;
  bool is_written_ = false;
  bool is_sparse_ = false;
};

/// By name.
using Variables = std::map<std::string, std::shared_ptr<Variable>>;

}  // namespace regio
