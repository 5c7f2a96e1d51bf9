// Typical layers reach the runners that were made for them. A slow one would give the same numbers, in silence.
#include "tests/api/models.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

/// A model from x to y, whose profile must name a runner for each step, and no scalar one.
class ProfiledModel : public OnnxBuilder {
 public:
  explicit ProfiledModel(const Shape& shape) : x_(noise(shape, 1)) { input("x", shape); }

  /// Rounds `from` to bytes and back, as a static int8 file does.
  void round_to_bytes(const std::string& from, const std::string& to) {
    weight(to + "_scale", Tensor::of<float>({}, {0.05F})).weight(to + "_zero", Tensor::of<uint8_t>({}, {128}));
    const std::string coding = " " + to + "_scale " + to + "_zero";
    node("QuantizeLinear", from + coding, to + "_bytes").node("DequantizeLinear", to + "_bytes" + coding, to);
  }

  void int8_weight(const std::string& name, const Shape& shape) {
    weight(name + "_codes", noise(shape, 2, 60).cast(DType::Int8));
    weight(name + "_scale", Tensor::of<float>({}, {0.01F}));
    node("DequantizeLinear", name + "_codes " + name + "_scale", name);
  }

  /// Those of the steps that come from a node of this operator.
  std::string runners_of(const std::string& op) {
    output("y", Shape(x_.rank(), -1));
    std::string runners;
    for (const CommandProfile& command : Runner(model(), {.threads = 1}).profile({{"x", x_}}, 1)) {
      CAPTURE(command.origin, command.summary);
      CHECK_FALSE(command.runner.empty());
      CHECK_THAT(command.runner, !mentions("scalar"));
      if (command.origin.find(op + ")") != std::string::npos) runners += command.runner + "; ";
    }
    return runners;
  }

 private:
  Tensor x_;
};

TEST_CASE("Convolutions and pools take their fast paths", "[api][runners]") {
  ProfiledModel net({1, 32, 14, 14});
  const OnnxBuilder::Integers padded{{"pads", {1, 1, 1, 1}}};
  const OnnxBuilder::Integers depthwise{{"pads", {1, 1, 1, 1}}, {"group", {32}}};
  const OnnxBuilder::Integers pooling{{"kernel_shape", {3, 3}}, {"strides", {2, 2}}, {"pads", {1, 1, 1, 1}}};
  SECTION("dense") {
    net.weight("w", noise({32, 32, 3, 3}, 2)).node("Conv", "x w", "c", padded).node("Relu", "c", "y");
    CHECK_THAT(net.runners_of("Conv"), mentions("gemm float32"));
  }
  SECTION("depthwise") {
    net.weight("w", noise({32, 1, 3, 3}, 2)).node("Conv", "x w", "y", depthwise);
    CHECK_THAT(net.runners_of("Conv"), mentions("lane-wise"));
  }
  SECTION("a pool after a convolution") {
    const std::string pool = GENERATE("MaxPool", "AveragePool");
    net.weight("w", noise({32, 32, 1, 1}, 2)).node("Conv", "x w", "c").node(pool, "c", "y", pooling);
    CHECK_THAT(net.runners_of(pool), mentions("lane-wise"));
  }
  SECTION("in int8") {
    const bool is_dense = GENERATE(true, false);
    net.round_to_bytes("x", "rounded");
    net.int8_weight("w", {32, is_dense ? 32 : 1, 3, 3});
    net.node("Conv", "rounded w", "c", is_dense ? padded : depthwise);
    net.round_to_bytes("c", "y");
    CHECK_THAT(net.runners_of("Conv"), mentions(is_dense ? "gemm int8" : "depthwise int8"));
  }
}

TEST_CASE("A transformer's layers take their fast paths", "[api][runners]") {
  ProfiledModel net({4, 24, 64});
  SECTION("attention, and a normalisation") {
    net.weight("gain", noise({64}, 2));
    net.node("Transpose", "x", "keys", {{"perm", {0, 2, 1}}}).node("MatMul", "x keys", "scores");
    net.node("Softmax", "scores", "shares").node("MatMul", "shares x", "mean");
    net.node("LayerNormalization", "mean gain", "y");
    CHECK(net.runners_of("MatMul") == "gemm float32; gemm float32; ");
  }
  SECTION("a product in int8") {
    net.round_to_bytes("x", "rounded");
    net.int8_weight("w", {64, 48});
    net.node("MatMul", "rounded w", "y");
    CHECK_THAT(net.runners_of("MatMul"), mentions("gemm int8"));
  }
  SECTION("a product in 4 bits") {
    net.weight("codes", noise({320, 2, 16}, 2, 127).cast(DType::Int8).cast(DType::UInt8));
    net.weight("scales", noise({640}, 3));
    net.node("com.microsoft.MatMulNBits", "x codes scales", "y",
             {{"K", {64}}, {"N", {320}}, {"bits", {4}}, {"block_size", {32}}, {"accuracy_level", {4}}});
    CHECK_THAT(net.runners_of("MatMulNBits"), mentions("gemm 4-bit"));
  }
}

}  // namespace
}  // namespace regio::test
