// Values worked out by hand, where an operator has a corner or its opsets differ, and the messages for bad nodes.
#include <cmath>
#include <complex>
#include <numbers>

#include "tests/rules/harness.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

struct ValueCase {
  const char* nodes;
  Shape shape;
  std::vector<double> values;
  int64_t opset = kNewestOpset;
};

const Tensors kOperands{{"m", reals({2, 3}, {1, 2, 3, 4, 5, 6})},
                        {"v", reals({4}, {3, 1, 3, 2})},
                        {"image", reals({1, 1, 2, 2}, {1, 2, 3, 4})}};

void check_values(const std::vector<ValueCase>& cases) {
  for (const ValueCase& one : cases) {
    INFO(one.nodes << " in opset " << one.opset);
    Tensor y;
    CHECK_NOTHROW(y = run(one.nodes, kOperands, one.opset));
    CHECK(difference(y, reals(one.shape, one.values), 1e-6) == kNoDifference);
  }
}

TEST_CASE("Each opset keeps its own meaning", "[rules][values]") {
  check_values({
      {"z = Sub(image, image) y = Softmax(z)", {1, 1, 2, 2}, {0.25, 0.25, 0.25, 0.25}, 11},
      {"z = Sub(image, image) y = Softmax(z)", {1, 1, 2, 2}, {0.5, 0.5, 0.5, 0.5}, 13},
      {"y = Add<broadcast=1, axis=0>(m, [10.0, 20.0])", {2, 3}, {11, 12, 13, 24, 25, 26}, 6},
      {"y = Slice<starts=[1], ends=[99], axes=[1]>(m)", {2, 2}, {2, 3, 5, 6}, 9},
      {"y = Pad<pads=[1, -2], value=7.0>(v)", {3}, {7, 3, 1}, 10},
      {"y = TopK<k=3>(v)", {3}, {3, 3, 2}, 9},
      {"a, b, y = Split<num_outputs=3>([1, 2, 3, 4, 5])", {1}, {5}, 18},
      {"x = Reshape([1.0, 3.0, 1.0, 3.0, 0.0, 0.0, 4.0, 4.0], [1, 4, 2]) k = Reshape(x, [1, 2, 4]) "
       "y = InstanceNormalization<epsilon=0.0>(k, [2.0, 5.0], [1.0, 0.0])",
       {1, 2, 4},
       {-1, 3, -1, 3, -5, -5, 5, 5},
       17},
      {"y = Resize<mode='linear'>([0.0, 4.0], f32:[2])", {4}, {0, 2, 4, 4}, 10},
      {"y = Resize<mode='linear'>([0.0, 4.0], f32:[], f32:[2])", {4}, {0, 1, 3, 4}, 11},
      {"x = Reshape([1.0, 3.0], [1, 2]) y = GroupNormalization<num_groups=1, epsilon=0.0>(x, [2.0], [1.0])",
       {1, 2},
       {-1, 3},
       18},
      {"x = Reshape([1.0, 3.0], [1, 2]) y = GroupNormalization<num_groups=1, epsilon=0.0>(x, [2.0, 5.0], [1.0, 0.0])",
       {1, 2},
       {-1, 5},
       21},
      {"s = Reshape([0.0, 10.0], [2]) t, y = Scan<num_scan_inputs=1, body={a, e => b, b: b = Add(a, e)}>(_, s, m)",
       {2, 3},
       {1, 3, 6, 14, 19, 25},
       8},
  });
}

TEST_CASE("Corners of copies, indices and selections", "[rules][values]") {
  check_values({
      {"y = Slice(v, [9223372036854775807], [-9223372036854775808], [0], [-3])", {2}, {2, 3}},
      {"y = Slice(v, [1], [4], [0], [4611686018427387904])", {1}, {1}},
      {"y = Pad<mode='reflect'>([1, 2, 3], [5, 0])", {8}, {2, 1, 2, 3, 2, 1, 2, 3}},
      {"y = Pad<mode='wrap'>([1, 2, 3], [-1, 3])", {5}, {2, 3, 2, 3, 2}},
      {"e = Slice(m, [0], [0]) y = Reshape<allowzero=1>(e, [3, 0])", {3, 0}, {}},
      {"y = CenterCropPad(m, [3, 2])", {3, 2}, {1, 2, 4, 5, 0, 0}},
      {"x = Reshape([1.0, 2, 0, 4, 3, 0], [1, 2, 3]) p, i = MaxPool<kernel_shape=[2], strides=[2]>(x) "
       "y = MaxUnpool<kernel_shape=[2], strides=[2]>(p, i, [1, 2, 3])",
       {1, 2, 3},
       {0, 2, 0, 4, 0, 0}},
      {"y = Trilu<upper=0>(m, -1)", {2, 3}, {0, 0, 0, 4, 0, 0}},
      {"y = EyeLike<k=1>(m)", {2, 3}, {0, 1, 0, 0, 0, 1}},
      {"y = OneHot<axis=0>([-1, 2], 2, [5.0, 7.0])", {2, 2}, {5, 5, 7, 5}},
      {"y = Shape<start=-1, end=9>(m)", {1}, {3}},
      {"y = Range(10, 3, -3)", {3}, {10, 7, 4}},
      {"y = ArgMax<select_last_index=1, keepdims=0>(v)", {}, {2}},
      {"y = Hardmax(v)", {4}, {1, 0, 0, 0}},
      {"t, y = TopK([1.0, nan, 5.0, 1.0], [4])", {4}, {1, 2, 0, 3}},
      {"a, b, y = Unique<sorted=0>(v)", {4}, {0, 1, 0, 2}},
      {"y = Unique([0.0, -1.0, -0.0, -2.0])", {3}, {-2, -1, 0}},
      {"g = Greater(m, 2.5) y = NonZero(g)", {2, 4}, {0, 1, 1, 1, 2, 0, 1, 2}},
      {"b = Reshape([0.0, 0, 2, 2, 0, 0, 2, 3, 5, 5, 6, 6], [1, 3, 4]) s = Reshape([0.5, 0.9, 0.1], [1, 1, 3]) "
       "y = NonMaxSuppression(b, s, 9, 0.5)",
       {2, 3},
       {0, 0, 1, 0, 0, 2}},
      {"y = Resize([1, 2, 3, 4, 5, 6, 7, 8, 9, 10], _, f32:[0.7])", {7}, {1, 3, 4, 5, 7, 8, 10}},
      {"x = Range(0, 30, 1) y = Resize<coordinate_transformation_mode='asymmetric', nearest_mode='floor'>(x, _, "
       "f32:[0.2])",
       {6},
       {0, 5, 10, 15, 20, 25}},
      {"y = Resize<mode='linear', coordinate_transformation_mode='align_corners'>([0.0, 1, 2, 3, 4], _, f32:[0.5])",
       {2},
       {0, 4}},
      {"y = Resize<mode='linear'>(u8:[0, 255], _, _, [4])", {4}, {0, 64, 191, 255}},
      {"g = Reshape([0.0, 0, 1, -1], [1, 1, 2, 2]) y = GridSample(image, g)", {1, 1, 1, 2}, {2.5, 0.5}},
      {"r = Reshape([0.0, 0, 0, 1, 0], [1, 5]) y = MaxRoiPool<pooled_shape=[1, 1]>(image, r)", {1, 1, 1, 1}, {2}},
      {"r = Reshape([0.0, 0, 2, 2], [1, 4]) y = RoiAlign(image, r, [0])", {1, 1, 1, 1}, {2.5}},
  });
}

TEST_CASE("Corners of arithmetic and types", "[rules][values]") {
  check_values({
      {"y = Mod([-7, 7, 6], [3, -3, -3])", {3}, {2, -2, 0}},
      {"y = Mod<fmod=1>([-7, 7], [3, -3])", {2}, {-1, 1}},
      {"y = Pow([2, 9], [3.0, 0.5])", {2}, {8, 3}},
      {"a = Add(9007199254740993, 2) y = Sub(a, 9007199254740992)", {}, {3}},
      {"y = Clip(v, 5.0, 2.0)", {4}, {2, 2, 2, 2}},
      {"y = IsInf<detect_negative=0>([inf, -inf, nan])", {3}, {1, 0, 0}},
      {"y = Softplus([-800.0, 0, 800])", {3}, {0, std::numbers::ln2, 800}},
      {"y = ReduceLogSumExp([-inf, -inf])", {1}, {-HUGE_VAL}},
      {"y = ReduceSumSquare<noop_with_empty_axes=1>(v)", {4}, {9, 1, 9, 4}},
      {"y = ReduceMean(i8:[100, 101])", {1}, {100}},
      {"y = CumSum<exclusive=1, reverse=1>(v, 0)", {4}, {6, 5, 2, 0}},
      {"y = Einsum<equation='ba'>(m)", {3, 2}, {1, 4, 2, 5, 3, 6}},
      {"y = Det(image)", {1, 1}, {-2}},
      {"y = BitCast<to=6>(f32:1)", {}, {0x3f800000}},
      {"h = Relu(f16:[1]) y = CastLike([2049.0], h)", {1}, {2048}},
      {"y = Add(f16:2048, f16:1)", {}, {2049}},
      {"y = QuantizeLinear([0.5, 1.5, -300, 300], 1.0, i8:1)", {4}, {1, 3, -128, 127}},
      {"y = com.microsoft.QLinearAdd(u8:[3, 250], 0.5, u8:1, u8:[4], 2.0, _, 0.25, u8:7)", {2}, {43, 255}},
      {"y = com.microsoft.QLinearConcat<axis=0>(2.0, i8:1, i8:[8], 1.0, i8:0, i8:[3], 4.0, i8:5)", {2}, {5, -3}},
      {"a = Reshape(u8:[3, 5], [1, 2]) b = Reshape(i8:[1, 2, 3, 4], [2, 2]) "
       "y = com.microsoft.QGemm<alpha=2.0>(a, 0.5, u8:1, b, [1.0, 2], i8:[0, 1], i32:[2, -4], 0.5, u8:10)",
       {1, 2},
       {42, 50}},
      {"y = DequantizeLinear<axis=0, block_size=2>(i8:[1, 2, 3], [1.0, 10], i8:[0, 1])", {3}, {1, 2, 20}},
      {"a = Expand(u8:255, [1, 401]) b = Transpose(a) p = MatMulInteger(a, b) y = Mod(p, i32:1000)", {1, 1}, {25}},
      {"a = Reshape(i8:[-100, 100], [2, 1]) b = Reshape(i8:[3], [1, 1]) y = QLinearMatMul(a, 1.0, i8:0, b, 1.0, i8:0, "
       "1.0, i8:0)",
       {2, 1},
       {-128, 127}},
      {"y = Attention(image, image, image, bool:[0, 0])", {1, 1, 2, 2}, {0, 0, 0, 0}},
      {"y = Attention<is_causal=1, scale=0.0, softcap=1.0>(image, image, image)", {1, 1, 2, 2}, {1, 2, 2, 3}},
      {"x = Reshape(m, [3, 2, 1]) w = Expand(1.0, [1, 1, 1]) y = RNN<direction='reverse', activations=['Relu']>(x, w, "
       "w, _, i32:[3, 2])",
       {3, 1, 2, 1},
       {9, 6, 8, 4, 5, 0}},
  });
}

TEST_CASE("A long DFT, which is split, equals the defining sum", "[rules][values]") {
  constexpr int64_t kLength = 600;
  const Tensor x = uniform({1, kLength, 2});
  std::vector<double> expected;
  for (int64_t k = 0; k < kLength; ++k) {
    std::complex<double> total;
    for (int64_t j = 0; j < kLength; ++j) {
      total += std::complex(x.values<double>()[2 * j], x.values<double>()[2 * j + 1]) *
               std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(j * k) / kLength);
    }
    expected.insert(expected.end(), {total.real(), total.imag()});
  }
  CHECK(difference(run("y = DFT(x)", {{"x", x}}), reals(x.shape(), expected), 1e-9) == kNoDifference);
}

TEST_CASE("Gradients stay right at kinks and far out", "[rules][gradient]") {
  const auto slopes = [](const char* nodes, const std::vector<double>& x) {
    const Tensors inputs{{"x", reals({std::ssize(x)}, x).cast(DType::Float32)}};
    return run_gradients(parse_network(nodes), inputs, {uniform(run(nodes, inputs).shape(), 1, 1)})["x"]
        .to_vector<double>();
  };
  CHECK(slopes("y = Softplus(x)", {-200, 0, 200})[1] == 0.5);
  CHECK(slopes("y = Elu(x)", {0, 200}) == std::vector<double>{1, 1});
  CHECK(slopes("y = ReduceL2(x)", {0, 0}) == std::vector<double>{0, 0});
  CHECK(slopes("y = Pow(x, 3)", {-2, 0}) == std::vector<double>{12, 0});
  CHECK(slopes("h = Cast<to=10>(x) f = Cast<to=1>(h) y = Mul(f, f32:0.000000001)", {1}) == std::vector<double>{1e-9F});
  CHECK_THROWS_WITH(slopes("y = Resize<mode='linear'>(f32:[1, 2], _, x)", {2}), mentions("scales have no gradient"));
}

TEST_CASE("A bad node is refused by name, with the cause", "[rules][errors]") {
  const std::vector<std::pair<const char*, const char*>> cases{
      {"y = MatMul(m)", "input 1 is required"},
      {"y = MatMul(m, m)", "[2, 3]"},
      {"y = Add(m, m, m)", "has 3 inputs, but takes 2"},
      {"y, y1 = Relu(m)", "names 2 outputs"},
      {"y = Add(m, v)", "[4]"},
      {"y = Add(m, 1)", "int64"},
      {"y = Exp([1])", "must hold floats"},
      {"y = Concat(m, m)", "attribute axis is required"},
      {"y = Concat<axis=0.5>(m, m)", "must be an integer"},
      {"y = Softmax<axis=2>(m)", "axis 2"},
      {"y = Transpose<perm=[0, 0]>(m)", "perm = [0, 0]"},
      {"y = Reshape(m, [4, -1])", "cannot reshape [2, 3] to [4, -1]"},
      {"y = Reshape(m, [6.0])", "must hold integers"},
      {"y = Squeeze(m, [0])", "not of extent 1"},
      {"y = ReduceSum(m, [1, -1])", "repeats axis 1"},
      {"y = Slice(m, [0], [1], [0], [0])", "step of 0"},
      {"y, y1 = Split(v, [1, 2])", "must add up to 4"},
      {"y = Pad(v, [-3, -2])", "crop more"},
      {"y = Pad<mode='mirror'>(v, [1, 1])", "none of constant, reflect, edge, wrap"},
      {"y = Tile(m, [1048576, 1048576])", "limit"},
      {"y = Gather(v, 77)", "77"},
      {"y = Gather(v, [0, 77])", "77"},
      {"y = ScatterND(v, [-5], 1.0)", "-5"},
      {"y = Cast<to=8>(m)", "not supported"},
      {"y = Range(0, 5, 0)", "delta must not be 0"},
      {"y = TopK(v, [5])", "k = 5"},
      {"y = Gemm(m, m)", "cannot multiply [2, 3] by [2, 3]"},
      {"y = Einsum<equation='ab,ba->c'>(m, m)", "output label c"},
      {"y = Einsum<equation='ab,ba'>(m, m)", "extents 3 and 2"},
      {"y = Conv<group=2>(image, image)", "group = 2"},
      {"y = Conv<strides=[0, 1]>(image, image)", "strides = [0, 1]"},
      {"y = MaxPool<kernel_shape=[2]>(image)", "must have 2 entries"},
      {"y = AveragePool<kernel_shape=[3, 3]>(image)", "the window spans 3"},
      {"y = Resize(m, _, f32:[1, 2], [2, 6])", "exactly one of scales and sizes"},
      {"y = LayerNormalization(m, v)", "does not broadcast"},
      {"y = Dropout(m, 1.5, bool:1)", "ratio = 1.5"},
      {"y = SequenceAt(m, 0)", "must be a sequence"},
      {"y = If<then_branch={a => a:}>(bool:1)", "must have 0 inputs"},
  };
  for (const auto& [nodes, cause] : cases) {
    INFO(nodes);
    CHECK_THROWS_WITH(run(nodes, kOperands), mentions("node \"y\" (") && mentions(cause));
  }
}

}  // namespace
}  // namespace regio::test
