#include "regio/custom.hpp"

#include "tests/api/models.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

custom::Values shifted(const custom::Node& node) {
  const custom::Value x = node.input(0);
  const custom::Index i = custom::loop(x.shape()[0]);
  const custom::Indices from{i + node.integer("by")};
  return {raster({i}, node.integer("padded", 1) != 0 ? x.padded(from) : x(from))};
}

TEST_CASE("a custom rule runs, and is refused where it reads out of bounds", "[custom]") {
  const std::vector inputs{Tensor::of<float>({3}, {1, 2, 3})};
  CHECK(custom::run(shifted, inputs, {{"by", 1}})[0].to_vector<float>() == std::vector<float>{2, 3, 0});
  CHECK(custom::check_gradients(shifted, inputs, {{"by", -1}}) < 1e-6);

  const Model model =
      OnnxBuilder().input("x", {3}).output("y", {3}).node("Shift", "x", "y", {{"by", {1}}, {"padded", {0}}}).model();
  CHECK_THROWS_WITH(Runner(model), mentions("Shift"));
  CHECK_THROWS_WITH(Runner(custom::with_operator(model, "", "Shift", shifted)).run({{"x", inputs[0]}}),
                    mentions("(Shift): position 3 is out of bounds"));
}

TEST_CASE("the gradient checker names a wrong gradient", "[custom]") {
  const auto half_stopped = [](const custom::Node& node) {
    return custom::Values{node.input(0) * stop_gradient(node.input(0))};
  };
  CHECK_THROWS_WITH(custom::check_gradients(half_stopped, {Tensor::of<float>({1}, {2})}),
                    mentions("element 0 of input 0"));
}

TEST_CASE("a value cannot be used after its rule has returned", "[custom]") {
  std::optional<custom::Value> kept;
  const auto keeping = [&](const custom::Node& node) {
    if (!kept) kept = node.input(0);
    return custom::Values{*kept};
  };
  custom::run(keeping, {noise({2}, 1)});
  CHECK_THROWS_WITH(kept->shape(), mentions("another call"));
  CHECK_THROWS_WITH(custom::run(keeping, {noise({2}, 1)}), mentions("another call"));
}

TEST_CASE("training goes through a custom rule", "[custom]") {
  int calls = 0;
  const auto tanh_by_sigmoid = [&](const custom::Node& node) {
    ++calls;
    return custom::Values{2.0 * custom::apply("sigmoid", {node.input(0) * 2.0}) - 1.0};
  };
  const Model model = perceptron().model();
  Trainer built_in(model, plain_sgd());
  Trainer replaced(custom::with_operator(model, "", "Tanh", tanh_by_sigmoid), plain_sgd());
  built_in.step(separable_examples(16));
  replaced.step(separable_examples(16));
  CHECK(calls > 0);
  CHECK(distance(built_in, replaced) < 1e-6);
}

}  // namespace
}  // namespace regio::test
