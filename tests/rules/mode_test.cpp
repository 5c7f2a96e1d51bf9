// Modes, and random numbers.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "geometry/grad/gradient.hpp"
#include "tests/rules/harness.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

struct ModeRun {
  Tensor y;
  Tensors updates;  ///< By the name of the input that they replace.
};

ModeRun run_in_mode(Mode mode, const std::string& nodes, const Tensors& inputs = {}, const RandomKey& key = {},
                    int64_t examples = 1) {
  Builder builder(test_backend());
  Bindings bound;
  for (const auto& [name, tensor] : inputs) bound[name] = builder.input(name, tensor);
  RunContext context{mode, builder.constant(key.to_tensor()), examples};
  const Network network = parse_network(nodes);
  ModeRun result{builder.evaluate(lower(builder, network, bound, {"y"}, {}, {}, &context)[0])};
  for (const auto& [id, next] : context.updates)
    result.updates[builder.program().values[id].name] = builder.evaluate(next);
  return result;
}

double average_of(const std::string& nodes) {
  const std::vector<double> all = run(nodes).to_vector<double>();
  return std::accumulate(all.begin(), all.end(), 0.0) / static_cast<double>(all.size());
}

TEST_CASE("BatchNormalization follows the mode, whatever it was exported for", "[rules][mode]") {
  const Tensors inputs{{"x", reals({2, 1}, {1, 5})}, {"mean", reals({1}, {1})}, {"variance", reals({1}, {16})}};
  const Tensor by_stored = reals({2, 1}, {0, 1});
  const Tensor by_batch = reals({2, 1}, {-1, 1});
  const std::string operands = "epsilon=0.0, momentum=0.75>(x, [1.0], [0.0], mean, variance)";
  const std::string for_training = "y, m, v = BatchNormalization<training_mode=1, " + operands;
  const std::string for_inference = "y = BatchNormalization<" + operands;
  CHECK(difference(run_in_mode(Mode::AsExported, for_training, inputs).y, by_batch) == kNoDifference);
  CHECK(run_in_mode(Mode::AsExported, for_training, inputs).updates.empty());
  CHECK(difference(run_in_mode(Mode::Eval, for_training, inputs).y, by_stored) == kNoDifference);

  const ModeRun trained = run_in_mode(Mode::Train, for_inference, inputs);
  CHECK(difference(trained.y, by_batch) == kNoDifference);
  CHECK(difference(trained.updates.at("mean"), reals({1}, {1.5})) == kNoDifference);
  CHECK(difference(trained.updates.at("variance"), reals({1}, {14})) == kNoDifference);  // the unbiased variance is 8

  const std::string twice =
      "a = BatchNormalization<" + operands + " b = BatchNormalization<" + operands + " y = Add(a, b)";
  CHECK(difference(run_in_mode(Mode::Train, twice, inputs).updates.at("mean"), reals({1}, {1.875})) == kNoDifference);

  Tensors lone = inputs;
  lone["x"] = reals({1, 1}, {5});
  CHECK(difference(run_in_mode(Mode::Train, for_inference, lone).y, reals({1, 1}, {1})) == kNoDifference);
}

TEST_CASE("Dropout follows the mode, and its mask the key", "[rules][mode]") {
  const auto ones = [](int rows) { return "x = Expand(1.0, [" + std::to_string(rows) + ", 500]) "; };
  const std::string for_training = ones(4) + "y = Dropout(x, 0.25, bool:1)";
  const Tensor masked = run_in_mode(Mode::AsExported, for_training).y;
  const std::vector<double> all = masked.to_vector<double>();
  const auto dropped = std::count(all.begin(), all.end(), 0.0);
  CHECK(std::abs(dropped - 500) < 70);
  CHECK(std::count(all.begin(), all.end(), 1 / 0.75) == 2000 - dropped);
  CHECK(difference(run_in_mode(Mode::Eval, for_training).y, run(ones(4) + "y = Identity(x)")) == kNoDifference);
  CHECK(difference(run_in_mode(Mode::Train, ones(4) + "y = Dropout(x, 0.25)").y, masked) == kNoDifference);

  CHECK(difference(run_in_mode(Mode::Train, for_training, {}, {.seed = 1}).y, masked) != kNoDifference);
  CHECK(difference(run_in_mode(Mode::Train, for_training, {}, {.run = 1}).y, masked) != kNoDifference);
  const Tensor second_half = run_in_mode(Mode::Train, ones(2) + "y = Dropout(x, 0.25)", {}, {.first_example = 2}, 2).y;
  CHECK(difference(second_half, masked.rows(2, 4)) == kNoDifference);
}

TEST_CASE("Old files say by is_test whether they train", "[rules][mode]") {
  const std::string operands = "epsilon=0.0>(x, [1.0], [0.0], [1.0], [16.0])";
  const Tensors inputs{{"x", reals({2, 1}, {1, 5})}};
  CHECK(difference(run("y = BatchNormalization<is_test=1, " + operands, inputs, 6), reals({2, 1}, {0, 1})) ==
        kNoDifference);
  CHECK(difference(run("y = BatchNormalization<is_test=0, " + operands, inputs, 6), reals({2, 1}, {-1, 1})) ==
        kNoDifference);
  CHECK(difference(run("y = Dropout<is_test=1>(x)", inputs, 6), inputs.at("x")) == kNoDifference);
  CHECK(difference(run("y = Dropout<is_test=0>(x)", inputs, 6), inputs.at("x")) != kNoDifference);
}

TEST_CASE("A row that a mask hides entirely gives NaN only as exported", "[rules][mode]") {
  const DType type = GENERATE(DType::Float32, DType::Float64);
  const std::string nodes = GENERATE(
      "s = Add(x, hiding) y = Softmax(s)", "s = Add(x, hiding) l = LogSoftmax(s) y = Exp(l)",
      "s = Add(x, hiding) p = Softmax(s) bad = IsNaN(p) zero = CastLike(0, x) y = Where(bad, zero, p)",
      "b = Unsqueeze(hiding, [0]) y = com.microsoft.MultiHeadAttention<num_heads=1>(x, x, x, _, _, b)",
      "b = Unsqueeze(hiding, [0]) y = com.microsoft.GroupQueryAttention<num_heads=1, kv_num_heads=1>(x, x, x, _, _, "
      "[1], 2, _, _, _, b)");
  CAPTURE(nodes, type);
  const Tensors inputs{{"x", reals({1, 2, 2}, {1, 2, 3, 4}).cast(type)},
                       {"hiding", reals({1, 2, 2}, {0, 0, -INFINITY, -INFINITY}).cast(type)}};
  const std::vector<double> as_exported = run(nodes, inputs).to_vector<double>();
  CHECK((std::isnan(as_exported[3]) || nodes.find("IsNaN") != std::string::npos));

  Builder builder(test_backend());
  Bindings bound;
  for (const auto& [name, tensor] : inputs) bound[name] = builder.input(name, tensor);
  RunContext context{Mode::Eval};
  const Value y = lower(builder, parse_network(nodes), bound, {"y"}, {}, {}, &context)[0];
  CHECK(builder.evaluate(y).to_vector<double>() == std::vector<double>{as_exported[0], as_exported[1], 0, 0});
  const std::vector<double> slopes = builder.evaluate(gradients({{y, y}}, {bound["x"]})[0]).to_vector<double>();
  CHECK(std::ranges::all_of(slopes, [](double slope) { return std::isfinite(slope); }));
  CHECK(slopes[0] != 0);
}

TEST_CASE("Random operators have their distributions", "[rules][mode]") {
  const auto near = [](double got, double want) { return std::abs(got - want) < 0.04; };
  CHECK(near(average_of("y = RandomUniform<shape=[4000], low=2.0, high=3.0>()"), 2.5));
  CHECK(near(average_of("x = Expand(0.0, [4000]) u = RandomUniformLike(x) y = Less(u, 0.2)"), 0.2));
  CHECK(near(average_of("y = RandomNormal<shape=[4000], mean=2.0, scale=0.5>()"), 2));
  CHECK(near(average_of("x = Expand(0.0, [4000]) n = RandomNormalLike<scale=2.0>(x) y = Less(n, 2.0)"), 0.8413));
  CHECK(near(average_of("p = Expand(0.3, [4000]) y = Bernoulli(p)"), 0.3));
  CHECK(near(average_of("p = Reshape([0.1, 0.2, 0.7], [1, 3]) l = Log(p) y = Multinomial<sample_size=4000>(l)"), 1.6));
  // Two nodes are independent.
  CHECK(near(average_of("a = RandomUniform<shape=[4000]>() b = RandomUniform<shape=[4000]>() y = Less(a, b)"), 0.5));
}

TEST_CASE("Each turn of a loop draws anew", "[rules][mode]") {
  const std::string loop = "s, y = Loop<body={i, go, s => go, s, n: n = RandomUniform<shape=[1]>()}>(200, _, 1.0)";
  std::vector<double> drawn = run(loop).to_vector<double>();
  std::sort(drawn.begin(), drawn.end());
  CHECK(std::unique(drawn.begin(), drawn.end()) - drawn.begin() == 200);
}

}  // namespace
}  // namespace regio::test
