// The quantised operators that ONNX Runtime's quantisers and optimisers write. Each decodes its operands, applies a
// float operator, and rounds the result.
#include "geometry/rules/activation.hpp"
#include "geometry/rules/quantized.hpp"

namespace regio::rules {
namespace {

/// The integer input `number`, whose scale and zero point follow it.
Value decoded_input(const Rule& r, size_t number) {
  r.integer_input(number);
  r.float_input(number + 1);
  const Value scale = r.scalar_input(number + 1);
  return dequantize(r.slot(number), r.has_input(number + 2) ? r.scalar_input(number + 2) : Value(), scale,
                    scale.dtype());
}

/// `y` quantised by the scale at input `number` and the zero point after it. Without that it has input 0's type.
Slot encoded_result(const Rule& r, Value y, size_t number) {
  const Value zero_point = r.has_input(number + 1) ? r.scalar_input(number + 1) : Value();
  return quantize(y / r.scalar_input(number), zero_point, (zero_point ? zero_point : r.input(0)).dtype());
}

template <Op kOp>
Outputs qlinear_binary_rule(Rule& r) {
  const Value a = decoded_input(r, 0);
  return encoded_result(r, apply(kOp, {a, decoded_input(r, 3)}), 6);
}

Outputs qlinear_sigmoid_rule(Rule& r) { return encoded_result(r, sigmoid(decoded_input(r, 0)), 3); }

Outputs qlinear_leaky_relu_rule(Rule& r) {
  return encoded_result(r, leaky_relu(decoded_input(r, 0), r.float_attr("alpha", 0.01)), 3);
}

Outputs qlinear_softmax_rule(Rule& r) {
  const Value x = decoded_input(r, 0);
  const int64_t axis = normalized_axis(r.int_attr("axis", -1), x.rank());
  if (r.int_attr("opset") >= 13) return encoded_result(r, softmax(x, axis), 3);
  // Softmax took all the axes from `axis` on as one.
  Shape rows = part(x.shape(), 0, axis);
  rows.push_back(element_count(part(x.shape(), axis, x.rank())));
  return encoded_result(r, reshape(softmax(reshape(x, rows), axis), x.shape()), 3);
}

Outputs qlinear_where_rule(Rule& r) {
  const Value chosen = decoded_input(r, 1);
  r.integer_input(8);
  return encoded_result(r, select(r.input(0), chosen, decoded_input(r, 4)), 7);
}

Outputs qlinear_concat_rule(Rule& r) {
  r.integer_input(1);
  // Rounding each part leaves only bytes to copy.
  Values integers;
  Values reals;
  for (size_t number = 2; integers.empty() || number < r.input_count(); number += 3) {
    const Slot rounded = encoded_result(r, decoded_input(r, number), 0);
    integers.push_back(rounded.value);
    reals.push_back(rounded.real);
  }
  Slot result(concat(integers, r.int_attr("axis")));
  result.real = concat(reals, r.int_attr("axis"));
  return result;
}

/// `pool` takes and gives images with their channels on axis 1.
Slot pooled(const Rule& r, const std::function<Value(Value)>& pool) {
  const int64_t rank = r.input(0, 3).rank();
  const int64_t channel_axis = r.bool_attr("channels_last") ? rank - 1 : 1;
  return encoded_result(r, move_axis(pool(move_axis(decoded_input(r, 0), channel_axis, 1)), 1, channel_axis), 3);
}

Outputs qlinear_average_pool_rule(Rule& r) {
  return pooled(r, [&](Value x) {
    Rule in_floats = r.with_inputs({x});
    return average_pool_rule(in_floats).slots.front().value;
  });
}

Outputs qlinear_global_average_pool_rule(Rule& r) {
  return pooled(r, [](Value x) { return mean(x, axis_range(2, x.rank()), true); });
}

Outputs qlinear_reduce_mean_rule(Rule& r) {
  const Value x = decoded_input(r, 0);
  const Axes axes = distinct_axes(r.ints_attr("axes", axis_range(0, x.rank())), x.rank());
  return encoded_result(r, mean(x, axes, r.bool_attr("keepdims", true)), 3);
}

Outputs qgemm_rule(Rule& r) {
  const bool turns_b = r.bool_attr("transB");
  r.input(0, 2, 2);
  r.input(3, 2, 2);
  const Value a = centred_input(r, 0, 2, 0);
  const Value b = centred_input(r, 3, 5, turns_b ? 0 : 1);
  Value total = matmul(r.bool_attr("transA") ? transpose(a, {1, 0}) : a, turns_b ? transpose(b, {1, 0}) : b);
  if (r.has_input(6)) {
    fitted(r.integer_input(6), total.shape(), "C");
    total = total + cast(r.input(6), DType::Float32);
  }
  const Value unit = scale_input(r, 1, total, 0) * scale_input(r, 4, total, 1) * r.float_attr("alpha", 1);
  const Value y = cast(total * unit, r.input(1).dtype());
  return r.has_input(7) ? encoded_result(r, y, 7) : Slot(y);
}

/// `a` times the weights at input 1, scaled, plus the bias. `a` is centred already.
Slot scaled_product(const Rule& r, Value a, Value a_scale, size_t scale_number, size_t zero_number) {
  const Value total = matmul(a, centred_input(r, 1, zero_number, -1));
  const Value unit =
      per_axis(cast(a_scale, DType::Float32), total.shape(), -1) * scale_input(r, scale_number, total, -1);
  const Value y = cast(total * unit, a_scale.dtype());
  const size_t bias_number = zero_number + 1;
  return r.has_input(bias_number) ? y + r.shaped_input(bias_number, {y.extent(-1)}) : y;
}

Outputs matmul_integer_to_float_rule(Rule& r) {
  return scaled_product(r, centred_input(r, 0, 4, -2), r.float_input(2), 3, 5);
}

Outputs dynamic_quantize_matmul_rule(Rule& r) {
  const Slots a = quantize_dynamically(r.float_input(0));
  return scaled_product(r, dequantize(a[0], a[2].value, Value(), DType::Float32), a[1].value, 2, 3);
}

Outputs dynamic_quantize_lstm_rule(Rule& r) {
  // Weights are [directions, inputs, gates], with a scale for each direction, or for each gate of each.
  const auto decoded_weights = [&](size_t number, size_t scale_number) {
    const Shape shape = r.integer_input(number, 3, 3).shape();
    const auto spread = [&](Value parameter) {
      parameter = parameter.rank() == 2 ? unsqueeze(parameter, 1) : parameter;
      return per_axis(parameter, shape, 0);
    };
    const Value scale = spread(r.float_input(scale_number));
    return transpose(dequantize(r.slot(number), spread(r.integer_input(scale_number + 1)), scale, scale.dtype()),
                     {0, 2, 1});
  };
  const Value weights = decoded_weights(1, 8);
  const Value recurrences = decoded_weights(2, 10);
  const auto rounded = [](Value x) {
    const Slots parts = quantize_dynamically(x);
    return dequantize(parts[0], parts[2].value, parts[1].value, x.dtype());
  };
  return lstm(r.with_inputs(with_entry(with_entry(part(r.slots(), 0, 8), 1, weights), 2, recurrences)), rounded);
}

}  // namespace

RuleRows quantized_contrib_rules() {
  using enum Gradient;
  static constexpr RuleInfo kRows[] = {
      {"com.microsoft.DequantizeLinear", 1, "rsz", StraightThrough, dequantize_linear_rule, "axis block_size"},
      {"com.microsoft.DynamicQuantizeLSTM", 1, "xwwb...gSZSZ", StraightThrough, dynamic_quantize_lstm_rule,
       "activation_alpha activation_beta activations clip direction hidden_size input_forget"},
      {"com.microsoft.DynamicQuantizeMatMul", 1, "xwSZb MatMul", StraightThrough, dynamic_quantize_matmul_rule},
      {"com.microsoft.MatMulIntegerToFloat", 1, "xwsSzZb MatMul", StraightThrough, matmul_integer_to_float_rule},
      {"com.microsoft.QGemm", 1, "xszwSZbyo Gemm", StraightThrough, qgemm_rule, "alpha transA transB"},
      {"com.microsoft.QLinearAdd", 1, "+sz+szyo Add", StraightThrough, qlinear_binary_rule<Op::Add>},
      {"com.microsoft.QLinearAveragePool", 1, ".szyo", StraightThrough, qlinear_average_pool_rule,
       "auto_pad ceil_mode channels_last count_include_pad dilations kernel_shape pads strides"},
      {"com.microsoft.QLinearConcat", 1, "yo.~", StraightThrough, qlinear_concat_rule, "axis"},
      {"com.microsoft.QLinearGlobalAveragePool", 1, ".szyo GlobalAveragePool", StraightThrough,
       qlinear_global_average_pool_rule, "channels_last"},
      {"com.microsoft.QLinearLeakyRelu", 1, ".szyo", StraightThrough, qlinear_leaky_relu_rule, "alpha"},
      {"com.microsoft.QLinearMul", 1, "*sz*szyo Mul", StraightThrough, qlinear_binary_rule<Op::Mul>},
      {"com.microsoft.QLinearReduceMean", 1, ".szyo", StraightThrough, qlinear_reduce_mean_rule, "axes keepdims"},
      {"com.microsoft.QLinearSigmoid", 1, "aszyo Sigmoid", StraightThrough, qlinear_sigmoid_rule},
      {"com.microsoft.QLinearSoftmax", 1, "aszyo Softmax", StraightThrough, qlinear_softmax_rule, "axis opset"},
      {"com.microsoft.QLinearWhere", 1, "..sz.szyo", StraightThrough, qlinear_where_rule},
      {"com.microsoft.QuantizeLinear", 1, "rsz", StraightThrough, quantize_linear_rule, "axis block_size saturate"},
  };
  return built_rows<kRows>();
}

}  // namespace regio::rules
