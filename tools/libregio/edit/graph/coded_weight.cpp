#include "tools/libregio/edit/graph/coded_weight.hpp"

#include <algorithm>
#include <cmath>

#include "core/arithmetic.hpp"
#include "core/convert.hpp"
#include "core/text.hpp"

namespace regio {
namespace {

/// The code that starts at this bit, the lowest bits first.
int32_t packed_code(const Tensor& bytes, int64_t bit, int64_t bits) {
  return (static_cast<int32_t>(bytes.data()[bit / 8]) >> (bit % 8)) & ((1 << bits) - 1);
}

void require_packed_size(const Tensor& bytes, int64_t size_bits) {
  if (bytes.size_bytes() * 8 != size_bits) fail("its packed codes do not fit its attributes");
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
    read_blocks(*node, zeros);
  } else {
    packed_bits_ = is_four_bit(stored_.dtype()) ? 4 : 0;
    zeros_ = zeros != nullptr ? zeros->to_vector<float>() : std::vector<float>{0};
  }
  const int64_t groups =
      block_ > 0 ? element_count(shape_) / shape_[axis_] * ceil_div(shape_[axis_], block_) : shape_[axis_];
  for (std::vector<float>* list : {&scales_, &zeros_}) {
    if (list->size() == 1) *list = std::vector<float>(groups, list->front());
    if (std::ssize(*list) != groups) fail("the scales of weight \"{}\" do not fit its shape", layer.weight.name);
  }
}

void CodedWeight::read_blocks(const Node& node, const Tensor* zeros) {
  packed_bits_ = int_attribute(node, "bits", 4);
  block_ = int_attribute(node, "block_size", 0);
  if (block_ < 8 || packed_bits_ < 1 || 8 % packed_bits_ != 0) fail("its blocks are of no known size");
  const int64_t blocks = ceil_div(inputs_, block_);
  inputs_first_ = false;
  shape_ = {outputs_, blocks * block_};
  axis_ = 1;
  require_packed_size(stored_, element_count(shape_) * packed_bits_);
  if (zeros == nullptr) {
    zeros_ = {static_cast<float>(1 << (packed_bits_ - 1))};
  } else if (is_float(zeros->dtype())) {
    zeros_ = zeros->to_vector<float>();
  } else {
    const int64_t row_bits = round_up(blocks * packed_bits_, 8);
    require_packed_size(*zeros, outputs_ * row_bits);
    zeros_.resize(outputs_ * blocks);
    for (int64_t k = 0; k < outputs_ * blocks; ++k)
      zeros_[k] = packed_code(*zeros, k / blocks * row_bits + k % blocks * packed_bits_, packed_bits_);
  }
}

int32_t CodedWeight::code_at(int64_t position) const {
  const DType type = stored_.dtype();
  if (packed_bits_ > 0) {
    const int32_t sign_bit = type == DType::Int4 ? 8 : 0;
    return (packed_code(stored_, position * packed_bits_, packed_bits_) ^ sign_bit) - sign_bit;
  }
  int32_t code = 0;
  convert(type, stored_.data() + position * element_bytes(type), 1, DType::Int32, &code, 1, 1);
  return code;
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
    values[element] = (static_cast<float>(code_at(code)) - zeros_[scale]) * scales_[scale];
  });
  return matrix;
}

Tensor CodedWeight::with_change(const ChangeOf& change_of) const {
  // A file may keep to seven bits so that other engines do not saturate.
  int32_t least = INT32_MAX;
  int32_t most = INT32_MIN;
  for (int64_t position = 0, count = element_count(shape_); position < count; ++position) {
    const int32_t code = code_at(position);
    least = std::min(least, code);
    most = std::max(most, code);
  }
  Tensor result = stored_.clone();
  std::span<const float> changes;
  for_each([&](int64_t element, int64_t position, int64_t scale) {
    const int64_t input = element % inputs_;
    if (input == 0) changes = change_of(element / inputs_);
    if (scales_[scale] == 0) return;
    const int32_t old = code_at(position);
    const double wanted = old + std::nearbyint(double{changes[input]} / scales_[scale]);
    const auto code = static_cast<int32_t>(std::clamp<double>(wanted, least, most));
    if (packed_bits_ > 0) {
      const int64_t bit = position * packed_bits_;
      result.data()[bit / 8] ^= static_cast<std::byte>(((code ^ old) & ((1 << packed_bits_) - 1)) << (bit % 8));
    } else if (code != old) {
      convert(DType::Int32, &code, 1, result.dtype(), result.data() + position * element_bytes(result.dtype()), 1, 1);
    }
  });
  return result;
}

}  // namespace regio
