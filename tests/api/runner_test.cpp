#include <cmath>

#include "tests/api/models.hpp"
#include "tests/support/catch.hpp"

using namespace regio;
using namespace regio::test;

namespace {

/// y = x w, for w = [[1, 2], [3, 4]].
OnnxBuilder small_product(DType type = DType::Float32) {
  OnnxBuilder builder;
  builder.input("x", {-1, 2}, type).output("y", {-1, 2}, type).node("MatMul", "x w", "y");
  return builder.weight("w", Tensor::of<float>({2, 2}, {1, 2, 3, 4}).cast(type));
}

using Floats = std::vector<float>;

}  // namespace

TEST_CASE("A model loads from a path, from memory and from inside another file", "[api][model]") {
  const Folder folder;
  const std::string bytes = small_product().bytes();
  folder.write("model.onnx", bytes);
  const int descriptor = open_descriptor(folder.write("archive", "header!" + bytes + "trailer"));
  const Model embedded = Model::from_descriptor(descriptor, 7, std::ssize(bytes));
  close_descriptor(descriptor);

  for (const Model& model : {Model::load(folder / "model.onnx"), small_product().model(), embedded}) {
    CHECK(to_string(model.inputs().at(0)) == "float32 [N, 2]");
    CHECK(Runner(model).run({{"x", Tensor::of<float>({1, 2}, {1, 10})}}).at("y").to_vector<float>() == Floats{31, 42});
  }
  CHECK_THROWS_AS(Model::load(folder / "model.onnx").save(folder / "model.onnx"), Error);
  CHECK(contents_of(folder / "model.onnx") == bytes);
}

TEST_CASE("Inputs convert only where nothing is lost, and errors say what was expected", "[api][runner]") {
  Runner runner(small_product().model());
  CHECK(runner.run({{"any name", Tensor::of<uint8_t>({1, 2}, {1, 10})}}).at("y").to_vector<float>() == Floats{31, 42});
  CHECK_THROWS_WITH(runner.run({{"x", Tensor::of<double>({1, 2}, {1, 1e300})}}), mentions("1e+300"));
  CHECK_THROWS_WITH(runner.run({{"x", noise({2, 3}, 1)}}), mentions("[2, 3], but the model expects float32 [N, 2]"));
  CHECK_THROWS_WITH(runner.run({{"a", noise({1, 2}, 1)}, {"b", noise({1, 2}, 1)}}), mentions("\"x\""));
  CHECK_THROWS_WITH(runner.run({{"x", noise({1, 2}, 1)}, {"b", noise({1, 2}, 1)}}), mentions("no input \"b\""));

  Runner negate(
      OnnxBuilder().input("x", {1}, DType::Int32).output("y", {1}, DType::Int32).node("Neg", "x", "y").model());
  CHECK(negate.run({{"x", Tensor::of<double>({1}, {3})}}).at("y").values<int32_t>()[0] == -3);
  CHECK_THROWS_WITH(negate.run({{"x", Tensor::of<double>({1}, {3.5})}}), mentions("3.5"));
  CHECK_THROWS_WITH(negate.run({{"x", Tensor::of<int64_t>({1}, {int64_t{1} << 40})}}), mentions("int32"));
}

TEST_CASE("A runner writes into the caller's buffers, even into its input's", "[api][runner]") {
  const DType type = GENERATE(DType::Float32, DType::Float16, DType::BFloat16, DType::Float64);
  Runner runner(small_product(type).model(), {.cached_plans = 1});
  const Tensor x = Tensor::of<float>({2, 2}, {1, 10, 0, 1}).cast(type);
  const TensorSpec spec = runner.output_specs({{"x", x}}).at(0);
  CHECK(spec.type == type);
  CHECK(spec.shape == Shape{2, 2});
  CHECK(runner.run({{"x", x.rows(1, 2)}}).at("y").dtype() == type);
  CHECK_THROWS_WITH(runner.run_into({{"x", x}}, {{"y", Tensor(type, {2, 3})}}), mentions("[2, 3]"));
  runner.run_into({{"x", x}}, {{"y", x}});
  CHECK(x.to_vector<float>() == Floats{31, 42, 3, 4});
}

TEST_CASE("A runner gives the gradients of inputs and of named weights", "[api][runner]") {
  Runner runner(small_product().model());
  const Tensors x{{"x", Tensor::of<float>({1, 2}, {1, 10})}};
  const Tensors dy{{"y", Tensor::of<float>({1, 2}, {1, -1})}};
  CHECK(runner.gradients(x, dy).size() == 1);
  const Tensors both = runner.gradients(x, dy, "^w$");
  CHECK(both.at("x").to_vector<float>() == Floats{-1, -1});
  CHECK(both.at("w").to_vector<float>() == Floats{1, -1, 10, -10});
  CHECK_THROWS_WITH(runner.gradients(x, dy, "bias"), mentions("matches no"));
  CHECK_THROWS_WITH(runner.gradients(x, dy, "("), mentions("regular expression"));
  CHECK_THROWS_WITH(runner.gradients(x, {{"y", noise({2, 2}, 1)}}), mentions("[1, 2]"));
}

TEST_CASE("A profile accounts for the product, and a cancel leaves the runner usable", "[api][runner]") {
  Runner runner(small_product().model());
  const Tensors x{{"x", noise({5, 2}, 1)}};
  int64_t flops = 0;
  for (const CommandProfile& command : runner.profile(x, 1)) flops += command.flops;
  CHECK(flops >= 2 * 5 * 2 * 2);
  CHECK(flops <= 2 * 5 * 2 * 2 + 5 * 2);  // storing a result may count as one more
  CHECK_THROWS_WITH(runner.run(x, [] { return true; }), mentions("cancelled"));
  CHECK(runner.run(x).at("y").shape() == Shape{5, 2});
}

TEST_CASE("mul and its gradients are right at every split point", "[api][mul]") {
  const Shape x_shape{2, 3, 4, 2};
  const int64_t x_split = GENERATE(1, 2, 3);
  const int64_t y_split = GENERATE(1, 2);
  const int64_t rows = element_count({x_shape.begin(), x_shape.begin() + x_split});
  const int64_t inner = element_count(x_shape) / rows;
  const Shape y_shape = y_split == 1 ? Shape{inner, 5, 3} : Shape{2, inner / 2, 5};
  const int64_t columns = element_count(y_shape) / inner;
  Shape shape(x_shape.begin(), x_shape.begin() + x_split);
  shape.insert(shape.end(), y_shape.begin() + y_split, y_shape.end());

  const Tensor x = noise(x_shape, 1);
  const Tensor y = noise(y_shape, 2);
  const Tensor arriving = noise(shape, 3);
  const Tensor product(DType::Float32, shape);
  const Tensor dx(DType::Float32, x_shape);
  const Tensor dy(DType::Float32, y_shape);
  for (int64_t at = 0; at < rows * inner * columns; ++at) {
    const int64_t in_x = at / columns;
    const int64_t in_y = at % (inner * columns);
    const int64_t in_product = in_x / inner * columns + at % columns;
    product.values<float>()[in_product] += x.values<float>()[in_x] * y.values<float>()[in_y];
    dx.values<float>()[in_x] += arriving.values<float>()[in_product] * y.values<float>()[in_y];
    dy.values<float>()[in_y] += arriving.values<float>()[in_product] * x.values<float>()[in_x];
  }
  CHECK(distance(mul(x, y, x_split, y_split), product) < 1e-5);
  for (const MulOperands wanted : {MulOperands::X, MulOperands::Y, MulOperands::Both}) {
    const MulGradients got = mul_gradients(x, y, x_split, y_split, arriving, wanted);
    CHECK(got.dx.has_value() == (wanted != MulOperands::Y));
    CHECK(got.dy.has_value() == (wanted != MulOperands::X));
    CHECK(distance(got.dx.value_or(dx), dx) < 1e-5);
    CHECK(distance(got.dy.value_or(dy), dy) < 1e-5);
  }
  CHECK_THROWS_AS(mul(x, noise({7, 2}, 1), x_split, 1), Error);
}
