// Products, activations and normalisations as ONNX Runtime's optimisers join them.
#include "geometry/rules/activation.hpp"

namespace regio::rules {
namespace {

Outputs fused_conv_rule(Rule& r) {
  Value y = conv(r);
  if (r.has_input(3)) y = y + r.shaped_input(3, y.shape());
  if (!r.has_attr("activation")) return y;
  const NamedActivation activation = named_activation(r.string_attr("activation"));
  std::vector<double> parameters = r.floats_attr("activation_params");
  if (std::ssize(parameters) < activation.parameters) {
    require_count("activation_params", parameters.size(), activation.parameters);
  }
  parameters.resize(2);
  return activation.function(y, parameters[0], parameters[1]);
}

Outputs fused_gemm_rule(Rule& r) {
  r.float_input(0);
  if (!r.has_attr("activation")) return gemm(r);
  const NamedActivation activation = named_activation(r.string_attr("activation"));
  const char* second = activation.name == "Selu" ? "activation_gamma" : "activation_beta";
  return activation.function(gemm(r), r.float_attr("activation_alpha", activation.alpha),
                             r.float_attr(second, activation.beta));
}

Outputs fused_matmul_rule(Rule& r) {
  const auto factor = [&](size_t number, const char* batch_flag, const char* flag) {
    Value x = r.float_input(number, 1);
    if (x.rank() == 1) return x;
    if (r.bool_attr(batch_flag)) x = move_axis(x, 0, -2);
    return r.bool_attr(flag) ? move_axis(x, -1, -2) : x;
  };
  const Value a = factor(0, "transBatchA", "transA");
  const Value y = matmul(a, factor(1, "transBatchB", "transB"));
  const double alpha = r.float_attr("alpha", 1);
  return alpha == 1 ? y : y * alpha;
}

/// An input with one entry for each feature of `x`.
Value per_feature(const Rule& r, size_t number, Value x) { return r.shaped_input(number, {x.extent(-1)}); }

Value plus_optional_bias(const Rule& r, size_t number, Value x) {
  return r.has_input(number) ? x + per_feature(r, number, x) : x;
}

Outputs bias_gelu_rule(Rule& r) { return apply(Op::Gelu, {plus_optional_bias(r, 1, r.float_input(0))}); }

Outputs fast_gelu_rule(Rule& r) { return fast_gelu(plus_optional_bias(r, 1, r.float_input(0))); }

Outputs quick_gelu_rule(Rule& r) {
  const Value x = r.float_input(0);
  const double alpha = r.float_attr("alpha", 1.702F);
  return x * sigmoid(alpha == 1 ? x : x * alpha);
}

double fused_epsilon(const Rule& r) { return r.float_attr("epsilon", 1e-12F); }

/// The input plus the skip connection and a bias.
Value residual_sum(const Rule& r, size_t bias_number) {
  const Value x = r.float_input(0, 1);
  return plus_optional_bias(r, bias_number, x + fitted(r.input(1), x.shape(), "skip"));
}

Outputs skip_layer_normalization_rule(Rule& r) {
  const Value x = residual_sum(r, 4);
  const Standardized standard = standardize(x, {-1}, fused_epsilon(r));
  const Value y = plus_optional_bias(r, 3, standard.value * per_feature(r, 2, x));
  return {y, Slot(standard.mean, x.dtype()), Slot(standard.inverse_deviation, x.dtype()), x};
}

Outputs skip_simplified_layer_normalization_rule(Rule& r) {
  const Value x = residual_sum(r, 3);
  const Value inverse = inverse_rms(x, {-1}, fused_epsilon(r));
  const Value no_mean = full(r.builder(), inverse.shape(), 0, x.dtype());
  return {x * inverse * per_feature(r, 2, x), Slot(no_mean, x.dtype()), Slot(inverse, x.dtype()), x};
}

Outputs embed_layer_normalization_rule(Rule& r) {
  const Value ids = r.integer_input(0, 2, 2);
  const auto embedded = [&](size_t table, Value rows) { return gather(r.float_input(table, 2, 2), rows, 0); };
  const Value words = embedded(2, ids);
  const Value positions = r.has_input(8) ? r.integer_input(8, 2, 2) : iota(r.builder(), ids.extent(1));
  Value x = words + fitted(embedded(3, positions), words.shape(), "the position embedding");
  if (r.has_input(1)) x = x + fitted(embedded(4, r.integer_input(1, 2, 2)), words.shape(), "the segment embedding");
  const Value y = standardize(x, {-1}, fused_epsilon(r)).value * per_feature(r, 5, x) + per_feature(r, 6, x);
  const Value lengths = r.has_input(7) ? sum(cast(equal(r.shaped_input(7, ids.shape()), 1), DType::Int32), {1}, false)
                                       : full(r.builder(), {ids.extent(0)}, 0, DType::Int32);
  return {y, lengths, x};
}

}  // namespace

RuleRows fused_rules() {
  using enum Gradient;
  static constexpr RuleInfo kRows[] = {
      {"com.microsoft.BiasGelu", 1, ".b", Yes, bias_gelu_rule},
      {"com.microsoft.EmbedLayerNormalization", 1, "..tttgb..", Yes, embed_layer_normalization_rule,
       "epsilon mask_index_type"},
      {"com.microsoft.FastGelu", 1, ".b", Yes, fast_gelu_rule},
      {"com.microsoft.FusedConv", 1, "xwb.", Yes, fused_conv_rule,
       "activation activation_params auto_pad dilations group kernel_shape pads strides"},
      {"com.microsoft.FusedGemm", 1, "xwb", Yes, fused_gemm_rule,
       "activation activation_alpha activation_beta activation_gamma alpha beta transA transB"},
      {"com.microsoft.FusedMatMul", 1, "xw", Yes, fused_matmul_rule, "alpha transA transB transBatchA transBatchB"},
      {"com.microsoft.Gelu", 1, 1, Yes, bias_gelu_rule},
      {"com.microsoft.QuickGelu", 1, 1, Yes, quick_gelu_rule, "alpha"},
      {"com.microsoft.SkipLayerNormalization", 1, "..gbb", Yes, skip_layer_normalization_rule, "epsilon"},
      {"com.microsoft.SkipSimplifiedLayerNormalization", 1, "..gb", Yes, skip_simplified_layer_normalization_rule,
       "epsilon"},
  };
  return built_rows<kRows>();
}

}  // namespace regio::rules
