// Operators of other domains, each beside the same computation in ONNX's own.
#include "tests/rules/gradient_cases.hpp"

namespace regio::test {
namespace {

GradientCase beside(const std::string& nodes, const std::string& spelt_out, const Tensors& inputs) {
  return {nodes, inputs, kNewestOpset, spelt_out};
}

GradientCases fused_layer_cases() {
  const Tensors biased{{"x", uniform({2, 3})}, {"b", uniform({3})}};
  const Tensors residual{
      {"x", uniform({2, 2, 3})}, {"s", uniform({1, 2, 3})}, {"g", uniform({3})}, {"b", uniform({3})}};
  return {
      beside("y = com.microsoft.FusedConv<activation='Clip', activation_params=[-0.5, 1.0]>(x, w, b, z)",
             "c = Conv(x, w, b) s = Add(c, z) y = Clip(s, -0.5, 1.0)",
             {{"x", uniform({1, 2, 5})}, {"w", uniform({2, 2, 2})}, {"b", uniform({2})}, {"z", uniform({1, 2, 4})}}),
      beside("y = com.microsoft.FusedGemm<transB=1, activation='LeakyRelu', activation_alpha=0.25>(x, x, 0.1)",
             "p = Gemm<transB=1>(x, x, 0.1) y = LeakyRelu<alpha=0.25>(p)", {{"x", uniform({4, 2})}}),
      beside("y = com.microsoft.FusedMatMul<transBatchA=1, transB=1, alpha=0.5>(a, b)",
             "l = Transpose<perm=[1, 0, 2]>(a) r = Transpose<perm=[0, 2, 1]>(b) p = MatMul(l, r) y = Mul(p, 0.5)",
             {{"a", uniform({3, 2, 2})}, {"b", uniform({2, 4, 2})}}),
      beside("y = com.microsoft.BiasGelu(x, b) y1 = com.microsoft.FastGelu(x, b) y2 = com.microsoft.Gelu(x) "
             "y3 = com.microsoft.QuickGelu(x)",
             "z = Add(x, b) y = Gelu(z) y1 = Gelu<approximate='tanh'>(z) y2 = Gelu(x) y3 = Swish<alpha=1.702>(x)",
             biased),
      beside("y = SimplifiedLayerNormalization(x, b)", "y = RMSNormalization(x, b)", biased),
      beside("y, _, _, y1 = com.microsoft.SkipSimplifiedLayerNormalization(x, s, g, b)",
             "t = Sum(x, s, b) y = RMSNormalization<epsilon=1.0e-12>(t, g) y1 = Identity(t)", residual),
      beside("y = com.microsoft.SkipLayerNormalization(x, s, g, b, g)",
             "t = Sum(x, s, g) y = LayerNormalization<epsilon=1.0e-12>(t, g, b)", residual),
      beside("y, n = com.microsoft.EmbedLayerNormalization(ids, mask, w, p, s, g, b, mask) l = Cast<to=11>(n) "
             "y1 = Identity(l)",
             "e = Gather(w, ids) f = Gather(p, [0, 1, 2]) h = Gather(s, mask) t = Sum(e, f, h) "
             "y = LayerNormalization<epsilon=1.0e-12>(t, g, b) y1 = Identity([2.0])",
             {{"ids", ints({1, 3}, {3, 1, 0})},
              {"mask", ints({1, 3}, {1, 1, 0})},
              {"w", uniform({4, 3})},
              {"p", uniform({4, 3})},
              {"s", uniform({2, 3})},
              {"g", uniform({3})},
              {"b", uniform({3})}}),
  };
}

GradientCases fused_attention_cases() {
  const Tensors grouped{{"q", uniform({1, 2, 4})},
                        {"k", uniform({1, 2, 2})},
                        {"v", uniform({1, 2, 2})},
                        {"pk", uniform({1, 1, 3, 2})},
                        {"pv", uniform({1, 1, 3, 2})}};
  Tensors rotary = grouped;
  rotary.insert({{"cos", uniform({5, 1})}, {"sin", uniform({5, 1})}});
  const std::string gqa = "com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1";
  const std::string plain = "Attention<q_num_heads=2, kv_num_heads=1";
  return {
      beside("y = com.microsoft.RotaryEmbedding<interleaved=1>(x, [1], cos, sin)",
             "at = Reshape([1, 2], [1, 2]) y = RotaryEmbedding<interleaved=1, num_heads=2>(x, cos, sin, at)",
             {{"x", uniform({1, 2, 8})}, {"cos", uniform({3, 2})}, {"sin", uniform({3, 2})}}),
      beside("all = Concat<axis=2>(q, k, v) y, y1, y2 = " + gqa + ", do_rotary=1>(all, _, _, pk, pv, [4], 5, cos, sin)",
             "at = Reshape([3, 4], [1, 2]) rq = RotaryEmbedding<num_heads=2>(q, cos, sin, at) "
             "rk = RotaryEmbedding<num_heads=1>(k, cos, sin, at) y, y1, y2 = " +
                 plain + ", is_causal=1>(rq, rk, v, _, pk, pv)",
             rotary),
      // A buffer of three slots, of which one is in use.
      beside("y = " + gqa + ", softcap=0.5, local_window_size=2>(q, k, v, pk, pv, [2], 3)",
             "a = Slice(pk, [0], [1], [2]) b = Slice(pv, [0], [1], [2]) m = Reshape(bool:[1, 1, 0, 0, 1, 1], [2, 3]) "
             "y = " +
                 plain + ", softcap=0.5>(q, k, v, m, a, b)",
             grouped),
      // A sink is a key of zeros whose value is zero.
      beside("y = " + gqa + ">(q, k, k, _, _, [1], 2, _, _, _, _, sink)",
             "none = Reshape([0.0, 0], [1, 1, 1, 2]) s = Reshape(sink, [2, 1, 1]) m = Pad(s, [0, 0, 0, 0, 0, 2]) y = " +
                 plain + ", is_causal=1>(q, k, k, m, none, none)",
             {{"q", uniform({1, 2, 4})}, {"k", uniform({1, 2, 2})}, {"sink", uniform({2})}}),
      beside("y, y1, y2 = com.microsoft.MultiHeadAttention<num_heads=1, unidirectional=1>(k, k, v, b, m, _, pk, pv)",
             "bq, bk, bv = Split<num_outputs=3>(b) q = Add(k, bq) kb = Add(k, bk) vb = Add(v, bv) seen = Cast<to=9>(m) "
             "y, y1, y2 = Attention<q_num_heads=1, kv_num_heads=1, is_causal=1>(q, kb, vb, seen, pk, pv)",
             {{"k", uniform({1, 2, 2})},
              {"v", uniform({1, 2, 2})},
              {"b", uniform({6})},
              {"m", ints({1, 3}, {0, 1, 1})},
              {"pk", uniform({1, 1, 1, 2})},
              {"pv", uniform({1, 1, 1, 2})}}),
      beside("y, y1 = com.microsoft.CausalConvWithState<dilation=2, ndim=1>(x, w, b)",
             "y = Conv<group=2, dilations=[2], pads=[4, 0]>(x, w, b) y1 = Pad(x, [0, 0, 1, 0, 0, 0])",
             {{"x", uniform({1, 2, 3})}, {"w", uniform({2, 1, 3})}, {"b", uniform({2})}}),
      beside("y = com.microsoft.Attention<num_heads=2, qkv_hidden_sizes=[2, 2, 4]>(x, w, b, [3, 2])",
             "p = MatMul(x, w) s = Add(p, b) q, k, v = Split<axis=2>(s, [2, 2, 4]) "
             "y = Attention<q_num_heads=2, kv_num_heads=2>(q, k, v, _, _, _, [3, 2])",
             {{"x", uniform({2, 3, 2})}, {"w", uniform({2, 8})}, {"b", uniform({8})}}),
  };
}

GradientCases classical_cases() {
  const Tensors x{{"x", uniform({2, 3}, 0.2, 1)}};
  const std::string linear = "w = Reshape([1.0, -2, 0.5, 0, 1, 2], [2, 3]) s = Gemm<transB=1>(x, w, [1.0, -1]) ";
  const std::string fitted = "coefficients=[1.0, -2, 0.5, 0, 1, 2], intercepts=[1.0, -1]";
  return {
      beside("y = ai.onnx.ml.Scaler<offset=[1.0, 2, 3], scale=[0.5]>(x)", "c = Sub(x, [1.0, 2, 3]) y = Mul(c, 0.5)", x),
      beside("y = ai.onnx.ml.Normalizer<norm='L2'>(x) y1 = ai.onnx.ml.Normalizer(x)",
             "y = LpNormalization(x) m = ReduceMax(x, [1]) y1 = Div(x, m)", x),
      beside("b = ai.onnx.ml.Binarizer<threshold=0.5>(x) y = Mul(b, x)", "y = ThresholdedRelu<alpha=0.5>(x)", x),
      beside("kept = Where(bool:[1, 0, 1], x, [nan]) "
             "y = ai.onnx.ml.Imputer<replaced_value_float=nan, imputed_value_floats=[7.0, 8, 9]>(kept)",
             "y = Where(bool:[1, 0, 1], x, 8.0)", x),
      beside("y = ai.onnx.ml.LinearRegressor<targets=2, " + fitted + ">(x)", linear + "y = Identity(s)", x),
      beside("label, p = ai.onnx.ml.LinearClassifier<classlabels_ints=[4, 7], post_transform='SOFTMAX', " + fitted +
                 ">(x) y = ai.onnx.ml.ZipMap<classlabels_int64s=[4, 7]>(p)",
             linear + "y = Softmax(s)", x),
      beside("y = ai.onnx.ml.ArrayFeatureExtractor(x, [2, 0])", "y = Gather<axis=1>(x, [2, 0])", x),
      beside("y = ai.onnx.ml.FeatureVectorizer<inputdimensions=[2, 4]>(x, x)",
             "a = Pad(x, [0, 0, 0, -1]) b = Pad(x, [0, 0, 0, 1]) y = Concat<axis=1>(a, b)", x),
  };
}

}  // namespace

GradientCases other_domain_cases() {
  GradientCases cases;
  for (const auto group : {fused_layer_cases, fused_attention_cases, classical_cases}) {
    for (const GradientCase& one : group()) cases.push_back(one);
  }
  return cases;
}

}  // namespace regio::test
