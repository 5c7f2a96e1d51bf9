#include <cmath>

#include "core/arithmetic.hpp"
#include "tests/engine/trial.hpp"
#include "tests/support/catch.hpp"

using namespace regio;
using namespace regio::test;

namespace {

Tensor random_codes(Trial& t, DType type, const Shape& shape) {
  if (is_float(type)) return t.random_tensor(shape).cast(type);
  return t.random_tensor(shape, 0, 256).cast(DType::UInt8).cast(type);
}

/// A matrix with a scale, and perhaps a zero point, for each block.
Encoding random_encoding(Trial& t, DType type, const Shape& shape, const Shape& block, bool has_zero_points = true) {
  Encoding encoding{random_codes(t, type, shape)};
  if (is_float(type)) return encoding;
  const Shape blocks{ceil_div(shape[0], block[0]), ceil_div(shape[1], block[1])};
  encoding.scales = t.random_tensor(blocks, -0.01, 0.01).cast(t.pick(0, 1) == 0 ? DType::Float32 : DType::Float16);
  encoding.zero_points = random_codes(t, type, has_zero_points ? Shape{blocks[0], blocks[1] + t.pick(0, 1)} : Shape{});
  encoding.columns = shape[1];
  encoding.block_rows = block[0];
  encoding.block_columns = block[1];
  return encoding;
}

/// x times the transpose of the first columns of `w`.
Value times_rows_of(Value x, Value w) {
  const Indices i = indices({x.extent(0), w.extent(0), x.extent(1)});
  return contract({i[0], i[1]}, {i[2]}, x({i[0], i[2]}), w({i[1], i[2]}));
}

/// The bytes of the copies that a plan of `y` and its gradients borrows.
int64_t copied_bytes(Trial& t, Value y) {
  const WeightStore store;
  Values outputs = t.gradients_of(y, y);
  outputs.push_back(y);
  Executable plan(t.builder, outputs, {}, {.weights = store});
  plan.prepare();
  return store.size_bytes();
}

/// Numbers that rounding to bytes keeps, since each group of a row holds multiples of a 127th of its largest.
Tensor whole_steps(Trial& t, int64_t rows, int64_t taps) {
  Tensor x = t.random_tensor({rows, taps}, -127, 127).cast(DType::Int32).cast(DType::Float32);
  for (int64_t i = 0; i < x.size(); ++i) {
    float& number = x.values<float>()[i];
    number = std::ldexp(i % taps % 32 == 3 ? -127 : number, -7 - static_cast<int>(i % taps / 32 % 5));
  }
  return x;
}

/// Under Mixed, `y` is this close to its float32 value on every instruction set, with the same bits on three threads.
void check_mixed(Trial& t, Value y, const std::string& runner, double tolerance) {
  const Program program = extract(t.builder, {y});
  const Numbers exact = Executable(program, backend_with(1), {}).run(t.inputs).front().to_vector<double>();
  for (const std::string& set : cpu_instruction_sets()) {
    const WeightStore store;
    Executable alone(program, backend_with(1, set), {.precision = Precision::Mixed, .weights = store});
    CAPTURE(set, alone.runner_names());
    const Tensor got = alone.run(t.inputs).front();
    CHECK(relative_error(got.to_vector<double>(), exact) < tolerance);
    CHECK(store.size_bytes() == 0);
    if (set != "sse2" && set != "portable") CHECK(std::ranges::count(alone.runner_names(), runner) == 1);
    Executable shared(program, backend_with(3, set), {.precision = Precision::Mixed});
    CHECK((shared.run(t.inputs).front().to_vector<float>() == got.to_vector<float>()));
  }
}

}  // namespace

TEST_CASE("An encoding gives each code the scale and zero point of its block", "[encoding]") {
  const Encoding encoding{Tensor::of<int8_t>({3, 3}, {1, 2, 3, 4, 5, 6, -7, -8, 7}).cast(DType::Int4),
                          Tensor::of<float>({2, 2}, {1, 10, 100, 1000}),
                          Tensor::of<float>({2, 3}, {0, 1, 99, 2, 3, 99}),
                          3,
                          2,
                          2};
  CHECK(decoded(encoding).to_vector<float>() == std::vector<float>{1, 2, 20, 4, 5, 50, -900, -1000, 4000});
}

TEST_CASE("Products and gathers decode every kind of code", "[encoding]") {
  const std::pair<DType, Shape> kinds[] = {
      {DType::Float16, {}},       {DType::BFloat16, {}},  {DType::Int8, {1, 167}}, {DType::UInt8, {101, 1}},
      {DType::UInt8, {101, 167}}, {DType::Int8, {1, 16}}, {DType::Int4, {32, 1}},  {DType::UInt4, {1, 32}}};
  for (const auto& [type, block] : kinds) {
    CAPTURE(to_string(type), block);
    Trial t;
    const Value w = t.builder.encoded(random_encoding(t, type, {101, 167}, block), "w");
    const Value rows = gather(w, t.input(Tensor::of<int64_t>({2}, {-1, 37})), 0);
    const Value y = times_rows_of(rows + t.input({2, 167}), w);
    CHECK(t.fault_in(y) == kNoFault);
    CHECK(copied_bytes(t, y) <= 3 * 101 * 167 * (is_float(type) ? 2 : 1));
  }
}

TEST_CASE("Dequantised filters stay bytes, wherever a transpose stands", "[encoding]") {
  Trial t;
  const bool is_transposed = GENERATE(false, true);
  const Value stored =
      t.builder.constant(random_codes(t, DType::Int8, is_transposed ? Shape{48, 40, 3, 3} : Shape{40, 48, 3, 3}), "w");
  const auto per_channel = [&](const Tensor& list) {
    return reshape(cast(t.builder.constant(list, "p"), DType::Float32), {40, 1, 1, 1});
  };
  const Value codes = cast(is_transposed ? transpose(stored, {1, 0, 2, 3}) : stored, DType::Float32);
  const Value w =
      (codes - per_channel(random_codes(t, DType::Int8, {40}))) * per_channel(t.random_tensor({40}, 0, 0.001));
  const Value y = convolution(t.input({1, 48, 2, 2}), w, 1, {{.pad = 1}, {.pad = 1}});
  CHECK(t.fault_in(y) == kNoFault);
  CHECK(copied_bytes(t, y) <= 2 * stored.size());
}

TEST_CASE("Filters decode where neither their columns nor their taps are contiguous", "[encoding]") {
  Trial t;
  const DType type = GENERATE(DType::UInt8, DType::Int4);
  // A scale for each input channel, as a transposed convolution has.
  Encoding encoding = random_encoding(t, type, {40, 432}, {40, 9});
  encoding.codes = encoding.codes.reshaped({40, 48, 3, 3});
  const Value y = convolution(t.input({1, 48, 2, 2}), t.builder.encoded(encoding, "w"), 1, {{.pad = 1}, {.pad = 1}});
  CHECK(t.fault_in(y) == kNoFault);
  CHECK(copied_bytes(t, y) <= 2 * encoding.codes.size());
}

TEST_CASE("Four-bit rows are multiplied where they lie", "[encoding]") {
  const bool rounds = GENERATE(false, true);
  // Rows, taps, the block size, and whether each block has a zero point.
  const auto [rows, taps, block, has_zero_points] =
      GENERATE(table<int64_t, int64_t, int64_t, bool>({{1, 96, 32, false},

                                                       {1, 224, 32, true},
                                                       {2, 150, 64, true},
                                                       {3, 70, 32, true},
                                                       {6, 128, 128, false},
                                                       {9, 96, 32, true},
                                                       {6, 700, 128, true}}));
  CAPTURE(rounds, rows, taps);
  Trial t;
  Encoding encoding = random_encoding(t, DType::UInt4, {179, round_up(taps, block)}, {1, block}, has_zero_points);
  encoding.may_round_activations = rounds;
  const Tensor x = whole_steps(t, rows, taps);
  const Value y = times_rows_of(t.input(x), t.builder.encoded(encoding, "w")) + t.weight({179});
  CHECK(t.fault_in(y) == kNoFault);
  CHECK(copied_bytes(t, y) == 0);
}

TEST_CASE("Rounded activations are off by half a step at most, and keep a NaN", "[encoding]") {
  const int64_t rows = GENERATE(2, 7);
  Trial t;
  Encoding encoding{Tensor::of<uint8_t>({5, 64}, std::vector<uint8_t>(320, 15)).cast(DType::UInt4),
                    Tensor::of<float>({5, 2}, std::vector<float>(10, 1)),
                    {},
                    64,
                    1,
                    32,
                    true};
  const Tensor x = Tensor::of({rows, 64}, std::vector<float>(rows * 64, 127));
  x.values<float>()[1] = 0.4F;
  x.values<float>()[2] = 0.6F;
  x.values<float>()[70] = NAN;
  const Numbers y = t.run({times_rows_of(t.input(x), t.builder.encoded(encoding, "w"))}).front();
  CHECK(y[4] == 15 * (62 * 127 + 0 + 1));
  CHECK(std::isnan(y[5]));
}

TEST_CASE("Four-bit products take factors and results in any order of axes", "[encoding]") {
  const int64_t rows = GENERATE(1, 2, 7);
  Trial t;
  Encoding encoding = random_encoding(t, DType::UInt4, {96, 720 + 16}, {1, 32});
  encoding.may_round_activations = true;
  const Value w = t.builder.encoded(encoding, "w");
  const Tensor numbers = whole_steps(t, rows, 720);
  const Tensor by_heads(DType::Float32, {9, rows, 80});
  for (int64_t i = 0; i < numbers.size(); ++i)
    by_heads.values<float>()[(i % 720 / 80 * rows + i / 720) * 80 + i % 80] = numbers.values<float>()[i];
  const Indices i = indices({rows, 2, 48, 9, 80});
  const Value x = t.input(by_heads);
  for (const Indices& results : {Indices{i[1], i[0], i[2]}, Indices{i[1], i[2], i[0]}, Indices{i[2], i[1], i[0]}}) {
    const Value y =
        contract(results, {i[3], i[4]}, x({i[3], i[0], i[4]}), w({merge({i[1], i[2]}), merge({i[3], i[4]})}));
    const Program program = extract(t.builder, {y});
    const Expected expected(program, t.input_numbers());
    for (const std::string& set : cpu_instruction_sets()) {
      Executable plan(program, backend_with(2, set), {});
      CAPTURE(set, plan.runner_names());
      CHECK(expected.fault_in(plan.run(t.inputs)) == kNoFault);
      CHECK(std::ranges::count(plan.runner_names(), rows < 7 ? "gemm 4-bit dot" : "gemm 4-bit") == 1);
    }
  }
}

TEST_CASE("Mixed precision multiplies four-bit weights as bytes, in both directions", "[encoding]") {
  // The rows, the weight's rows and columns, the block size, and whether each block has a zero point.
  const auto [rows, height, width, block, has_zero_points] = GENERATE(table<int64_t, int64_t, int64_t, int64_t, bool>(
      {{7, 179, 96, 32, false}, {14, 1301, 150, 64, true}, {261, 64, 672, 32, true}}));
  CAPTURE(rows, height, width);
  Trial t;
  Encoding encoding = random_encoding(t, DType::UInt4, {height, round_up(width, block)}, {1, block}, has_zero_points);
  // Off the middle, all columns of a block would err alike, and a few rows would be too small a sample.
  if (!has_zero_points) encoding.zero_points = Tensor::of<uint8_t>({}, {8});
  const Value w = t.builder.encoded(encoding, "w");
  const Value x = t.input(whole_steps(t, rows, width));
  const Value y = times_rows_of(x, w);
  const Value dx = t.gradients_of(y, t.input(y.shape())).front();
  check_mixed(t, y, "gemm 4-bit", 4e-4);
  // Uniform numbers times uniform scales have a third of their peak as their RMS, and err by 1 / 127 / sqrt(12) of it.
  check_mixed(t, dx, "gemm 4-bit transposed", 8e-3);
}

TEST_CASE("A rounded input gradient bears a huge scale, and keeps a NaN to its row", "[encoding]") {
  Trial t;
  Encoding encoding = random_encoding(t, DType::UInt4, {192, 96}, {1, 32});
  encoding.scales = encoding.scales.cast(DType::Float32);
  std::fill_n(encoding.scales.values<float>().begin(), 3, 0.0F);
  std::fill_n(encoding.scales.values<float>().begin() + 3, 3, 1e4F);
  const Tensor dy = t.random_tensor({5, 192});
  for (int64_t row = 0; row < 5; ++row) dy.values<float>()[row * 192 + 1] = 0;
  const Value y = times_rows_of(t.input({5, 96}), t.builder.encoded(encoding, "w"));
  const Value dx = t.gradients_of(y, t.input(dy)).front();
  check_mixed(t, dx, "gemm 4-bit transposed", 8e-3);

  t.inputs.back().values<float>()[192 + 77] = NAN;
  for (const std::string& set : cpu_instruction_sets()) {
    Executable mixed(extract(t.builder, {dx}), backend_with(1, set), {.precision = Precision::Mixed});
    const std::vector<float> got = mixed.run(t.inputs).front().to_vector<float>();
    for (int64_t i = 0; i < std::ssize(got); ++i) REQUIRE(std::isnan(got[i]) == (i / 96 == 1));
  }
}

TEST_CASE("Of two products with one weight, only that rounds which may", "[encoding]") {
  const bool first_rounds = GENERATE(false, true);
  Trial t;
  const Tensor x = Tensor::of({1, 32}, std::vector<float>(32, 0.25F));
  x.values<float>()[0] = 127;
  const Value input = t.input(x);
  Encoding encoding{Tensor::of<uint8_t>({4, 32}, std::vector<uint8_t>(128, 1)).cast(DType::UInt4),
                    Tensor::of<float>({4, 1}, {1, 1, 1, 1}),
                    {},
                    32,
                    1,
                    32,
                    first_rounds};
  const Value first = times_rows_of(input, t.builder.encoded(encoding, "w"));
  encoding.may_round_activations = !first_rounds;
  const std::vector<Numbers> y = t.run({first, times_rows_of(input, t.builder.encoded(encoding, "w"))});
  CHECK(y[first_rounds ? 0 : 1][0] == 127);
  CHECK(y[first_rounds ? 1 : 0][0] == 127 + 31 * 0.25);
}

TEST_CASE("Zero points between the codes still give the right products", "[encoding]") {
  Trial t;
  Encoding encoding = random_encoding(t, DType::UInt4, {179, 96}, {1, 32});
  encoding.zero_points = t.random_tensor(GENERATE(Shape{}, Shape{179, 3}), 0, 15);
  encoding.may_round_activations = true;
  const Value x = t.input(whole_steps(t, GENERATE(1, 7), 96));
  CHECK(t.fault_in(times_rows_of(x, t.builder.encoded(encoding, "w"))) == kNoFault);
}
