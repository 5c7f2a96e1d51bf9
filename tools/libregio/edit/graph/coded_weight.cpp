#include "tools/libregio/edit/graph/coded_weight.hpp"

#include <algorithm>
#include <cmath>

#include "core/arithmetic.hpp"
#include "core/text.hpp"

namespace regio {
namespace {

/// The first `count` codes of each row of bytes, the lowest bits first.
std::vector<int32_t> unpacked_rows(const Tensor& bytes, int64_t rows, int64_t count, int64_t bits) {
  const int64_t row_bytes = ceil_div(count * bits, 8);
  if (bytes.size_bytes() != rows * row_bytes) fail("its packed codes do not fit its attributes");
  std::vector<int32_t> codes(rows * count);
  for (int64_t k = 0; k < rows * count; ++k) {
    const int64_t bit = k % count * bits;
    codes[k] = (static_cast<int32_t>(bytes.data()[k / count * row_bytes + bit / 8]) >> (bit % 8)) & ((1 << bits) - 1);
  }
  return codes;
}

/// In a layer that rounds its input by a scale of its own, the last node multiplies by that scale times the weight's.
const Tensor* scale_after(const GraphIndex& index, const Layer& layer) {
  for (const std::string& factor : index.producer(layer.result)->inputs) {
    const Node* both = index.producer(factor);
    if (!first_role_is(both, {OperandRole::Factor})) continue;
    for (const std::string& scale : both->inputs) {
      if (!index.is_activation(scale)) return index.stored_behind(scale);
    }
  }
  return nullptr;
}

}  // namespace

CodedWeight::CodedWeight(const GraphIndex& index, const Layer& layer)
    : outputs_(layer.outputs),
      inputs_(layer.inputs),
      inputs_first_(layer.stores_inputs_first()),
      stored_(*index.initializer(layer.weight.name)),
      shape_(stored_.shape()),
      axis_(inputs_first_ ? 1 : 0) {
  using enum OperandRole;
  const Node* node = index.producer(layer.node);
  const Tensor* scales = index.stored_behind(input_of(*node, WeightScale));
  if (layer.result != layer.node) scales = scale_after(index, layer);
  std::string zero = input_of(*node, WeightZero);
  for (const Node* reader : index.readers(layer.weight.name)) {
    if (!first_role_is(reader, {Rounded})) continue;
    scales = index.stored_behind(input_of(*reader, InputScale));
    zero = input_of(*reader, InputZero);
    const int64_t rank = stored_.rank();
    axis_ = (int_attribute(*reader, "axis", 1) % rank + rank) % rank;
    block_ = int_attribute(*reader, "block_size", 0);
  }
  const Tensor* zeros = index.stored_behind(zero);
  if (is_float(stored_.dtype()) || scales == nullptr || (zeros == nullptr && !zero.empty())) {
    fail(ErrorKind::Unsupported, "weight \"{}\" is not stored as integers with stored scales", layer.weight.name);
  }
  scales_ = scales->to_vector<float>();
  if (node->attributes.contains("K")) {
    unpack_blocks(*node, zeros);
  } else {
    codes_ = stored_.to_vector<int32_t>();
    zeros_ = zeros != nullptr ? zeros->to_vector<float>() : std::vector<float>{0};
  }
  const int64_t groups =
      block_ > 0 ? element_count(shape_) / shape_[axis_] * ceil_div(shape_[axis_], block_) : shape_[axis_];
  for (std::vector<float>* list : {&scales_, &zeros_}) {
    if (list->size() == 1) *list = std::vector<float>(groups, list->front());
    if (std::ssize(*list) != groups) fail("the scales of weight \"{}\" do not fit its shape", layer.weight.name);
  }
}

void CodedWeight::unpack_blocks(const Node& node, const Tensor* zeros) {
  packed_bits_ = int_attribute(node, "bits", 4);
  block_ = int_attribute(node, "block_size", 0);
  if (block_ < 8 || packed_bits_ < 1 || 8 % packed_bits_ != 0) fail("its blocks are of no known size");
  const int64_t blocks = ceil_div(inputs_, block_);
  inputs_first_ = false;
  shape_ = {outputs_, blocks * block_};
  axis_ = 1;
  codes_ = unpacked_rows(stored_, outputs_, shape_[1], packed_bits_);
  if (zeros == nullptr) {
    zeros_ = {static_cast<float>(1 << (packed_bits_ - 1))};
  } else if (is_float(zeros->dtype())) {
    zeros_ = zeros->to_vector<float>();
  } else {
    const std::vector<int32_t> points = unpacked_rows(*zeros, outputs_, blocks, packed_bits_);
    zeros_.assign(points.begin(), points.end());
  }
}

void CodedWeight::for_each(const std::function<void(int64_t, int64_t, int64_t)>& visit) const {
  const int64_t row_length = element_count(shape_) / shape_[0];
  const int64_t inner = element_count(Shape(shape_.begin() + axis_ + 1, shape_.end()));
  const int64_t extent = shape_[axis_];
  for (int64_t output = 0; output < outputs_; ++output) {
    for (int64_t input = 0; input < inputs_; ++input) {
      const int64_t code = inputs_first_ ? input * row_length + output : output * row_length + input;
      const int64_t outer = code / inner / extent;
      const int64_t along = code / inner % extent;
      const int64_t scale =
          block_ > 0 ? (outer * ceil_div(extent, block_) + along / block_) * inner + code % inner : along;
      visit(output * inputs_ + input, code, scale);
    }
  }
}

Tensor CodedWeight::decoded() const {
  Tensor matrix(DType::Float32, {outputs_, inputs_});
  const std::span<float> values = matrix.values<float>();
  for_each([&](int64_t element, int64_t code, int64_t scale) {
    values[element] = (static_cast<float>(codes_[code]) - zeros_[scale]) * scales_[scale];
  });
  return matrix;
}

Tensor CodedWeight::with_change(const Tensor& change) const {
  // A file may keep to seven bits so that other engines do not saturate.
  const auto range = std::ranges::minmax(codes_);
  const std::span<const float> changes = change.values<float>();
  std::vector<int32_t> codes = codes_;
  for_each([&](int64_t element, int64_t code, int64_t scale) {
    if (scales_[scale] == 0) return;
    const double wanted = codes[code] + std::nearbyint(double{changes[element]} / scales_[scale]);
    codes[code] = static_cast<int32_t>(std::clamp<double>(wanted, range.min, range.max));
  });
  Tensor result(stored_.dtype(), stored_.shape());
  const int64_t bits = packed_bits_ > 0 ? packed_bits_ : stored_.size_bytes() < stored_.size() ? 4 : 8;
  if (bits == 8) return Tensor::of(stored_.shape(), codes).cast(stored_.dtype());
  for (int64_t k = 0; k < std::ssize(codes); ++k) {
    result.data()[k * bits / 8] |= static_cast<std::byte>((codes[k] & ((1 << bits) - 1)) << (k * bits % 8));
  }
  return result;
}

}  // namespace regio
