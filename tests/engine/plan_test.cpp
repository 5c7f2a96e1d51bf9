// Passes and kernels: what a plan looks like, and sizes at which blocking and threads come into play.
#include <cmath>

#include "geometry/passes/passes.hpp"
#include "tests/engine/trial.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

const std::string kNoFault;

int64_t flops_for(const Executable& executable) {
  int64_t flops = 0;
  for (const Step& step : executable.plan().steps) flops += flops_of(step);
  return flops;
}

/// Self-attention, scaled as exporters do it. The axes are example, token, heads of queries, keys and values, and
/// feature.
Value attention(Value x) {
  const auto part = [&](int64_t k) {
    return transpose(slice(x, 2, k * x.extent(2) / 3, x.extent(2) / 3), {0, 2, 1, 3});
  };
  const Value scores = matmul(part(0) * 0.5, transpose(part(1), {0, 1, 3, 2}) * 0.25);
  return transpose(matmul(softmax(scores, -1), part(2)), {0, 2, 1, 3});
}

size_t steps_for(Trial& t, Value y) { return Executable(t.builder, {y}).plan().steps.size(); }

TEST_CASE("views, epilogues and row reductions share a step", "[passes]") {
  Trial t;
  const Value x = t.input({6, 4, 8});
  const Value heads = transpose(reshape(x, {6, 4, 2, 4}), {0, 2, 1, 3});
  CHECK(steps_for(t, slice(heads, 2, 1, 2)) == 1);
  CHECK(steps_for(t, tanh(matmul(x, transpose(t.weight({16, 8}), {1, 0})) + t.weight({16}))) == 1);
  CHECK(steps_for(t, softmax(x * 0.5, -1)) == 1);
  CHECK(steps_for(t, standardize(x, {-1}, 1e-5).value * t.weight({8})) == 1);
  CHECK(steps_for(t, x + exp(t.weight({8}))) == 1);
}

TEST_CASE("the arena of a chain does not grow with its length", "[passes]") {
  Trial t;
  Value x = t.input({16, 64});
  for (int layer = 0; layer < 20; ++layer) x = relu(matmul(x, t.weight({64, 64})));
  CHECK(Executable(t.builder, {x}).plan().arena_bytes <= int64_t{3} * 16 * 64 * 4);
}

TEST_CASE("cheap values are computed again, not kept", "[passes]") {
  Trial t;
  Value x = t.input({128, 64});
  for (int layer = 0; layer < 8; ++layer) x = apply(Op::Gelu, {matmul(x, t.input({64, 64}, -0.2, 0.2))});
  const Values all = t.gradients_of(x, x);
  const Executable lean(t.builder, all);
  CHECK(lean.plan().arena_bytes < Executable(t.builder, all, {}, {.recompute = false}).plan().arena_bytes * 3 / 4);
}

TEST_CASE("rows that nothing reads are left out, forward and backward", "[passes]") {
  Trial t;
  Value x = t.input({2, 24, 16});
  x = x + matmul(apply(Op::Gelu, {matmul(x, t.input({16, 32}))}), t.input({32, 16}));
  const Value y = slice(standardize(x, {-1}, 1e-3).value, 1, GENERATE(0, 5), 1);
  const Values all = t.gradients_of(y, y);
  CHECK(8 * flops_for(Executable(t.builder, all)) < flops_for(Executable(t.builder, all, {}, {.narrow = false})));
  CHECK(t.fault_in(y) == kNoFault);
}

TEST_CASE("a GELU that is spelt out costs less than its parts, and has their values and gradients", "[passes]") {
  Trial t;
  const Value x = t.input({5, 40}, -4, 4);
  const bool by_tanh = GENERATE(false, true);
  const auto spelt = [&](Value linear) {
    const Value gate = by_tanh ? tanh((x + 0.044715 * (x * x * x)) * 0.7978845608) : apply(Op::Erf, {x / 1.4142135});
    return Values{linear * (gate + 1) * 0.5, (0.5 * linear) * (1 + gate), linear * (0.5 * (gate + 1))};
  };
  const Values found = spelt(x);
  const Values hidden = spelt(-(-x));
  for (size_t form = 0; form < found.size(); ++form) {
    const Values fast = t.gradients_of(found[form], found[form]);
    const Values plain = t.gradients_of(hidden[form], hidden[form]);
    CHECK(4 * flops_for(Executable(t.builder, fast)) < 3 * flops_for(Executable(t.builder, plain)));
    const Numbers differences = t.run({abs(found[form] - hidden[form]) + abs(fast[0] - plain[0])})[0];
    CHECK(std::ranges::max(differences) < 1e-5);
  }
}

TEST_CASE("scales that cancel keep the shape that they were spread to", "[passes]") {
  Trial t;
  const Value doubled = apply(Op::Mul, {index(3)}, {t.input(Shape{})({}), t.builder.scalar(2)({})});
  CHECK((doubled * 0.5).shape() == Shape{3});
}

TEST_CASE("the gradient of a weight that many short products share is one product", "[passes]") {
  Trial t;
  const Value weight = t.input({24, 24}, -0.3, 0.3);
  Value state = t.weight({2, 24});
  for (int time = 0; time < 6; ++time) state = tanh(matmul(state, weight));
  const Executable backward(t.builder, t.gradients_of(state, state));
  const auto is_gradient = [](const Step& step) { return describe(step).starts_with("contract 24x24"); };
  CHECK(std::ranges::count_if(backward.plan().steps, is_gradient) == 1);
  CHECK(t.fault_in(state) == kNoFault);
}

TEST_CASE("a convolution's gradient keeps its channels innermost, however its input lies", "[passes]") {
  Trial t;
  const Value y = convolution(t.input({2, 16, 9, 9}), t.weight({32, 16, 3, 3}), 1, {{3, 1, 1, 1}, {3, 1, 1, 1}});
  const Executable backward(t.builder, t.gradients_of(y, y));
  const auto is_gradient = [](const Step& step) { return describe(step).starts_with("contract 2x9x9x16"); };
  CHECK(std::ranges::any_of(backward.plan().steps, is_gradient));
}

TEST_CASE("a zero of padding times an infinity is still NaN", "[passes]") {
  Trial t;
  const Index i = index(8);
  const Value padded = raster({i}, t.input({2}).padded({i}));
  CHECK(std::isnan(t.run({padded * t.input(Tensor::of<float>({}, {INFINITY}))})[0][5]));
}

TEST_CASE("attention never holds the scores of all heads, forward or backward", "[passes]") {
  Trial t;
  const Value y = attention(t.input({4, 200, 18, 8}));
  constexpr int64_t kScoreBytes = int64_t{4} * 6 * 200 * 200 * 4;
  CHECK(Executable(t.builder, {y}).plan().arena_bytes < kScoreBytes / 4);
  CHECK(Executable(t.builder, t.gradients_of(y, y)).plan().arena_bytes < kScoreBytes / 2);

  Trial small;
  CHECK(small.fault_in(attention(small.input({2, 19, 9, 4}))) == kNoFault);
}

TEST_CASE("a plan whose bands would read each other is refused", "[verify]") {
  Trial t;
  Plan plan = Executable(t.builder, {attention(t.input({2, 16, 9, 4}))}, {}, {.band_bytes = 1024}).plan();
  const auto step =
      std::ranges::find_if(plan.steps, [](const Step& each) { return std::holds_alternative<BandStep>(each.body); });
  REQUIRE(step != plan.steps.end());
  CHECK_THROWS_WITH(verify(plan, 2), mentions("room for a band"));
  std::ranges::reverse(std::get<BandStep>(step->body).loops.back());
  CHECK_THROWS_WITH(verify(plan, 1), mentions("only what it wrote"));
}

TEST_CASE("Winograd's algorithm takes fewer operations to the same convolution and gradients", "[passes][large]") {
  const int64_t height = GENERATE(16, 15);
  Trial t;
  const Value x = t.input({2, 128, height, 16});
  const Shape filter{128, 128, 3, 3};
  const Value y =
      convolution(x, GENERATE(false, true) ? t.weight(filter) : t.input(filter), 1, {{3, 1, 1, 1}, {3, 1, 1, 1}});
  Values results = t.gradients_of(y, t.input(y.shape()));
  results.resize(t.inputs.size() - 1);
  results.push_back(y);
  for (const Value result : results) {
    Executable fast(t.builder, {result});
    Executable direct(t.builder, {result}, {}, {.winograd = false});
    CHECK(flops_for(fast) < flops_for(direct));
    const Numbers got = fast.run(t.inputs)[0].to_vector<double>();
    const Numbers expected = direct.run(t.inputs)[0].to_vector<double>();
    double worst = 0;
    for (size_t i = 0; i < got.size(); ++i) worst = std::max(worst, std::abs(got[i] - expected[i]));
    CHECK(worst < 1e-3);  // of results that reach 40
  }
}

TEST_CASE("blocked and threaded kernels agree with the interpreter", "[kernels]") {
  Trial t;
  SECTION("a product with several blocks of taps and ragged panels") {
    const Value x = t.input({13, 700});
    CHECK(t.fault_in(tanh(matmul(x, t.input({700, 83})) * 0.1)) == kNoFault);
  }
  SECTION("a product that is read both before and after its epilogue") {
    const Value sums = matmul(t.input({7, 20}), t.input({20, 20}));
    CHECK(t.fault_in(matmul(relu(sums), t.input({20, 20})) + sums) == kNoFault);
  }
  SECTION("an epilogue that stores another value over the sums before it is done with them") {
    const Value other = t.input({9, 20});
    const Value biased = matmul(t.input({9, 7}), t.input({7, 20})) + t.weight({20});
    const Value divisor = other * other + 1;
    const Value y = biased / divisor;
    CHECK(t.fault_in(matmul(y, t.weight({20, 9})) + matmul(divisor, t.weight({20, 9}))) == kNoFault);
  }
  SECTION("a prepacked product") { CHECK(t.fault_in(matmul(t.input({9, 1300}), t.weight({1300, 70}))) == kNoFault); }
  SECTION("a strided convolution") {
    const Value x = t.input({2, 5, 17, 18});
    CHECK(t.fault_in(convolution(x, t.input({24, 5, 3, 3}), 1, {{3, 2, 1, 1}, {3, 2, 1, 1}})) == kNoFault);
  }
  SECTION("a depthwise convolution whose weight gradient is a long sum") {
    const Value x = t.input({2, 9, 50, 52});
    CHECK(t.fault_in(convolution(x, t.input({9, 1, 3, 3}), 9, {{3, 1, 1, 1}, {3, 1, 1, 1}})) == kNoFault);
  }
  SECTION("a padded convolution whose phases overhang its weights") {
    CHECK(t.fault_in(convolution(t.input({1, 16, 9, 9}), t.weight({16, 16, 3, 3}), 1, {{3, 2, 1, 1}, {3, 2, 1, 1}})) ==
          kNoFault);
  }
  SECTION("a transposed first factor") {
    const Value x = transpose(t.input({20, 131}), {1, 0});
    CHECK(t.fault_in(matmul(x, t.input({20, 130}))) == kNoFault);
  }
  SECTION("a transposed convolution") {
    const Indices i = indices({6, 7, 4, 18});
    const Element x = t.input({6, 7})({i[0], i[1]});
    CHECK(t.fault_in(scatter_sum({18, 13}, {i[3], 2 * i[1] + i[2] - 1},
                                 {x, t.input({6, 18, 4})({i[0], i[3], i[2]})})) == kNoFault);
  }
  SECTION("a long sum of prime length") { CHECK(t.fault_in(mean(exp(t.input({70001})), {0}, false)) == kNoFault); }
  SECTION("a large transpose") { CHECK(t.fault_in(transpose(t.input({131, 259}), {1, 0})) == kNoFault); }
  SECTION("pools whose gradients span many stretches of a raster") {
    const Value x = t.input({2, 5, 67, 61});
    const Combine combine = GENERATE(Combine::Max, Combine::Sum);
    const Value pooled = pooling(combine, x, {{3, 2, 1, 1}, {3, 2, 1, 1}});
    CHECK(t.fault_in(concat({pooled, pooled * 2}, 3)) == kNoFault);
  }
  SECTION("a wide depthwise window, most of whose positions lie at an edge") {
    const Value x = t.input({2, 83, 9, 10});
    CHECK(t.fault_in(convolution(x, t.input({83, 1, 5, 5}), 83, {{5, 1, 1, 2}, {5, 1, 1, 2}}) + t.weight({83, 1, 1})) ==
          kNoFault);
  }
  SECTION("a convolution with too few results for a vector") {
    const int64_t results = GENERATE(1, 3);
    const Value y =
        convolution(t.input({2, 17, 9, 21}), t.weight({results, 17, 3, 3}), 1, {{3, 1, 1, 1}, {3, 1, 1, 1}});
    CHECK(t.fault_in(relu(y + t.weight({results, 1, 1}))) == kNoFault);
  }
  SECTION("few rows over a wide factor") {
    CHECK(t.fault_in(matmul(t.input({7, 60}), t.input({60, 528}))) == kNoFault);
  }
  SECTION("rows") { CHECK(t.fault_in(softmax(t.input({300, 197}), 1)) == kNoFault); }
}

TEST_CASE("large products have the same bits however threads take over each other's rows", "[kernels][large]") {
  Trial t;
  const Value x = t.input({500, 700});
  const Value y = tanh(matmul(x, t.input({700, 200})) * 0.01);
  const Program program = extract(t.builder, t.gradients_of(y, y));
  const std::vector<Tensor> alone = Executable(program, backend_with(1), {}).run(t.inputs);
  for (const int threads : {2, 3}) {
    const std::vector<Tensor> shared = Executable(program, backend_with(threads), {}).run(t.inputs);
    for (size_t i = 0; i < alone.size(); ++i) CHECK((shared[i].to_vector<float>() == alone[i].to_vector<float>()));
  }
}

TEST_CASE("vector functions are accurate over the whole range", "[kernels]") {
  Trial t;
  std::vector<float> points{0, 1e-20F, 88.7F, -86.0F, 200, -200};
  for (int i = -4000; i <= 4000; ++i) points.push_back(std::sinh(static_cast<float>(i) / 900));
  const Value x = t.input(Tensor::of<float>({std::ssize(points)}, points));
  for (const Op op : {Op::Exp, Op::Tanh, Op::Erf, Op::Sigmoid, Op::Gelu, Op::GeluSlope}) {
    const Program program = extract(t.builder, {apply(op, {x})});
    const Numbers exact = interpret(program, {t.inputs[0].to_vector<double>()}).outputs[0];
    const double floor = op == Op::Gelu || op == Op::GeluSlope ? 1 : 1e-37;
    for (const std::string& instruction_set : cpu_instruction_sets()) {
      const Numbers got =
          Executable(program, backend_with(1, instruction_set), {}).run(t.inputs)[0].to_vector<double>();
      size_t wrong = 0;
      for (size_t i = 0; i < got.size(); ++i) {
        const bool close = std::abs(got[i] - exact[i]) <= 1e-6 * std::abs(exact[i]) + 3e-7 * floor;
        wrong += close || (std::isinf(got[i]) && exact[i] > 3.4e38) ? 0 : 1;
      }
      CAPTURE(name_of(op), instruction_set);
      CHECK(wrong == 0);
    }
  }
}

TEST_CASE("updates see the old contents of every variable", "[passes]") {
  Trial t;
  const auto first = std::make_shared<Variable>(Tensor::of<float>({2}, {1, 2}), DType::Float32);
  const auto second = std::make_shared<Variable>(Tensor::of<float>({2}, {10, 20}), DType::Float32);
  const Value a = t.builder.variable(first, "a");
  const Value b = t.builder.variable(second, "b");
  const Value sum = a + b;
  Executable step(t.builder, {a * 3}, {{a, sum}, {b, a}});
  CHECK(step.run({})[0].to_vector<float>() == std::vector<float>{3, 6});
  CHECK_THROWS_WITH(step.run({}, {[] { return true; }}), mentions("cancelled"));
  step.run({});
  CHECK(first->read().to_vector<float>() == std::vector<float>{12, 24});
  CHECK(second->read().to_vector<float>() == std::vector<float>{11, 22});
}

TEST_CASE("faults of rules, data and plans are refused", "[verify]") {
  Trial t;
  const Value x = t.input({4});
  const Index i = index(4);
  CHECK_THROWS_WITH(raster({i}, x({i + 1})), mentions("out of bounds"));
  CHECK_THROWS_WITH(t.run({gather(x, t.input(Tensor::of<int64_t>({2}, {0, 77})), 0)}), mentions("index 77"));
  const Value whole_numbers = t.input(Tensor::of<int32_t>({2}, {5, 0}));
  CHECK_THROWS_WITH(t.run({whole_numbers / whole_numbers}), mentions("division by zero"));

  Plan plan = Executable(t.builder, {exp(x)}).plan();
  auto& tiles = std::get<TileProgram>(plan.steps.front().body);
  SECTION("a read past the end") {
    tiles.operands.front().offset = 1;
    CHECK_THROWS_WITH(verify(plan, 1), mentions("inside its buffer"));
  }
  SECTION("two writers") {
    tiles.operands.back().strides = {0};
    CHECK_THROWS_WITH(verify(plan, 1), mentions("one writer"));
  }
}

TEST_CASE("a plan holds only for the contents that a shape was taken from", "[passes]") {
  Trial t;
  const Value length = t.input(Tensor::of<int64_t>({}, {2}));
  const Executable plan(t.builder, {full(t.builder, t.builder.evaluate(length + 1).to_vector<int64_t>(), 1)});
  CHECK(plan.output_kinds().front().shape == Shape{3});
  CHECK(plan.accepts(t.inputs));
  CHECK_FALSE(plan.accepts(std::vector{Tensor::of<int64_t>({}, {4})}));
}

}  // namespace
}  // namespace regio::test
