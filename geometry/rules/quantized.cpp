// Quantised operators. They compute in floats, and hand those on beside the integers (Slot::real), so that a gradient
// passes straight through each rounding.
#include <cmath>

#include "core/convert.hpp"
#include "geometry/rules/common.hpp"

namespace regio::rules {
namespace {

Slot with_real(Value integers, Value real) {
  Slot slot(integers);
  slot.real = real;
  return slot;
}

/// An integer input, in a type to compute with.
Value number_input(const Rule& r, size_t number, DType type) {
  const Value integers = r.integer_input(number);
  return cast(is_float(type) && r.slot(number).real ? r.slot(number).real : integers, type);
}

/// Rounds and saturates. The gradient passes where nothing saturates.
Slot quantize(Value scaled, Value zero_point, DType type) {
  if (is_float(type) || type == DType::Bool || element_bytes(type) > 2) {
    fail(ErrorKind::Unsupported, "cannot quantise to {}, only to integers of 8 or 16 bits", to_string(type));
  }
  const double count = std::ldexp(1, 8 * static_cast<int>(element_bytes(type)));
  const double least = is_unsigned(type) ? 0 : -count / 2;
  const double most = least + count - 1;
  Value y = with_gradient(apply(Op::Round, {scaled}), {scaled}, [](Value dy) { return Values{dy}; });
  if (zero_point) y = y + cast(zero_point, y.dtype());
  y = select(less(y, least), least, select(less(most, y), most, y));
  return with_real(cast(y, type), y);
}

/// A scale or zero point for the whole tensor, or for each entry of `axis`, ready to broadcast.
Value per_axis(Value parameter, const Shape& shape, int64_t axis) {
  if (parameter.size() == 1) return reshape(parameter, {});
  const int64_t rank = std::ssize(shape);
  if (parameter.rank() == 1) parameter = along(parameter, normalized_axis(axis, rank), rank);
  fitted(parameter, shape, "a scale or zero point");
  return parameter;
}

/// As per_axis, or for each block of the node's axis.
Value linear_parameter(const Rule& r, size_t number) {
  const Shape shape = r.input(0).shape();
  const int64_t block = r.int_attr("block_size", 0);
  if (block == 0) return per_axis(r.input(number), shape, r.int_attr("axis", 1));
  if (block < 0) fail("block_size = {} must not be negative", block);
  const int64_t axis = normalized_axis(r.int_attr("axis", 1), std::ssize(shape));
  const Value blocks = r.shaped_input(number, with_entry(shape, axis, ceil_div(shape[axis], block)));
  const Indices i = indices(blocks.shape());
  const Value repeated = raster(with_entry(i, axis, merge({i[axis], index(std::min(block, shape[axis]))})), blocks(i));
  return slice(repeated, axis, 0, shape[axis]);
}

Outputs quantize_linear_rule(Rule& r) {
  const DType computed = r.float_input(1).dtype();
  const Value scaled = cast(r.input(0), computed) / linear_parameter(r, 1);
  const DType type = r.has_input(2) ? r.input(2).dtype() : r.type_attr("output_dtype", DType::UInt8);
  const Value rounded = converted(scaled, r.type_attr("precision", r.stated_type(1))).value;
  return quantize(rounded, r.has_input(2) ? linear_parameter(r, 2) : Value(), type);
}

Outputs dequantize_linear_rule(Rule& r) {
  const DType computed = r.float_input(1).dtype();
  Value x = number_input(r, 0, computed);
  if (r.has_input(2)) x = x - cast(linear_parameter(r, 2), computed);
  const DType type = r.type_attr("output_dtype", r.stated_type(1));
  return Slot(cast(x * linear_parameter(r, 1), computed_type(type)), type);
}

Outputs dynamic_quantize_linear_rule(Rule& r) {
  const Value x = r.float_input(0);
  // With rounding as the identity, the scale cancels out of whatever dequantises the result.
  const Value fixed = stop_gradient(x);
  const Axes all = axis_range(0, x.rank());
  const Value low = minimum(reduce(Combine::Min, fixed, all, false), 0);
  const Value range = maximum(reduce(Combine::Max, fixed, all, false), 0) - low;
  const Value scale = select(equal(range, 0), 1, range) / 255;
  const Value zero_point = cast(apply(Op::Round, {clamp(-low / scale, 0, 255)}), DType::UInt8);
  return {quantize(x / scale, zero_point, DType::UInt8), scale, zero_point};
}

/// An integer input less its zero point, which may differ along `axis`.
Value centred_input(const Rule& r, size_t number, size_t zero_number, int64_t axis, DType type) {
  const Value x = number_input(r, number, type);
  return r.has_input(zero_number) ? x - per_axis(cast(r.integer_input(zero_number), type), x.shape(), axis) : x;
}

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

/// The last step of the QLinear operators. The axes are those of `total` along which each operand's scale may differ.
Slot requantize(const Rule& r, Value total, int64_t first_axis, int64_t second_axis) {
  const auto scale = [&](size_t number, int64_t axis) {
    return per_axis(cast(r.float_input(number), DType::Float32), total.shape(), axis);
  };
  const Value both = scale(1, first_axis) * scale(4, second_axis);
  return quantize(total * (both / scale(6, first_axis)), per_axis(r.input(7), total.shape(), first_axis),
                  r.input(7).dtype());
}

Outputs qlinear_matmul_rule(Rule& r) {
  const Value a = centred_input(r, 0, 2, -2, DType::Float32);
  return requantize(r, matmul(a, centred_input(r, 3, 5, -1, DType::Float32)), -2, -1);
}

Outputs qlinear_conv_rule(Rule& r) {
  const Value x = centred_input(r, 0, 2, 1, DType::Float32);
  Value total = convolve(r, x, centred_input(r, 3, 5, 0, DType::Float32));
  if (r.has_input(8))
    total = total + along(cast(r.shaped_input(8, {total.extent(1)}), DType::Float32), 1, total.rank());
  return requantize(r, total, 1, 1);
}

}  // namespace

RuleRows quantized_rules() {
  using enum Gradient;
  static constexpr RuleInfo kRows[] = {
      {"ConvInteger", 10, 4, StraightThrough, conv_integer_rule, "A Cast to floats gets the sum as taken in float32."},
      {"DequantizeLinear", 10, 3, StraightThrough, dequantize_linear_rule, "Integers of 8 bits or more."},
      {"DynamicQuantizeLinear", 11, 1, StraightThrough, dynamic_quantize_linear_rule,
       "The scale counts as a constant."},
      {"MatMulInteger", 10, 4, StraightThrough, matmul_integer_rule,
       "A Cast to floats gets the sum as taken in float32."},
      {"QLinearConv", 10, 9, StraightThrough, qlinear_conv_rule, "Sums in float32."},
      {"QLinearMatMul", 10, 8, StraightThrough, qlinear_matmul_rule, "Sums in float32."},
      {"QuantizeLinear", 10, 3, StraightThrough, quantize_linear_rule, "Integers of 8 or 16 bits."},
  };
  return kRows;
}

}  // namespace regio::rules
