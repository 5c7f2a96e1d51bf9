// ONNX's own quantised operators.
#include "geometry/rules/quantized.hpp"

#include <cmath>

#include "core/convert.hpp"
#include "geometry/rules/block_quantized.hpp"

namespace regio::rules {
namespace {

Slot with_real(Value integers, Value real) {
  Slot slot(integers);
  slot.real = real;
  return slot;
}

/// The integers themselves are read, since they take less memory than their twin, which only takes the gradient.
Value numbers_of(const Slot& integers, DType type) {
  if (!is_float(type) || !integers.real) return cast(integers.value, type);
  // The exact sums of a product have a quicker twin.
  if (element_bytes(integers.value.dtype()) > 2) return cast(integers.real, type);
  const DType twin_type = integers.real.dtype();
  return with_gradient(cast(integers.value, type), {integers.real},
                       [=](Value dy) { return Values{cast(dy, twin_type)}; });
}

/// As per_axis, or for each block of the node's axis.
Value linear_parameter(const Rule& r, size_t number) {
  const Shape shape = r.input(0).shape();
  const int64_t block = r.int_attr("block_size", 0);
  if (block == 0) return per_axis(r.input(number), shape, r.int_attr("axis", 1));
  if (block < 0) fail("block_size = {} must not be negative", block);
  const int64_t axis = normalized_axis(r.int_attr("axis", 1), std::ssize(shape));
  const Value blocks = r.shaped_input(number, with_entry(shape, axis, ceil_div(shape[axis], block)));
  return repeated_over_blocks(blocks, axis, block, shape[axis]);
}

/// DequantizeLinear's result as an encoded constant, if it is quantised in blocks and stored; or else no value.
Value stored_blocks(const Rule& r) {
  const int64_t block = r.int_attr("block_size", 0);
  if (block <= 0) return {};
  const Value codes = r.input(0);
  const int64_t axis = normalized_axis(r.int_attr("axis", 1), codes.rank());
  const Shape blocks = with_entry(codes.shape(), axis, ceil_div(codes.extent(axis), block));
  return encoded_blocks(
      {codes, r.shaped_input(1, blocks), r.has_input(2) ? r.shaped_input(2, blocks) : Value(), axis, block});
}

/// QuantizeLinear's result, which may have four bits.
DType quantized_type(const Rule& r) {
  if (r.has_input(2)) return stated_integer_type(r, 2);
  for (const DType type : {DType::UInt4, DType::Int4}) {
    if (r.int_attr("output_dtype", 0) == static_cast<int64_t>(type)) return type;
  }
  return r.type_attr("output_dtype", DType::UInt8);
}

Outputs dynamic_quantize_linear_rule(Rule& r) { return quantize_dynamically(r.float_input(0)); }

Outputs matmul_integer_rule(Rule& r) {
  const auto product = [&](DType type) {
    const Value a = centred_input(r, 0, 2, -2, type);
    return matmul(a, centred_input(r, 1, 3, -1, type));
  };
  const Value exact = product(DType::Int32);
  return with_real(exact, product(DType::Float32));
}

Outputs conv_integer_rule(Rule& r) {
  const auto product = [&](DType type) {
    const Value x = centred_input(r, 0, 2, 1, type);
    return convolve(r, x, centred_input(r, 1, 3, 0, type));
  };
  const Value exact = product(DType::Int32);
  return with_real(exact, product(DType::Float32));
}

/// The last step of the QLinear products. The axes are those of `total` along which each operand's scale may differ.
Slot requantize(const Rule& r, Value total, int64_t first_axis, int64_t second_axis) {
  const Value both = scale_input(r, 1, total, first_axis) * scale_input(r, 4, total, second_axis);
  const Value scaled = total * (both / scale_input(r, 6, total, first_axis));
  return quantize(scaled, per_axis(r.input(7), total.shape(), first_axis), r.input(7).dtype());
}

Outputs qlinear_matmul_rule(Rule& r) {
  const Value a = centred_input(r, 0, 2, -2);
  return requantize(r, matmul(a, centred_input(r, 3, 5, -1)), -2, -1);
}

Outputs qlinear_conv_rule(Rule& r) {
  const Value x = centred_input(r, 0, 2, 1);
  Value total = convolve(r, x, centred_input(r, 3, 5, 0));
  if (r.has_input(8))
    total = total + along(cast(r.shaped_input(8, {total.extent(1)}), DType::Float32), 1, total.rank());
  return requantize(r, total, 1, 1);
}

}  // namespace

Slot quantize(Value scaled, Value zero_point, DType type) {
  const bool has_four_bits = is_four_bit(type);
  if (has_four_bits) type = is_unsigned(type) ? DType::UInt8 : DType::Int8;
  if (is_float(type) || type == DType::Bool || element_bytes(type) > 2) {
    fail(ErrorKind::Unsupported, "cannot quantise to {}, only to integers of 4, 8 or 16 bits", to_string(type));
  }
  const double count = std::ldexp(1, has_four_bits ? 4 : 8 * static_cast<int>(element_bytes(type)));
  const double least = is_unsigned(type) ? 0 : -count / 2;
  const Value zero = zero_point ? cast(zero_point, scaled.dtype()) : scaled.builder().scalar(0, scaled.dtype());
  const Value unbounded = apply(Op::Round, {scaled}) + zero;
  const Value saturated = clamp(unbounded, least, least + count - 1);
  const Value integers = cast(saturated, type);
  const Value in_range = equal(unbounded, saturated);
  const auto straight_through = [=](Value dy) { return Values{sum_to(select(in_range, dy, 0), scaled.shape())}; };
  return with_real(integers, with_gradient(cast(integers, scaled.dtype()), {scaled}, straight_through));
}

Value dequantize(const Slot& integers, Value zero_point, Value scale, DType type) {
  Value x = numbers_of(integers, type);
  if (zero_point) x = x - cast(zero_point, type);
  return scale ? x * scale : x;
}

Value per_axis(Value parameter, const Shape& shape, int64_t axis) {
  if (parameter.size() == 1) return reshape(parameter, {});
  const int64_t rank = std::ssize(shape);
  if (parameter.rank() == 1) parameter = along(parameter, normalized_axis(axis, rank), rank);
  fitted(parameter, shape, "a scale or zero point");
  return parameter;
}

Value centred_input(const Rule& r, size_t number, size_t zero_number, int64_t axis, DType type) {
  const Shape shape = r.integer_input(number).shape();
  const Value zero_point = r.has_input(zero_number) ? per_axis(r.integer_input(zero_number), shape, axis) : Value();
  return dequantize(r.slot(number), zero_point, Value(), type);
}

Value scale_input(const Rule& r, size_t number, Value scaled, int64_t axis) {
  return per_axis(cast(r.float_input(number), DType::Float32), scaled.shape(), axis);
}

Slots quantize_dynamically(Value x) {
  // With rounding as the identity, the scale cancels out of whatever dequantises the result.
  const Value fixed = stop_gradient(x);
  const Axes all = axis_range(0, x.rank());
  const Value low = minimum(reduce(Combine::Min, fixed, all, false), 0);
  const Value range = maximum(reduce(Combine::Max, fixed, all, false), 0) - low;
  const Value scale = select(equal(range, 0), 1, range) / 255;
  const Value zero_point = cast(apply(Op::Round, {clamp(-low / scale, 0, 255)}), DType::UInt8);
  return {quantize(x / scale, zero_point, DType::UInt8), scale, zero_point};
}

Outputs quantize_linear_rule(Rule& r) {
  const DType computed = r.float_input(1).dtype();
  const Value scaled = cast(r.input(0), computed) / linear_parameter(r, 1);
  const DType type = quantized_type(r);
  const Value rounded = converted(scaled, r.type_attr("precision", r.stated_type(1))).value;
  return quantize(rounded, r.has_input(2) ? linear_parameter(r, 2) : Value(), type);
}

Outputs dequantize_linear_rule(Rule& r) {
  const DType computed = r.float_input(1).dtype();
  r.integer_input(0);
  Value x = stored_blocks(r);
  if (!x)
    x = dequantize(r.slot(0), r.has_input(2) ? linear_parameter(r, 2) : Value(), linear_parameter(r, 1), computed);
  const DType type = r.type_attr("output_dtype", r.stated_type(1));
  return Slot(cast(x, computed_type(type)), type);
}

RuleRows quantized_rules() {
  using enum Gradient;
  static constexpr RuleInfo kRows[] = {
      {"ConvInteger", 10, "xwzZ Conv", StraightThrough, conv_integer_rule, kConvAttributes,
       "A Cast to floats may get the sum as taken in float32."},
      {"DequantizeLinear", 10, "rsz", StraightThrough, dequantize_linear_rule, "axis block_size output_dtype",
       "Integers; those of 4 bits as weights or from QuantizeLinear."},
      {"DynamicQuantizeLinear", 11, "r", StraightThrough, dynamic_quantize_linear_rule, "",
       "The scale counts as a constant."},
      {"MatMulInteger", 10, "xwzZ MatMul", StraightThrough, matmul_integer_rule, "",
       "A Cast to floats may get the sum as taken in float32."},
      {"QLinearConv", 10, "xszwSZyob Conv", StraightThrough, qlinear_conv_rule, kConvAttributes,
       "Some shapes sum in float32."},
      {"QLinearMatMul", 10, "xszwSZyo MatMul", StraightThrough, qlinear_matmul_rule, "", "Some shapes sum in float32."},
      {"QuantizeLinear", 10, "rsz", StraightThrough, quantize_linear_rule,
       "axis block_size output_dtype precision saturate", "Integers of 4, 8 or 16 bits."},
  };
  return built_rows<kRows>();
}

}  // namespace regio::rules
