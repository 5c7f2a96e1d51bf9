// Kernels, at sizes where blocking and threads come into play.
#include <cmath>
#include <numeric>

#include "geometry/builder/scan.hpp"
#include "tests/engine/trial.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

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
  SECTION("one row by many panels, in a scan") {
    const Value weight = t.weight({20, 275});
    const Turn end = scan({Values{}, Values{t.input({5, 20})}}, [&](const Turn& in) {
      return Turn{Values{}, Values{relu(matmul(in.entries[0], weight) + t.weight({275}))}};
    });
    CHECK(t.fault_in(end.entries[0]) == kNoFault);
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
  SECTION("transposes that threads cut along the batch, the rows or the columns") {
    const Shape shape = GENERATE(Shape{70, 19, 21}, Shape{2, 1100, 18}, Shape{1, 35, 1100});
    CHECK(t.fault_in(transpose(t.input(shape), {0, 2, 1})) == kNoFault);
  }
  SECTION("regions that transpose, side by side") {
    const Value turned = transpose(t.input({37, 530}), {1, 0});
    CHECK(t.fault_in(concat({turned, t.input({530, 5}), turned}, 1)) == kNoFault);
  }
  SECTION("gradients that go to every other element of a row") {
    const Sliding window = GENERATE(Sliding{2, 2, 1, 0}, Sliding{3, 2, 1, 1}, Sliding{1, 2, 1, 0});
    const int64_t width = GENERATE(18, 33, 70);
    CHECK(t.fault_in(pooling(Combine::Sum, t.input({1, 3, 6, width}), {window, window})) == kNoFault);
  }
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
  SECTION("a depthwise window that slides through whole vectors, with a hard swish") {
    const Value y = convolution(t.input({1, 35, 5, 13}), t.weight({35, 1, 3, 3}), 35, {{3, 1, 1, 1}, {3, 1, 1, 1}});
    CHECK(t.fault_in(apply(Op::HardSwish, {y * 3 + t.weight({35, 1, 1})})) == kNoFault);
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

TEST_CASE("a transposition that outgrows the caches moves every element", "[kernels][large]") {
  constexpr int64_t kRows = 2051;
  const int64_t columns = GENERATE(2064, 2067);  // rows of whole cache lines, or not
  Trial t;
  const Tensor x(DType::Float32, {columns, kRows});
  std::iota(x.values<float>().begin(), x.values<float>().end(), 0.0F);
  std::vector<float> expected;
  for (int64_t at = 0; at < x.size(); ++at) {
    const int64_t source = at % columns * kRows + at / columns;
    expected.push_back(static_cast<float>(source));
  }
  const Program program = extract(t.builder, {transpose(t.input(x), {1, 0})});
  for (const std::string& name : cpu_instruction_sets())
    CHECK((Executable(program, backend_with(2, name), {}).run(t.inputs).front().to_vector<float>() == expected));
}

TEST_CASE("vector functions are accurate over the whole range", "[kernels]") {
  Trial t;
  std::vector<float> points{0, 1e-20F, 88.7F, -86.0F, 200, -200};
  for (int i = -4000; i <= 4000; ++i) points.push_back(std::sinh(static_cast<float>(i) / 900));
  const Value x = t.input(Tensor::of<float>({std::ssize(points)}, points));
  for (const Op op : {Op::Exp, Op::Tanh, Op::Erf, Op::Sigmoid, Op::Gelu, Op::GeluSlope, Op::Swish, Op::SwishSlope,
                      Op::HardSwish, Op::HardSwishSlope}) {
    const Program program = extract(t.builder, {apply(op, {x})});
    const Numbers exact = interpret(program, {t.inputs[0].to_vector<double>()}).outputs[0];
    const double floor = op >= Op::Gelu ? 1 : 1e-37;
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

}  // namespace
}  // namespace regio::test
