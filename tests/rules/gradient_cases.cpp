#include "tests/rules/gradient_cases.hpp"

#include "core/text.hpp"

namespace regio::test {
namespace {

Tensor u(const Shape& shape) { return uniform(shape); }
Tensor positive(const Shape& shape) { return uniform(shape, 0.5, 2); }

GradientCases elementwise_cases() {
  GradientCases cases;
  for (const char* op : {"Abs", "Acos", "Asin", "Asinh", "Atan", "Atanh", "Cos", "Cosh", "Erf", "Exp", "Neg", "Sin",
                         "Sinh", "Tan", "Identity"}) {
    cases.push_back({text("y = {}(x)", op), {{"x", uniform({2, 5}, -0.9, 0.9)}}});
  }
  for (const char* op : {"Acosh", "Log", "Reciprocal", "Sqrt"}) {
    cases.push_back({text("y = {}(x)", op), {{"x", uniform({7}, 1.2, 3)}}});
  }
  for (const char* op : {"Celu<alpha=0.7>",
                         "Dropout",
                         "Elu<alpha=0.7>",
                         "Gelu",
                         "Gelu<approximate='tanh'>",
                         "HardSigmoid",
                         "HardSwish",
                         "LeakyRelu",
                         "LogSoftmax<axis=0>",
                         "Mish",
                         "Relu",
                         "Selu",
                         "Shrink<bias=0.2>",
                         "Sigmoid",
                         "Softmax",
                         "Softplus",
                         "Softsign",
                         "Swish<alpha=1.5>",
                         "Tanh",
                         "ThresholdedRelu"}) {
    cases.push_back({text("y = {}(x)", op), {{"x", uniform({3, 5}, -4, 4)}}});
  }
  cases.push_back({"y = Dropout(x, 0.25, bool:1)", {{"x", u({3, 5})}}});
  for (const char* op : {"Ceil", "Floor", "Round", "Sign"}) {
    cases.push_back({text("s = {}(x) y = Mul(s, x)", op), {{"x", uniform({9}, -4, 4)}}});
  }
  for (const char* op : {"Add", "Div", "Max", "Mean", "Min", "Mod<fmod=1>", "Mod", "Mul", "Pow", "Sub", "Sum"}) {
    cases.push_back({text("y = {}(a, b)", op), {{"a", positive({2, 3, 1})}, {"b", positive({1, 3})}}});
  }
  cases.insert(
      cases.end(),
      {
          {"y = Pow(x, 2) y1 = Pow(x, 3.0) y2 = Pow(x, 0.5) y3 = Pow(x, -1) y4 = Pow(x, 1.7)", {{"x", positive({4})}}},
          {"y = Clip(x, low, high)", {{"x", uniform({20}, -3, 3)}, {"low", reals({}, {-1})}, {"high", reals({}, {1})}}},
          {"c = Less(a, b) y = Where(c, a, b)", {{"a", u({4, 1})}, {"b", u({5})}}},
          {"y = PRelu(x, s)", {{"x", u({2, 3, 4})}, {"s", u({3, 1})}}},
          {"y = Softmax<axis=1>(x)", {{"x", u({2, 3, 2})}}, 11},
          {"h = Cast<to=10>(x) y = CastLike(h, x)", {{"x", u({5})}}, kNewestOpset, "y = Identity(x)"},
          {"y = Range(a, 2.1, d)", {{"a", reals({}, {0.3})}, {"d", reals({}, {0.5})}}},
      });
  return cases;
}

GradientCases copy_cases() {
  GradientCases cases;
  for (const char* nodes : {
           "y = CenterCropPad<axes=[2, 3]>(x, [5, 3])",
           "y = Concat<axis=-2>(x, x)",
           "y = DepthToSpace<blocksize=2>(x) y1 = SpaceToDepth<blocksize=2>(x)",
           "y = Expand(x, [2, 3, 1, 1, 1])",
           "y = Flatten<axis=2>(x) y1 = Reshape(x, [0, -1, 8])",
           "y = Pad(x, [0, 1, -1, 2, 0, -2, 1, 0])",
           "y = Pad<mode='reflect'>(x, [1, 5, 2, 1], _, [2, 3]) y1 = Pad<mode='edge'>(x, [2, 3], _, [3])",
           "y = Pad<mode='wrap'>(x, [3, 30], _, [2])",
           "y = Slice(x, [-1, 1], [-9, 4], [1, 3], [-2, 2])",
           "y, unused, y1 = Split<axis=1>(x, [1, 2, 1])",
           "s = Squeeze(x, [0]) y = Unsqueeze(s, [-1, 1])",
           "y = Tile(x, [2, 1, 1, 2])",
           "y = Transpose<perm=[2, 0, 3, 1]>(x)",
           "y = Trilu(x, 1) y1 = Trilu<upper=0>(x)",
           "y = Gather<axis=1>(x, [3, 0, -1]) y1 = Gather<axis=3>(x, -2)",
           "y = Compress<axis=1>(x, bool:[1, 0, 1])",
           "y, i = TopK<axis=1>(x, [2]) y1 = Unique(x)",
           "y = Resize<mode='cubic', antialias=1>(x, _, _, [1, 3, 3, 2]) y1 = Resize(x, _, f32:[1, 1, 2, 1.5])",
           "y = Resize<mode='linear', axes=[3], coordinate_transformation_mode='align_corners'>(x, _, _, [7])",
           "s = SplitToSequence<keepdims=0, axis=1>(x) t = SequenceErase(s, 1) y = ConcatFromSequence<axis=1>(t)",
           "s = SequenceConstruct(x, x) y = ConcatFromSequence<axis=-1, new_axis=1>(s)",
           "s = SequenceConstruct(x) e = Exp(x) t = SequenceInsert(s, e, 0) y = SequenceAt(t, -2)",
           "s = SequenceConstruct(x, x) t = SequenceMap<body={a, b => c: c = Mul(a, b)}>(s, x) y = SequenceAt(t, 1)",
           "o = Optional(x) y = OptionalGetElement(o)",
       }) {
    cases.push_back({nodes, {{"x", u({1, 4, 2, 4})}}});
  }
  const Tensor rows = ints({2, 3}, {0, 0, -1, 2, 1, 2});
  const Tensor tuples = ints({3, 1}, {1, -1, 0});
  for (const char* reduction : {"add", "mul", "max", "min"}) {
    cases.push_back({text("y = ScatterElements<axis=1, reduction='{}'>(x, i, v)", reduction),
                     {{"x", u({2, 4})}, {"i", rows}, {"v", u({2, 3})}}});
    cases.push_back({text("y = ScatterND<reduction='{}'>(x, i, v)", reduction),
                     {{"x", u({2, 4})}, {"i", tuples}, {"v", u({3, 4})}}});
  }
  cases.insert(cases.end(),
               {
                   {"y = ScatterElements<reduction='mul'>(x, [0, 0, 1, 1, 2], v)",
                    {{"x", reals({3}, {2, 0, 3})}, {"v", reals({5}, {0, 5, 0, 7, 4})}}},
                   {"y = Scatter(x, [3, 1], v)", {{"x", u({4})}, {"v", u({2})}}, 9},
                   {"y = Pad(x, [1, 2], v)", {{"x", u({3})}, {"v", u({})}}},
                   {"y = GatherElements<axis=1>(x, i)", {{"x", u({2, 4})}, {"i", rows}}},
                   {"y = GatherND<batch_dims=1>(x, i)", {{"x", u({3, 2, 2})}, {"i", tuples}}},
                   {"y = TensorScatter<mode='circular'>(x, v, [0, 3])", {{"x", u({2, 4, 2})}, {"v", u({2, 2, 2})}}},
                   {"y = OneHot([0, -1, 5], 3, v)", {{"v", u({2})}}},
                   {"y = ReverseSequence(x, [2, 3])", {{"x", u({3, 2, 2})}}},
                   {"y = Upsample<mode='linear', scales=[1.0, 2.0]>(x)", {{"x", u({2, 3})}}, 7},
               });
  return cases;
}

GradientCases sum_cases() {
  GradientCases cases;
  for (const char* op : {"L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"}) {
    cases.push_back(
        {text("y = Reduce{0}(x, [0, -1]) y1 = Reduce{0}<keepdims=0>(x, [1])", op), {{"x", positive({2, 3, 2})}}});
  }
  for (const char* op : {"AveragePool", "LpPool<p=3, ", "MaxPool"}) {
    cases.push_back({text("y = {}{}kernel_shape=[3, 2], strides=[2, 1], pads=[1, 0, 1, 1], ceil_mode=1>(x)", op,
                          op[0] == 'L' ? "" : "<"),
                     {{"x", u({1, 2, 4, 3})}}});
  }
  cases.insert(
      cases.end(),
      {
          {"y = GlobalAveragePool(x) y1 = GlobalMaxPool(x) y2 = GlobalLpPool(x)", {{"x", u({2, 2, 3, 2})}}},
          {"p, i = MaxPool<kernel_shape=[2], strides=[2]>(x) y = MaxUnpool<kernel_shape=[2], strides=[2]>(p, i)",
           {{"x", u({2, 2, 4})}}},
          {"y = CumSum<reverse=1, exclusive=1>(x, 1) y1 = CumProd(x, -1)", {{"x", u({2, 7})}}},
          {"y = MatMul(a, b)", {{"a", u({2, 1, 2, 3})}, {"b", u({2, 3, 2})}}},
          {"y = Gemm<transA=1, transB=1, alpha=0.5, beta=2.0>(a, b, c)",
           {{"a", u({3, 2})}, {"b", u({4, 3})}, {"c", u({2, 1})}}},
          {"y = Einsum<equation='...ij,jk,k->i...'>(a, b, c)", {{"a", u({2, 2, 3})}, {"b", u({3, 2})}, {"c", u({2})}}},
          {"y = Einsum<equation='iij->ji'>(a) y1 = Einsum<equation='iij,kkj'>(a, a)", {{"a", u({3, 3, 2})}}},
          {"y = Det(x)", {{"x", u({2, 4, 4})}}},
          {"y = Det(x)", {{"x", reals({3, 3}, {0, 1, 2, 0, 3, 4, 0, 5, 7})}}},
          {"y = Conv<group=2, strides=[2, 1], dilations=[1, 2], pads=[1, 0, 0, 2]>(x, w, b)",
           {{"x", u({1, 4, 4, 3})}, {"w", u({2, 2, 2, 2})}, {"b", u({2})}}},
          {"y = ConvTranspose<group=2, strides=[2], pads=[1, 0], output_padding=[1]>(x, w, b)",
           {{"x", u({2, 4, 3})}, {"w", u({4, 2, 3})}, {"b", u({4})}}},
          {"y = Col2Im<pads=[0, 1, 0, 0]>(x, [3, 2], [2, 2])", {{"x", u({1, 8, 4})}}},
          {"y = DFT(x, 5) y1 = DFT<inverse=1>(x) y2 = DFT<inverse=1, onesided=1>(x)", {{"x", u({2, 4, 2})}}},
          {"y = STFT(x, 2, w)", {{"x", u({1, 9, 1})}, {"w", u({4})}}},
      });
  return cases;
}

GradientCases layer_cases() {
  const Tensors channels{{"x", u({2, 4, 3})}, {"g", u({4})}, {"b", u({4})}};
  const Tensors statistics{{"x", u({3, 2, 2})}, {"g", u({2})}, {"b", u({2})}, {"m", u({2})}, {"v", positive({2})}};
  const Tensors scores{{"x", u({3, 4, 2})}, {"t", ints({3, 2}, {0, 3, -7, 1, 1, 2})}, {"w", positive({4})}};
  const auto recurrent = [](int64_t gates) {
    return Tensors{{"x", u({5, 2, 2})},
                   {"w", u({2, 2 * gates, 2})},
                   {"r", u({2, 2 * gates, 2})},
                   {"b", u({2, 4 * gates})},
                   {"h", u({2, 2, 2})}};
  };
  Tensors lstm = recurrent(4);
  lstm.insert({{"c", u({2, 2, 2})}, {"p", u({2, 6})}});
  GradientCases cases{
      {"y = BatchNormalization(x, g, b, m, v)", statistics},
      {"y, y1, y2 = BatchNormalization<training_mode=1>(x, g, b, m, v)", statistics},
      {"y = GroupNormalization<num_groups=2>(x, g, b) y1 = InstanceNormalization(x, g, b)", channels},
      {"m = Reshape(x, [2, 2, 12]) y = InstanceNormalization(m, g, b)",
       {{"x", u({2, 4, 2, 3})}, {"g", u({2})}, {"b", u({2})}}},
      {"y, y1, y2 = LayerNormalization<axis=1, stash_type=11>(x, g, b) y3 = RMSNormalization(x, g)",
       {{"x", u({2, 2, 3})}, {"g", u({2, 3})}, {"b", u({3})}}},
      {"y = LRN<size=4, alpha=0.5>(x) y1 = LpNormalization(x) y2 = LpNormalization<p=1, axis=1>(x)",
       {{"x", u({1, 5, 2})}}},
      {"y = MeanVarianceNormalization(x)", {{"x", u({2, 2, 2, 2})}}},
      {"y = NegativeLogLikelihoodLoss<ignore_index=-7>(x, t, w)", scores},
      {"y, y1 = SoftmaxCrossEntropyLoss<ignore_index=-7, reduction='none'>(x, t, w)", scores},
      {"y, y1, y2 = Attention<is_causal=1, softcap=2.0>(q, k, v, m, p, p)",
       {{"q", u({1, 4, 2, 2})},
        {"k", u({1, 2, 2, 2})},
        {"v", u({1, 2, 2, 2})},
        {"m", u({2, 3})},
        {"p", u({1, 2, 1, 2})}}},
      {"y = Attention<q_num_heads=2, kv_num_heads=2>(x, x, x, _, _, _, [2, 0])", {{"x", u({2, 3, 4})}}},
      {"y = Attention<q_num_heads=2, kv_num_heads=2, left_window_size=1, is_causal=1>(x, x, x, _, _, _, [3, 2])",
       {{"x", u({2, 3, 4})}}},
      {"y, y1 = CausalConvWithState<activation='silu'>(x, w, b, s)",
       {{"x", u({2, 3, 4})}, {"w", u({3, 1, 3})}, {"b", u({3})}, {"s", u({2, 3, 2})}}},
      {"y = RotaryEmbedding<rotary_embedding_dim=4, interleaved=1>(x, c, s, i)",
       {{"x", u({1, 2, 2, 6})}, {"c", u({3, 2})}, {"s", u({3, 2})}, {"i", ints({1, 2}, {2, 0})}}},
      {"y, y1 = RNN<direction='bidirectional'>(x, w, r, b, i32:[5, 2], h)", recurrent(1)},
      {"y, y1 = GRU<direction='bidirectional'>(x, w, r, b, _, h)", recurrent(3)},
      {"y, y1 = GRU<direction='bidirectional', linear_before_reset=1>(x, w, r, b, _, h)", recurrent(3)},
      {"y, y1, y2 = LSTM<direction='bidirectional'>(x, w, r, b, i32:[1, 3], h, c, p)", lstm},
      {"y = AffineGrid(t, [2, 1, 2, 3])", {{"t", u({2, 2, 3})}}},
      {"y = DeformConv<offset_group=2, pads=[1, 0, 0, 0]>(x, w, o, b, m)",
       {{"x", u({1, 2, 2, 3})},
        {"w", u({2, 2, 2, 2})},
        {"o", u({1, 16, 2, 2})},
        {"b", u({2})},
        {"m", u({1, 8, 2, 2})}}},
      {"y = RoiAlign<output_height=2, output_width=2>(x, r, [1, 0]) y1 = RoiAlign<mode='max', sampling_ratio=2>(x, r, "
       "[0, 0])",
       {{"x", u({2, 1, 4, 4})}, {"r", reals({2, 4}, {0.31, 0.72, 3.13, 2.4, 1.15, 0.26, 2.07, 3.3})}}},
      {"r = Reshape([1.0, 0.0, 1.0, 3.0, 3.0], [1, 5]) y = MaxRoiPool<pooled_shape=[2, 2]>(x, r)",
       {{"x", u({2, 2, 4, 4})}}},
      {"y = If<then_branch={=> a: a = Sin(x)}, else_branch={=> b: b = Mul(x, x)}>(bool:0)", {{"x", u({3})}}},
      {"y, y1 = Loop<body={i, go, s => go, t, s: m = Mul(s, w) t = Tanh(m)}>(3, bool:1, x)",
       {{"x", u({2})}, {"w", u({2})}}},
      {"y, y1 = Loop<body={i, go, s => go, t, s: e = Gather(w, i) m = Mul(s, e) t = Tanh(m)}>(6, bool:1, x)",
       {{"x", u({2})}, {"w", u({7, 2})}}},
      {"y, y1 = Scan<num_scan_inputs=1, scan_input_directions=[1], scan_output_axes=[1], body={s, e => t, t: t = "
       "Mul(s, e)}>(x, w)",
       {{"x", u({2})}, {"w", u({5, 2})}}},
  };
  for (const char* attributes :
       {"mode='linear'", "mode='cubic', padding_mode='border'", "padding_mode='reflection', align_corners=1"}) {
    cases.push_back({text("y = GridSample<{}>(x, g)", attributes),
                     {{"x", u({2, 2, 3, 3})}, {"g", uniform({2, 2, 2, 2}, -1.5, 1.5)}}});
  }
  return cases;
}

GradientCases quantized_cases() {
  const std::string quantize = "q = QuantizeLinear(x, 0.25, u8:100) w = Reshape(i8:[3, -2, 1, 4], [2, 2, 1]) ";
  const std::string weights = "w = Reshape([2.0, -3.0, 0.0, 3.0], [2, 2, 1]) ";  // less their zero point
  const std::string dequantize = " y = DequantizeLinear(p, 0.5, u8:128)";
  const std::string rescale = " f = Cast<to=11>(p) y = Mul(f, 0.25)";
  const Tensors x{{"x", u({2, 2, 2})}};
  return {
      {"q = QuantizeLinear(x, 0.25, i8:3) t = Transpose(q) y = DequantizeLinear(t, 0.25, i8:3)",
       {{"x", reals({2, 2}, {0.3, -40, 7.1, 40})}},
       kNewestOpset,
       "c = Clip(x, -32.75, 31.0) y = Transpose(c)"},
      {"q, s, z = DynamicQuantizeLinear(x) y = DequantizeLinear(q, s, z)", x, kNewestOpset, "y = Identity(x)"},
      {quantize + "p = MatMulInteger(q, w, u8:100, i8:1)" + rescale, x, kNewestOpset, weights + "y = MatMul(x, w)"},
      {quantize + "s = MatMulInteger(q, w, u8:100, i8:1) p = Add(s, i32:[7])" + rescale, x, kNewestOpset,
       weights + "y = MatMul(x, w)"},
      {quantize + "p = ConvInteger(q, w, u8:100, i8:1)" + rescale, x, kNewestOpset, weights + "y = Conv(x, w)"},
      {quantize + "p = QLinearMatMul(q, 0.25, u8:100, w, 1.0, i8:1, 0.5, u8:128)" + dequantize, x, kNewestOpset,
       weights + "y = MatMul(x, w)"},
      {quantize + "p = QLinearConv(q, 0.25, u8:100, w, 1.0, i8:1, 0.5, u8:128)" + dequantize, x, kNewestOpset,
       weights + "y = Conv(x, w)"},
      {"y = com.microsoft.MatMulNBits<K=2, N=2, block_size=16, bits=2>(x, u8:[7, 0, 0, 0, 12, 0, 0, 0], s)",
       {{"x", u({3, 2})}, {"s", u({2})}}},
      {"y = com.microsoft.GatherBlockQuantized<quantize_axis=0>(u8:[7, 200], [3, 0], s)", {{"s", u({1})}}},
  };
}

GradientCases quantized_contrib_cases() {
  // Whole steps, so that only the results are rounded.
  const Tensors x{{"x", reals({2, 2, 2}, {0.25, -1, 0.75, 2, -0.5, 1.25, 1, -1.5})}};
  const auto between_roundings = [&](const std::string& node, const std::string& smooth) {
    return GradientCase{"q = com.microsoft.QuantizeLinear(x, 0.25, u8:100) p = com.microsoft." + node +
                            " y = com.microsoft.DequantizeLinear(p, 0.125, u8:128)",
                        x, kNewestOpset, smooth};
  };
  const std::string in = "q, 0.25, u8:100, ";
  const std::string out = "0.125, u8:128)";
  const std::string codes = "w = Reshape(i8:[3, -2, 1, 4], [2, 2]) ";
  const std::string weights = "w = Reshape([1.0, -1.5, 0.0, 1.5], [2, 2]) ";
  const std::string quantize = codes + "q = QuantizeLinear(x, 0.25, u8:100) ";
  return {
      between_roundings("QLinearAdd(" + in + in + out, "y = Add(x, x)"),
      between_roundings("QLinearMul(" + in + in + out, "y = Mul(x, x)"),
      between_roundings("QLinearSigmoid(" + in + out, "y = Sigmoid(x)"),
      between_roundings("QLinearLeakyRelu<alpha=0.5>(" + in + out, "y = LeakyRelu<alpha=0.5>(x)"),
      between_roundings("QLinearSoftmax<axis=1, opset=13>(" + in + out, "y = Softmax<axis=1>(x)"),
      between_roundings("QLinearWhere(bool:[0, 1], " + in + "u8:3, 0.5, u8:1, " + out,
                        "y = Where(bool:[0, 1], x, 1.0)"),
      between_roundings("QLinearConcat<axis=1>(0.125, u8:128, " + in + "q, 0.25, u8:100)", "y = Concat<axis=1>(x, x)"),
      between_roundings("QLinearAveragePool<kernel_shape=[2]>(" + in + out, "y = AveragePool<kernel_shape=[2]>(x)"),
      between_roundings("QLinearGlobalAveragePool<channels_last=1>(" + in + out, "y = ReduceMean(x, [1])"),
      between_roundings("QLinearReduceMean<axes=[0], keepdims=0>(" + in + out, "y = ReduceMean<keepdims=0>(x, [0])"),
      {quantize + "a = Flatten<axis=2>(q) y = com.microsoft.QGemm<transB=1>(a, 0.25, u8:100, w, 0.5, i8:1, i32:[8, 0])",
       x, kNewestOpset, weights + "a = Flatten<axis=2>(x) y = Gemm<transB=1>(a, w, [1.0, 0])"},
      {quantize + "y = com.microsoft.MatMulIntegerToFloat(q, w, 0.25, 0.5, u8:100, i8:1)", x, kNewestOpset,
       weights + "y = MatMul(x, w)"},
      {codes + "y = com.microsoft.DynamicQuantizeMatMul(x, w, 0.5, i8:1, [1.0, 2])", x, kNewestOpset,
       weights + "y = MatMul(x, w)"},
      {"w = Reshape(i8:[3, -2, 1, 4, 0, 2, -1, 3], [1, 2, 4]) r = Reshape(i8:[2, -1, 3, 0], [1, 1, 4]) "
       "y = com.microsoft.DynamicQuantizeLSTM(x, w, r, _, _, _, _, _, [0.5], i8:[1], [0.25], i8:[0])",
       {{"x", reals({1, 2, 2}, {-1.5, 0.25, 2.484375, -0.75})}},  // 255 steps of 1/64
       kNewestOpset,
       "w = Reshape([1, -0.5, -1.5, 0.5, 0, -1, 1.5, 1], [1, 4, 2]) r = Reshape([0.5, -0.25, 0.75, 0], [1, 4, 1]) "
       "y = LSTM(x, w, r)"},
  };
}

}  // namespace

const GradientCases& gradient_cases() {
  static const GradientCases all = [] {
    reseed();
    GradientCases cases;
    for (const auto group : {elementwise_cases, copy_cases, sum_cases, layer_cases, quantized_cases,
                             quantized_contrib_cases, other_domain_cases}) {
      for (const GradientCase& one : group()) cases.push_back(one);
    }
    return cases;
  }();
  return all;
}

}  // namespace regio::test
