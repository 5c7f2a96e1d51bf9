// Layers that a GEMM along the channels would serve badly, forward and backward.
#include <algorithm>
#include <cmath>

#include "tests/engine/trial.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

/// Those of `y` and of its gradients, in one text.
std::string training_runners(Trial& t, Value y) {
  std::string names;
  for (const std::string& name : Executable(t.builder, t.gradients_of(y, y)).runner_names()) names += name + "; ";
  return names;
}

bool has_runner(const std::string& names, const std::string& name) { return names.find(name) != std::string::npos; }

/// With its channels first or last in memory.
Value images(Trial& t, const Shape& shape, bool channels_last) {
  if (!channels_last) return t.input(shape);
  return transpose(t.input({shape[0], shape[2], shape[3], shape[1]}), {0, 3, 1, 2});
}

TEST_CASE("convolutions with few results in a group run lane-wise, along the groups or the pixels",
          "[kernels][layers]") {
  struct Case {
    int64_t groups, inputs, results, width, stride;
  };
  const Case c = GENERATE(Case{16, 1, 1, 6, 1}, Case{16, 1, 2, 6, 1}, Case{17, 2, 1, 6, 1}, Case{16, 3, 4, 7, 2},
                          Case{1, 3, 1, 35, 1}, Case{1, 2, 3, 35, 1}, Case{3, 1, 1, 35, 1});
  const bool channels_last = GENERATE(false, true);
  CAPTURE(c.groups, c.inputs, c.results, channels_last);
  Trial t;
  const Sliding window{3, c.stride, 1, 1};
  const Value x = images(t, {2, c.groups * c.inputs, 17, c.width}, channels_last);
  const Value w = t.input({c.groups * c.results, c.inputs, 3, 3});
  const Value y = convolution(x, w, c.groups, {window, window}) + t.weight({w.extent(0), 1, 1});
  CHECK(t.fault_in(y) == kNoFault);
  const std::string runners = training_runners(t, y);
  CAPTURE(runners);
  CHECK(has_runner(runners, "lane-wise"));
  for (const char* slow : {"gemm", "dot", "scalar"}) CHECK(!has_runner(runners, slow));
}

TEST_CASE("a deep convolution with few results stays a GEMM", "[layers]") {
  Trial t;
  const Value y = convolution(t.input({1, 128, 20, 20}), t.weight({4, 128, 3, 3}), 1, {{3, 1, 1, 1}, {3, 1, 1, 1}});
  CHECK(std::ranges::count(Executable(t.builder, {y}).runner_names(), "gemm float32") > 0);
}

TEST_CASE("an epilogue keeps to its group where bands run over the groups", "[kernels][layers]") {
  Trial t;
  const Value x = relu(t.input({1, 64, 12, 12}));
  const Value y = tanh(convolution(x, t.weight({128, 16, 1, 1}), 4, {{1, 1, 1, 0}, {1, 1, 1, 0}}));
  const Program program = extract(t.builder, {y});
  const Expected expected(program, t.input_numbers());
  for (const int threads : {1, 3}) {
    Executable banded(program, backend_with(threads), {.band_bytes = 9 << 10});
    CHECK(banded.runner_names().front() == "bands [tiles, gemm float32]");
    CHECK(expected.fault_in(banded.run(t.inputs)) == kNoFault);
  }
}

TEST_CASE("narrow convolutions of any stride, dilation and padding agree with the interpreter", "[layers]") {
  const uint32_t seed = GENERATE(range(0U, 24U));
  CAPTURE(seed);
  Trial t(seed);
  const int64_t groups = seed % 2 == 0 ? t.pick(8, 18) : t.pick(1, 2);
  const int64_t inputs = t.pick(1, 3);
  const auto window = [&] { return Sliding{t.pick(1, 3), t.pick(1, 3) / 3 + 1, t.pick(1, 2), t.pick(0, 2)}; };
  const std::vector<Sliding> axes{window(), window()};
  const Value x = images(t, {t.pick(1, 2), groups * inputs, 5, groups > 2 ? 6 : t.pick(16, 40)}, t.pick(0, 1) == 1);
  const Value w = t.input({groups * t.pick(1, 4), inputs, axes[0].kernel, axes[1].kernel});
  CHECK(t.fault_in(convolution(x, w, groups, axes)) == kNoFault);
}

TEST_CASE("a local correlation runs lane-wise along its pixels", "[kernels][layers]") {
  Trial t;
  const Indices i = indices({2, 5, 4, 35});
  const Indices shift = indices({3, 9});
  const Value y = contract({i[0], merge(shift), i[2], i[3]}, {i[1]}, t.input({2, 5, 4, 35})(i),
                           t.input({2, 5, 6, 43})({i[0], i[1], i[2] + shift[0], i[3] + shift[1]}));
  CHECK(t.fault_in(y) == kNoFault);
  CHECK(Executable(t.builder, {y}).runner_names() == std::vector<std::string>{"lane-wise"});
}

TEST_CASE("a product with a band matrix runs lane-wise, however long the band", "[kernels][layers]") {
  Trial t;
  const Indices i = indices({2, 350, 9});
  const Index entry = index(700);
  const Element near = t.input({2, 350, 9})(i).guard({{entry - 2 * i[1], -1, 3}});
  const Value y = contract({i[0], entry, i[2]}, {i[1]}, near, t.weight({1750})({2 * entry + i[1]}));
  CHECK(t.fault_in(y) == kNoFault);
  CHECK(training_runners(t, y) == "lane-wise; lane-wise; ");
}

TEST_CASE("a sum of products whose factors lie differently is vectorised", "[kernels][layers]") {
  Trial t;
  const Value y = sum(images(t, {2, 9, 5, 7}, false) * images(t, {2, 9, 5, 7}, true), {0, 2, 3}, false);
  CHECK(t.fault_in(y) == kNoFault);
  CHECK(!has_runner(training_runners(t, y), "scalar"));
}

TEST_CASE("gathers and scatters move elements and rows, many at a time", "[kernels][layers]") {
  const Shape shape = GENERATE(Shape{2, 2, 19}, Shape{2, 9, 19});
  Trial t;
  std::vector<int64_t> positions(300);
  for (int64_t& position : positions) position = t.pick(-19, 18);
  const Value y = gather(t.input(shape), t.builder.constant(Tensor::of({300}, positions)), 2);
  CHECK(t.fault_in(y) == kNoFault);
  positions.back() = 19;
  const Value beyond = gather(t.input(shape), t.input(Tensor::of({300}, positions)), 2);
  CHECK_THROWS_WITH(t.run({beyond}), mentions("index 19 is out of range"));
}

TEST_CASE("an extreme over many positions is vectorised, and its first winner takes the gradient",
          "[kernels][layers]") {
  const Combine combine = GENERATE(Combine::Max, Combine::Min);
  const float top = combine == Combine::Max ? 2 : -2;
  Trial t;
  const Tensor contents = t.random_tensor({3, 300});
  const std::span<float> x = contents.values<float>();
  x[7] = x[290] = x[599] = x[600] = top;
  x[870] = x[880] = NAN;
  const Indices i = indices({3, 300});
  const Extreme found = extreme(combine, {i[0]}, {i[1]}, t.input(contents)(i));
  CHECK(!has_runner(training_runners(t, found.value), "scalar reduce"));
  const std::vector<Numbers> results =
      t.run({found.value, found.winner, t.gradients_of(found.value, full(t.builder, {3}, 1)).front()});
  CHECK((results[0][0] == top && results[0][1] == top && std::isnan(results[0][2])));
  CHECK(results[1] == Numbers{7, 299, 270});
  Numbers slopes(900);
  slopes[7] = slopes[599] = slopes[870] = 1;
  CHECK(results[2] == slopes);
}

}  // namespace
}  // namespace regio::test
