#include "core/variable.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "core/convert.hpp"
#include "core/os/pages.hpp"
#include "core/text.hpp"

namespace regio {
namespace {

constexpr int64_t kLeastSparseBytes = 4 << 20;

/// Copies, and converts, between two layouts of one shape.
void copy_between(const Tensor& source, const Axes& source_layout, const Tensor& target, const Axes& target_layout) {
  const Shape& shape = source.shape();
  const Strides from = strides_of(shape, source_layout);
  const Strides to = strides_of(shape, target_layout);
  const bool same_type = source.dtype() == target.dtype();
  if (source.size() == 0) return;
  if (source_layout == target_layout || source.size() == 1) {
    if (same_type) return void(std::memcpy(target.data(), source.data(), source.size_bytes()));
    return convert(source.dtype(), source.data(), 1, target.dtype(), target.data(), 1, source.size());
  }
  // Short runs along the target's innermost axis, with the source's order inside them, use every cache line whole.
  constexpr int64_t kRun = 32;
  Axes others = target_layout;
  std::erase_if(others, [&](int64_t axis) { return shape[axis] == 1; });
  const int64_t inner = others.back();
  others = source_layout;
  std::erase(others, inner);
  const int64_t source_width = element_bytes(source.dtype());
  const int64_t target_width = element_bytes(target.dtype());
  for (int64_t start = 0; start < shape[inner]; start += kRun) {
    const int64_t count = std::min(kRun, shape[inner] - start);
    const int64_t step = from[inner];
    Shape point(shape.size(), 0);
    int64_t read = start * step;
    int64_t written = start;
    for (int64_t left = source.size() / shape[inner]; left > 0; --left) {
      const std::byte* in = source.data() + read * source_width;
      std::byte* out = target.data() + written * target_width;
      if (same_type && source_width == 4) {
        for (int64_t i = 0; i < count; ++i) std::memcpy(out + 4 * i, in + 4 * i * step, 4);
      } else {
        convert(source.dtype(), in, step, target.dtype(), out, 1, count);
      }
      for (auto axis = others.rbegin(); axis != others.rend(); ++axis) {
        const int64_t move = ++point[*axis] < shape[*axis] ? 1 : 1 - shape[*axis];
        read += move * from[*axis];
        written += move * to[*axis];
        if (move == 1) break;
        point[*axis] = 0;
      }
    }
  }
}

}  // namespace

std::vector<int64_t> iota(int64_t count) {
  std::vector<int64_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

Strides strides_of(const Shape& shape, const Axes& layout) {
  Strides strides(shape.size());
  int64_t stride = 1;
  for (auto axis = layout.rbegin(); axis != layout.rend(); ++axis) {
    strides[*axis] = shape[*axis] == 1 ? 0 : stride;
    stride *= std::max<int64_t>(shape[*axis], 1);
  }
  return strides;
}

bool is_row_major(const Shape& shape, const Axes& layout) {
  int64_t previous = -1;
  for (const int64_t axis : layout) {
    if (shape[axis] == 1) continue;
    if (axis < previous) return false;
    previous = axis;
  }
  return true;
}

Tensor laid_out(const Tensor& tensor, const Axes& layout) {
  if (is_row_major(tensor.shape(), layout)) return tensor;
  Tensor result(tensor.dtype(), tensor.shape());
  copy_between(tensor, iota(tensor.rank()), result, layout);
  return result;
}

Variable::Variable(Tensor initial, DType type, std::function<void(const Tensor&)> copied)
    : type_(type),
      shape_(initial.shape()),
      layout_(std::make_shared<std::optional<Axes>>()),
      initial_(std::move(initial)),
      copied_(std::move(copied)) {}

std::shared_ptr<Variable> Variable::zeros(DType type, const Shape& shape) {
  auto variable = std::make_shared<Variable>(Tensor(), type);
  variable->shape_ = shape;
  variable->initial_.reset();
  return variable;
}

std::shared_ptr<Variable> Variable::zeros_like(const Variable& model) {
  std::shared_ptr<Variable> variable = zeros(model.type_, model.shape_);
  variable->layout_ = model.layout_;
  variable->is_sparse_ = model.size_bytes() >= kLeastSparseBytes;
  return variable;
}

Tensor Variable::read() const {
  Tensor result(type_, shape_);
  const Axes row_major = iota(result.rank());
  if (storage_) copy_between(*storage_, layout_->value_or(row_major), result, row_major);
  if (initial_) copy_between(*initial_, row_major, result, row_major);
  return result;
}

Tensor Variable::peek() { return lies_row_major() ? Tensor::borrow(type_, shape_, storage()) : read(); }

void Variable::write(const Tensor& value) {
  if (value.shape() != shape_) fail("expected shape {}, but got {}", to_string(shape_), to_string(value.shape()));
  const Axes row_major = iota(value.rank());
  if (storage_) return copy_between(value, row_major, *storage_, layout_->value_or(row_major));
  initial_ = value.clone();
  copied_ = nullptr;
  is_written_ = true;
}

void Variable::clear() {
  constexpr int64_t kPageBytes = 4096;
  initial_.reset();
  is_written_ = false;
  for (int64_t at = 0, end = storage_ ? size_bytes() : 0; at < end; at += kPageBytes) {
    std::byte* page = storage_->data() + at;
    const size_t count = std::min(kPageBytes, end - at);
    const bool is_zero = *page == std::byte{} && std::memcmp(page, page + 1, count - 1) == 0;
    if (!is_zero) std::memset(page, 0, count);
  }
}

void Variable::choose_layout(const Axes& layout) {
  ensure(!layout_->has_value(), "a variable's layout is chosen once");
  *layout_ = layout;
}

std::byte* Variable::storage() {
  if (storage_) return storage_->data();
  const Axes row_major = iota(static_cast<int64_t>(shape_.size()));
  if (!layout_->has_value()) choose_layout(row_major);
  Tensor elements(type_, shape_);
  if (is_sparse_) expect_sparse_use(elements.data(), elements.size_bytes());
  if (initial_) {
    copy_between(*initial_, row_major, elements, layout_->value_or(row_major));
    if (copied_) copied_(*initial_);
    initial_.reset();
  }
  return storage_.emplace(std::move(elements)).data();
}

void Variable::move_to(void* place, std::shared_ptr<const void> owner) {
  storage_ = Tensor::borrow(type_, shape_, place, std::move(owner));
}

}  // namespace regio
