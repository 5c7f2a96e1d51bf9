// Products whose factors are rounded to 16 bits.
#include <cmath>

#include "tests/engine/trial.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

/// With every product marked, whatever its size.
Executable all_rounded(Program program, Backend& backend, const CompileOptions& options = {}) {
  for (Command& command : program.commands) {
    if (auto* reduce = command.as<Reduce>()) reduce->precision = Precision::Mixed;
  }
  return {std::move(program), backend, options};
}

std::vector<std::string> sets_that_round() {
  std::vector<std::string> sets = cpu_instruction_sets();
  std::erase_if(sets, [](const std::string& set) { return backend_with(1, set).target().rounded_speed == 1; });
  return sets;
}

int64_t rounded_steps(Executable& executable) {
  return std::ranges::count_if(executable.runner_names(), [](const std::string& name) {
    return name.find("gemm int16") != std::string::npos || name.find("gemm bfloat16") != std::string::npos;
  });
}

/// Each factor errs by at most 2^-9 of an element in bfloat16, or by 2^-16 of a block's norm in int16.
double tolerance_of(const std::string& set) { return backend_with(1, set).target().rounds_finely ? 4e-4 : 4e-3; }

/// `y` and its gradients are close to those in float32, and have the same bits on any number of threads.
void check_rounded(Trial& t, Value y, int64_t least_rounded_steps) {
  const size_t factors = t.inputs.size();
  Values results = t.gradients_of(y, t.input(y.shape()));
  results.resize(factors);
  results.push_back(y);
  const Program program = extract(t.builder, results);
  const CompileOptions direct{.winograd = false};
  const std::vector<Tensor> exact = Executable(program, backend_with(1), direct).run(t.inputs);
  for (const std::string& set : sets_that_round()) {
    Executable alone = all_rounded(program, backend_with(1, set), direct);
    CAPTURE(set, alone.runner_names());
    CHECK(rounded_steps(alone) >= least_rounded_steps);
    const std::vector<Tensor> got = alone.run(t.inputs);
    const std::vector<Tensor> shared = all_rounded(program, backend_with(3, set), direct).run(t.inputs);
    for (size_t i = 0; i < got.size(); ++i) {
      CHECK(relative_error(got[i].to_vector<double>(), exact[i].to_vector<double>()) < tolerance_of(set));
      CHECK((got[i].to_vector<float>() == shared[i].to_vector<float>()));
    }
  }
}

TEST_CASE("rounded products and their gradients are close to float32's", "[kernels][rounded]") {
  Trial t;
  SECTION("several blocks of taps, ragged tiles and panels") {
    const Value x = t.input({53, 803});
    check_rounded(t, matmul(x, t.input({803, 83})) + t.weight({83}), 3);
  }
  SECTION("more columns than a block holds, with an epilogue that runs apart") {
    const Value x = t.input({20, 384});
    check_rounded(t, tanh(matmul(x, t.input({384, 600})) * 0.01), 3);
  }
  SECTION("one row by a weight") { check_rounded(t, matmul(t.input({1, 401}), t.weight({401, 70})), 2); }
  SECTION("a batch of transposed factors") {
    const Value x = transpose(t.input({3, 37, 50}), {0, 2, 1});
    check_rounded(t, matmul(x, transpose(t.input({3, 33, 37}), {0, 2, 1})), 3);
  }
  SECTION("an encoded weight") {
    const Value weight = t.builder.encoded({t.random_tensor({400, 70}).cast(DType::Float16)}, "weight");
    check_rounded(t, matmul(t.input({30, 400}), weight), 2);
  }
}

TEST_CASE("rounded convolutions of random geometry are close to float32's", "[kernels][rounded]") {
  const uint32_t seed = GENERATE(range(0U, 12U));
  CAPTURE(seed);
  Trial t(seed);
  std::vector<Sliding> axes(t.pick(1, 2));
  const int64_t groups = t.pick(1, 2);
  const int64_t channels = t.pick(17, 50);
  Shape image{t.pick(1, 3)};
  Shape filter{groups * t.pick(17, 40), channels};
  for (Sliding& axis : axes) {
    axis = {t.pick(1, 4), t.pick(1, 2), 1, t.pick(0, 2)};
    axis.dilation = axis.stride == 1 ? t.pick(1, 2) : 1;
    image.push_back(axes.size() == 1 ? t.pick(40, 60) : t.pick(11, 14));
    filter.push_back(axis.kernel);
  }
  image.push_back(groups * channels);
  const Value x = transpose(t.input(image), axes.size() == 1 ? Axes{0, 2, 1} : Axes{0, 3, 1, 2});
  check_rounded(t, convolution(x, seed % 2 == 0 ? t.weight(filter) : t.input(filter), groups, axes), 1);
}

TEST_CASE("each row and column of a rounded product keeps its own range", "[kernels][rounded]") {
  constexpr int64_t kLines = 40;
  constexpr int64_t kTaps = 70;
  const bool as_columns = GENERATE(false, true);
  const bool is_transposed = GENERATE(false, true);
  Trial t;
  const Tensor lines = t.random_tensor({kLines, kTaps});
  const std::span<float> x = lines.values<float>();
  for (int64_t at = 0; at < lines.size(); ++at) {
    const int64_t decade = at / kTaps * 16 / 10 - 32;
    x[at] *= std::pow(10.0F, static_cast<float>(decade));
  }
  std::fill_n(x.begin(), kTaps, 0.0F);
  x[kTaps + 3] = NAN;
  x[2 * kTaps + 5] = INFINITY;
  x[3 * kTaps + 69] = -INFINITY;
  Trial turner;
  const Tensor turned = Executable(turner.builder, {transpose(turner.input(lines), {1, 0})}).run(turner.inputs)[0];
  const Value a = is_transposed ? transpose(t.input(turned), {1, 0}) : t.input(lines);
  const Value b = t.input(t.random_tensor({kTaps, kLines}, 0.1, 1));
  const Value y = as_columns ? matmul(transpose(b, {1, 0}), transpose(a, {1, 0})) : matmul(a, b);
  const Program program = extract(t.builder, {y});
  const Numbers exact = interpret(program, t.input_numbers()).outputs[0];
  const auto line_of = [&](const Numbers& all, int64_t line) {
    Numbers own;
    for (int64_t j = 0; j < kLines; ++j) own.push_back(all[as_columns ? j * kLines + line : line * kLines + j]);
    return own;
  };
  for (const std::string& set : sets_that_round()) {
    CAPTURE(set, as_columns, is_transposed);
    Executable executable = all_rounded(program, backend_with(1, set));
    CHECK(rounded_steps(executable) == 1);
    const Numbers got = executable.run(t.inputs)[0].to_vector<double>();
    for (const int64_t line : {0, 2, 3}) CHECK(line_of(got, line) == line_of(exact, line));
    CHECK(std::ranges::all_of(line_of(got, 1), [](double each) { return std::isnan(each); }));
    // The results cancel, by up to a few times.
    for (int64_t line = 4; line < kLines; ++line)
      CHECK(relative_error(line_of(got, line), line_of(exact, line)) < 3 * tolerance_of(set));
  }
}

TEST_CASE("rounded sums of the largest terms do not overflow", "[kernels][rounded]") {
  const int64_t taps = GENERATE(16, 384, 2000);
  Trial t;
  const Value y = matmul(t.input(t.random_tensor({17, taps}, -3, -3)), t.input(t.random_tensor({taps, 20}, -2, -2)));
  for (const std::string& set : sets_that_round()) {
    Executable executable = all_rounded(extract(t.builder, {y}), backend_with(1, set));
    CHECK(rounded_steps(executable) == 1);
    const Numbers got = executable.run(t.inputs)[0].to_vector<double>();
    CHECK(relative_error(got, Numbers(got.size(), 6.0 * static_cast<double>(taps))) < 1e-3);
  }
}

TEST_CASE("mixed precision rounds large products alone, forward and backward", "[passes][rounded]") {
  Trial t;
  const Value x = t.input({300, 320});
  const Value wide = matmul(x, t.input({320, 310}));
  const Value y = matmul(tanh(wide), t.input({310, 8}));
  const Values gradients = t.gradients_of(y, y);
  for (const std::string& set : sets_that_round()) {
    CAPTURE(set);
    Executable mixed(extract(t.builder, gradients), backend_with(1, set), {.precision = Precision::Mixed});
    Executable exact(extract(t.builder, gradients), backend_with(1, set), {});
    CHECK(rounded_steps(mixed) == 3);
    CHECK(rounded_steps(exact) == 0);
  }
}

TEST_CASE("mixed precision leaves a log spectrum exact, and rounds the layers after it", "[passes][rounded]") {
  Trial t;
  const Value frames = t.input({100, 400});
  const Value real = matmul(frames, t.weight({400, 200}));
  const Value imaginary = matmul(frames, t.weight({400, 200}));
  const Value bands = matmul(real * real + imaginary * imaginary, t.weight({200, 80}));
  const Value scores = matmul(log(maximum(bands, 1e-10)), t.weight({80, 200}));
  const Program program = extract(t.builder, {log(sum(exp(scores), {1}, false))});
  for (const std::string& set : sets_that_round()) {
    Executable mixed(program, backend_with(1, set), {.precision = Precision::Mixed});
    CHECK(rounded_steps(mixed) == 1);
  }
}

TEST_CASE("mixed precision leaves exact what becomes a whole number, an angle or a high root", "[passes][rounded]") {
  Trial t;
  const Value x = relu(matmul(t.input({100, 400}), t.weight({400, 200})));
  const std::pair<Value, int64_t> cases[] = {{cast(x, DType::Int64), 0},
                                             {apply(Op::Floor, {x}), 0},
                                             {apply(Op::Sin, {x * 100}), 0},
                                             {apply(Op::Pow, {x, t.builder.scalar(0.1)}), 0},
                                             {apply(Op::Pow, {x, t.builder.scalar(1.5)}), 1},
                                             {cast(less(x, 1), DType::Int64), 1}};
  for (const std::string& set : sets_that_round()) {
    for (const auto& [y, rounded] : cases) {
      Executable mixed(extract(t.builder, {y}), backend_with(1, set), {.precision = Precision::Mixed});
      CHECK(rounded_steps(mixed) == rounded);
    }
  }
}

TEST_CASE("one row takes rounded weights only if they can be kept", "[passes][rounded]") {
  Trial t;
  const Program program = extract(t.builder, {matmul(t.input({1, 300}), t.weight({300, 310}))});
  for (const std::string& set : sets_that_round()) {
    for (const bool is_lean : {false, true}) {
      const WeightStore weights = is_lean ? WeightStore().low_memory() : WeightStore();
      Executable mixed(program, backend_with(1, set), {.precision = Precision::Mixed, .weights = weights});
      CHECK(rounded_steps(mixed) == (is_lean ? 0 : 1));
    }
  }
}

}  // namespace
}  // namespace regio::test
