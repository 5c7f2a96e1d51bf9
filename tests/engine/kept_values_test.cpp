// Activations that wait for the backward pass in 16 bits.
#include <bit>
#include <cmath>
#include <cstring>

#include "tests/engine/trial.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

bool have_same_bits(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.shape() == b.shape() && std::memcmp(a.data(), b.data(), a.size_bytes()) == 0;
}

std::vector<Tensor> mixed_run(const Trial& t, const Values& outputs, Backend& backend, CompileOptions options = {}) {
  options.precision = Precision::Mixed;
  return t.checked_run(extract(t.builder, outputs), backend, options);
}

int64_t rounded_values(const Trial& t, const Values& outputs, Precision precision = Precision::Mixed) {
  const Executable executable(t.builder, outputs, {}, {.precision = precision});
  return std::ranges::count(executable.plan().buffers, DType::BFloat16, &Buffer::type);
}

/// The largest distance of a result from that of float32, as a share of its length.
double rounding_error(const Trial& t, const Values& outputs) {
  const std::vector<Tensor> exact = Executable(t.builder, outputs).run(t.inputs);
  const std::vector<Tensor> rounded = mixed_run(t, outputs, backend_with(1));
  double worst = 0;
  for (size_t k = 0; k < exact.size(); ++k) {
    const double error = relative_error(rounded[k].to_vector<double>(), exact[k].to_vector<double>());
    if (!(error <= worst)) worst = error;
  }
  return worst;
}

constexpr int kKeptLayers = 6;
/// Too narrow for a product to round its factors, so that all error comes from what is kept.
constexpr int64_t kNarrowWidth = 8;
constexpr int64_t kRaggedRows = 4099;

/// The gradients of layers that each apply `activation` to a product.
Values gradients_through(Trial& t, const std::function<Value(Value)>& activation) {
  Value x = t.input({kRaggedRows, kNarrowWidth});
  for (int layer = 0; layer < kKeptLayers; ++layer)
    x = activation(matmul(x, t.input({kNarrowWidth, kNarrowWidth}, -0.8, 0.8)));
  return t.gradients_of(x, t.builder.constant(t.random_tensor(x.shape())));
}

TEST_CASE("a gradient that is nearly parallel to a normalised output keeps its digits", "[passes][mixed]") {
  Trial t;
  Value x = t.input({kRaggedRows, kNarrowWidth});
  for (int layer = 0; layer < kKeptLayers; ++layer)
    x = matmul(apply(Op::Gelu, {x}), t.input({kNarrowWidth, kNarrowWidth}, -0.8, 0.8));
  const Value y = x / sqrt(sum(x * x, {1}, true) + 1e-12);
  const Tensor dy = Executable(t.builder, {y + t.weight(y.shape()) * 0.003}).run(t.inputs).front();
  const Values gradients = t.gradients_of(y, t.builder.constant(dy));
  CHECK(rounded_values(t, gradients) > 0);
  CHECK(rounding_error(t, gradients) < 0.01);
}

TEST_CASE("tiles round to bfloat16 as a tensor's cast does", "[kernels][mixed]") {
  Trial t;
  const Tensor numbers = t.random_tensor({5, 37}, -300, 300);
  // Ties both ways, the largest float, infinities, and NaNs whose upper half alone is none or would carry.
  constexpr uint32_t kCorners[] = {0x3f808000, 0x3f818000, 0x7f7fffff, 0x7f800000, 0xff800000, 0x7f800001, 0xffffffff};
  for (size_t i = 0; i < std::size(kCorners); ++i)
    numbers.values<float>()[i] = numbers.values<float>()[numbers.size() - 1 - i] = std::bit_cast<float>(kCorners[i]);
  const Value x = t.input(numbers);
  const auto rounded = [](Value value) { return cast(value, DType::BFloat16); };
  const Value row_maxima = reduce(Combine::Max, t.input({5, 37}), {1}, true);
  const Value sources[] = {x, -x, slice(x, 1, 3, 33), expand(slice(x, 1, 0, 1), {5, 20}), row_maxima};
  for (const std::string& set : cpu_instruction_sets()) {
    for (const Value source : sources) {
      const auto run = [&](Value y) {
        Executable executable(extract(t.builder, {y}), backend_with(1, set), {});
        CHECK(executable.runner_names().front() == "tiles");
        return executable.run(t.inputs).front();
      };
      const Tensor wanted = Executable(t.builder, {source}).run(t.inputs).front().cast(DType::BFloat16);
      CHECK(have_same_bits(run(rounded(source)), wanted));
      CHECK(have_same_bits(run(cast(rounded(source), DType::Float32)), wanted.cast(DType::Float32)));
    }
  }
}

TEST_CASE("factors, gates and smooth activations are kept in 16 bits", "[passes][mixed]") {
  Trial t;
  Values all;
  SECTION("ReLU") { all = gradients_through(t, relu); }
  SECTION("GELU") {
    all = gradients_through(t, [](Value x) { return apply(Op::Gelu, {x}); });
  }
  SECTION("layer normalisation") {
    all = gradients_through(t, [&](Value x) { return standardize(x, {1}, 1e-5).value * t.input({8}) + t.input({8}); });
  }
  CHECK(rounded_values(t, all) >= kKeptLayers - 1);
  CHECK(rounded_values(t, all, Precision::Float32) == 0);
  CHECK(rounding_error(t, all) < 1e-2);
  Executable mixed(t.builder, all, {}, {.precision = Precision::Mixed});
  CHECK(mixed.plan().arena_bytes < Executable(t.builder, all).plan().arena_bytes);
  CHECK(std::ranges::count(mixed.runner_names(), "scalar map") == 0);

  // Neither threads nor running segments again change a bit.
  const std::vector<Tensor> plain = mixed.run(t.inputs);
  CHECK(std::ranges::equal(plain, mixed_run(t, all, backend_with(3)), have_same_bits));
  CHECK(std::ranges::equal(plain, mixed_run(t, all, backend_with(1), {.arena_target_bytes = 0}), have_same_bits));
}

TEST_CASE("a table of constants is kept exactly, whether or not it is folded", "[passes][mixed]") {
  Trial t;
  const Value table = tanh(t.weight({kRaggedRows, kNarrowWidth}));
  const Values gradients = gradients_through(t, [&](Value x) { return x * table; });
  const std::vector<Tensor> folded = mixed_run(t, gradients, backend_with(1), {.recompute = false});
  const std::vector<Tensor> unfolded =
      mixed_run(t, gradients, backend_with(1), {.fold_constants = false, .recompute = false});
  CHECK(rounded_values(t, gradients) > 0);
  CHECK(std::ranges::equal(folded, unfolded, have_same_bits));
}

TEST_CASE("rounding moves no gate", "[passes][mixed]") {
  Trial t;
  const double ceiling = GENERATE(1.0, 1.5, 1.1);
  const Values all = gradients_through(t, [&](Value x) { return clamp(x, 0, ceiling); });
  CHECK((rounded_values(t, all) > 0) == (ceiling != 1.1));  // which is no bfloat16
  CHECK(rounding_error(t, {all.front()}) == 0);             // that of the input passes through gates alone
  CHECK(rounding_error(t, all) < 1e-2);
}

TEST_CASE("what would magnify its rounding is kept exactly", "[passes][mixed]") {
  Trial t;
  std::function<Value(Value)> activation;
  SECTION("a difference from 1") { activation = sigmoid; }
  SECTION("a slope with a jump") {
    activation = [](Value x) { return apply(Op::HardSwish, {x}); };
  }
  SECTION("a gate at another number") {
    activation = [](Value x) { return clamp(x, 0.3, 4); };
  }
  SECTION("a softmax") {
    activation = [](Value x) { return softmax(x, 1); };
  }
  SECTION("a shift, which may cancel a mean") {
    activation = [&](Value x) { return x * t.input({8}) + t.input({8}); };
  }
  CHECK(rounded_values(t, gradients_through(t, activation)) == 0);
}

TEST_CASE("attention keeps its queries, keys and values exactly", "[passes][mixed]") {
  Trial t;
  Value x = t.input({16, 64, 32});
  const auto projected = [&] { return matmul(x, t.weight({32, 32})); };
  for (int layer = 0; layer < 4; ++layer) {
    const Value queries = projected();
    const Value weights = softmax(matmul(queries, transpose(projected(), {0, 2, 1})), -1);
    x = matmul(weights, projected());
  }
  CHECK(rounded_values(t, t.gradients_of(x, t.weight(x.shape()))) == 0);
}

}  // namespace
}  // namespace regio::test
