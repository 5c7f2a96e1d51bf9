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
  const auto [rows, taps, block, has_zero_points] = GENERATE(table<int64_t, int64_t, int64_t, bool>(
      {{1, 96, 32, false}, {2, 150, 64, true}, {3, 70, 32, true}, {6, 128, 128, false}, {9, 96, 32, true}}));
  CAPTURE(rounds, rows, taps);
  Trial t;
  Encoding encoding = random_encoding(t, DType::UInt4, {179, round_up(taps, block)}, {1, block}, has_zero_points);
  encoding.may_round_activations = rounds;
  // Rounding changes nothing where each group holds multiples of a 127th of its largest number.
  const Tensor x = t.random_tensor({rows, taps}, -127, 127).cast(DType::Int32).cast(DType::Float32);
  for (int64_t i = 0; i < x.size(); ++i) {
    float& number = x.values<float>()[i];
    number = std::ldexp(i % taps % 32 == 3 ? -127 : number, -7 - static_cast<int>(i % taps / 32));
  }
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
