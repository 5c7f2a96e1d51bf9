// Integer products, pools and conversions give the interpreter's numbers exactly, on every instruction set.
#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "geometry/builder/scan.hpp"
#include "tests/engine/trial.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

/// Sizes of codes that lead to each micro-kernel, to repeated steps, and to the largest sums.
enum class Spread : uint8_t { Small, SevenBitsWithOutliers, SevenBits, Full, Extremes };

class ByteTrial : public Trial {
 public:
  using Trial::Trial;

  DType byte_type() { return pick(0, 1) == 0 ? DType::UInt8 : DType::Int8; }

  Tensor codes(DType type, const Shape& shape, Spread spread) {
    std::vector<int64_t> numbers(element_count(shape));
    int64_t extreme = 127;
    for (int64_t& number : numbers) {
      if (pick(0, 15) == 0) extreme = -1 - extreme;  // in runs, as saturation needs
      if (spread == Spread::Small) number = pick(-16, 16);
      if (spread == Spread::SevenBitsWithOutliers) number = pick(0, 1999) == 0 ? extreme : pick(-32, 32);
      if (spread == Spread::SevenBits) number = pick(-64, 64);
      if (spread == Spread::Full) number = pick(-128, 127);
      if (spread == Spread::Extremes) number = extreme;
      if (type == DType::UInt8) number += 128;
    }
    return Tensor::of(shape, numbers).cast(type);
  }

  Value constant(const Tensor& tensor) { return builder.constant(tensor, "weight"); }

  /// Activations less a zero point that arrives with them.
  Value activations(const Shape& shape, DType computed) {
    const DType type = byte_type();
    const Value x = input(codes(type, shape, pick(0, 1) == 0 ? Spread::Extremes : Spread::Full));
    return cast(x, computed) - cast(input(codes(type, {}, Spread::Full)), computed);
  }

  /// Weights less no zero point, one, or one for each entry of the shape `channels`.
  Value weights(const Shape& shape, const Shape& channels, DType computed, bool is_constant = true) {
    const DType type = byte_type();
    const Tensor contents = codes(type, shape, static_cast<Spread>(pick(0, 4)));
    const Value w = cast(is_constant ? constant(contents) : input(contents), computed);
    const int64_t kind = pick(0, 2);
    return kind == 0 ? w : w - cast(constant(codes(type, kind == 1 ? Shape{} : channels, Spread::Small)), computed);
  }

  /// Powers of two, which keep floats exact, and make rounding meet ties.
  Value scales(const Shape& shape, int64_t least_power) {
    Tensor tensor(DType::Float32, shape);
    for (float& scale : tensor.values<float>()) scale = std::ldexp(1.0F, static_cast<int>(least_power + pick(0, 2)));
    return constant(tensor);
  }

  Value quantized(Value x, double scale) {
    const DType type = byte_type();
    const double least = type == DType::UInt8 ? 0 : -128;
    const Value zero_point = builder.scalar(least + static_cast<double>(pick(0, 255)));
    return cast(clamp(apply(Op::Round, {x / scale}) + zero_point, least, least + 255), type);
  }

  /// Bytes less a constant zero point, and times a power of two.
  Value dequantized(Value bytes, double scale) {
    const Value zero_point = constant(codes(bytes.dtype(), {}, Spread::Full));
    return (cast(bytes, DType::Float32) - cast(zero_point, DType::Float32)) * scale;
  }
  Value dequantized(const Shape& shape, double scale) {
    return dequantized(input(codes(byte_type(), shape, Spread::Full)), scale);
  }

  std::vector<std::string> runners(const Values& outputs) {
    return Executable(extract(builder, outputs), backend_with(1), {}).runner_names();
  }

  /// The first difference from the interpreter, at one thread and at three.
  std::string inexact(const Values& outputs, int64_t byte_reductions) {
    const Program program = extract(builder, outputs);
    std::vector<Numbers> numbers;
    for (const Tensor& tensor : inputs) numbers.push_back(tensor.to_vector<double>());
    const std::vector<Numbers> expected = interpret(program, numbers).outputs;
    for (const std::string& instruction_set : cpu_instruction_sets()) {
      for (const int threads : {1, 3}) {
        Executable executable(program, backend_with(threads, instruction_set), {});
        if (count_byte_reductions(executable.plan()) != byte_reductions) return "floats in\n" + to_string(program);
        const std::vector<Tensor> results = executable.run(inputs);
        for (size_t i = 0; i < results.size(); ++i) {
          const Numbers got = results[i].to_vector<double>();
          const auto [wrong, right] = std::ranges::mismatch(
              got, expected[i], [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); });
          if (wrong == got.end()) continue;
          return text("{} at {} threads: element {} of output {} is {}, not {}, in\n{}", instruction_set, threads,
                      wrong - got.begin(), i, *wrong, *right, to_string(program));
        }
      }
    }
    return "";
  }

 private:
  static int64_t count_byte_reductions(const Plan& plan) {
    return std::ranges::count_if(plan.steps, [&](const Step& step) {
      const auto* reduce = std::get_if<ReduceStep>(&step.body);
      return reduce != nullptr && element_bytes(plan.buffers[reduce->factors.front().buffer].type) == 1;
    });
  }
};

using Names = std::vector<std::string>;

/// Has the form of a quantised swish, with functions that are exact.
Value gated(ByteTrial& t, Value bytes) {
  const Value x = t.dequantized(bytes, 0.25);
  return t.quantized(x * t.dequantized(t.quantized(abs(x), 0.5), 0.125), 4);
}

/// What may follow a product: each kind ends its pass over the sums at another place.
Value epilogue_of(ByteTrial& t, Value sums, const Shape& channels) {
  const Value bias = cast(t.constant(t.codes(DType::Int8, channels, Spread::Full)), DType::Float32);
  const Value y = sums * t.scales(channels, -6) + bias;
  switch (t.pick(0, 9)) {
    case 0:
      return y;
    case 1:
      return t.quantized(y, 4);
    case 2:
      return t.quantized(relu(y), t.pick(0, 1) == 0 ? 8 : -8);
    case 3:
      return t.quantized(clamp(y, -101, 333), 2);
    case 4:
      return t.quantized(cast(t.quantized(y, 4), DType::Float32) * 0.5 + t.activations(y.shape(), DType::Float32), 2);
    case 5:
      return gated(t, t.quantized(y, 4));
    case 6:
      return t.dequantized(gated(t, t.quantized(y, 4)), 2);
    case 7:
      return t.quantized(relu(t.dequantized(t.quantized(y, 4), 0.5) + t.dequantized(y.shape(), 0.25)), 2);
    case 8:
      return t.dequantized(t.quantized(t.dequantized(y.shape(), 1) + t.dequantized(t.quantized(y, 4), 0.5), -2), 1);
    default:
      return abs(y - 3);
  }
}

TEST_CASE("integer matrix products are exact", "[integer][kernels]") {
  for (uint32_t seed = 0; seed < 24; ++seed) {
    ByteTrial t(seed);
    const bool as_int32 = seed % 2 == 0;
    const DType type = as_int32 ? DType::Int32 : DType::Float32;
    const int64_t rows = t.pick(1, 13);
    const int64_t depth = t.pick(0, 1) == 0 ? 8 * t.pick(1, 9) : t.pick(2, 70);
    const int64_t columns = t.pick(as_int32 ? 1 : 8, 70);
    const Shape batch = seed % 3 == 0 ? Shape{2, depth, columns} : Shape{depth, columns};
    const Value x = t.activations({rows, depth}, type);
    const Value sums = matmul(x, t.weights(batch, {columns}, type, !as_int32 || seed % 4 == 0));
    INFO("seed " << seed);
    CHECK(t.inexact({as_int32 ? sums : epilogue_of(t, sums, {columns})}, 1) == kNoFault);
  }
}

TEST_CASE("integer convolutions are exact, dense, grouped and depthwise", "[integer][kernels]") {
  for (uint32_t seed = 0; seed < 24; ++seed) {
    ByteTrial t(seed);
    const bool is_depthwise = seed % 3 == 0;
    const int64_t groups = is_depthwise ? t.pick(16, 40) : seed % 3;
    const int64_t inputs = is_depthwise ? 1 : t.pick(0, 1) * 13 + t.pick(2, 4);
    const int64_t outputs = groups * (is_depthwise ? 1 : t.pick(8, 20));
    const Sliding down{t.pick(2, 3), t.pick(1, 2), t.pick(1, 2), t.pick(0, 3)};
    const Sliding across{t.pick(1, 3), t.pick(1, 2), 1, t.pick(0, 1)};
    const Shape planes{t.pick(1, 2), groups * inputs, t.pick(5, 6), t.pick(3, 7)};
    const Shape pixels{planes[0], planes[2], planes[3], planes[1]};
    const Value x = seed % 4 == 0 ? t.activations(planes, DType::Float32)
                                  : transpose(t.activations(pixels, DType::Float32), {0, 3, 1, 2});
    const Value w = t.weights({outputs, inputs, down.kernel, across.kernel}, {outputs, 1, 1, 1}, DType::Float32);
    const Value sums = convolution(x * 0.5, w * t.scales({outputs, 1, 1, 1}, -1), groups, {down, across});
    INFO("seed " << seed);
    CHECK(t.inexact({epilogue_of(t, sums, {outputs, 1, 1})}, 1) == kNoFault);
  }
}

TEST_CASE("integer depthwise windows are exact, whether or not they slide", "[integer][kernels]") {
  const auto [channels, width, down, across] = GENERATE(table<int64_t, int64_t, Sliding, Sliding>({
      {37, 6, {5, 1, 1, 2}, {5, 1, 1, 2}},    // two groups of rows, and a narrow last block
      {261, 6, {3, 2, 1, 1}, {5, 2, 1, 2}},   // two blocks of columns
      {24, 133, {2, 1, 1, 0}, {3, 1, 2, 2}},  // lines that are cut, and a dilation
      {16, 9, {3, 1, 1, 4}, {2, 3, 2, 5}},    // windows that lie in the padding alone
      {16, 5, {3, 1, 1, 1}, {3, 1, 12, 12}},  // nothing to share
      {19, 7, {3, 1, 1, 1}, {1, 1, 1, 0}},    // across the lines
      {32, 4, {4, 1, 1, 0}, {4, 1, 1, 0}},    // one pixel wide
  }));
  ByteTrial t(static_cast<uint32_t>(channels + width));
  const Value x = transpose(t.activations({1, 5, width, channels}, DType::Float32), {0, 3, 1, 2});
  const Value w = t.weights({channels, 1, down.kernel, across.kernel}, {channels, 1, 1, 1}, DType::Float32);
  const Value sums = convolution(x * 0.5, w * t.scales({channels, 1, 1, 1}, -1), channels, {down, across});
  for (const Value y : {sums, t.quantized(sums, 256)}) {
    const Value pixels = transpose(y, {0, 2, 3, 1});
    CHECK(std::ranges::count(t.runners({pixels}), "depthwise int8") == 1);
    CHECK(t.inexact({pixels}, 1) == kNoFault);
  }
}

TEST_CASE("depthwise weights may lie 255 from their zero point", "[integer][kernels]") {
  ByteTrial t;
  const Value x = transpose(t.activations({1, 4, 5, 16}, DType::Float32), {0, 3, 1, 2});
  const Value w = cast(t.constant(t.codes(DType::Int8, {16, 1, 3, 3}, Spread::Extremes)), DType::Float32);
  const Value zero_points = cast(t.constant(t.codes(DType::Int8, {16, 1, 1, 1}, Spread::Extremes)), DType::Float32);
  CHECK(t.inexact({convolution(x, w - zero_points, 16, {{.pad = 1}, {.pad = 1}})}, 1) == kNoFault);
}

TEST_CASE("activations and residual sums after an integer product stay in bytes", "[integer][kernels]") {
  for (uint32_t seed = 0; seed < 6; ++seed) {
    ByteTrial t(seed);
    const Shape shape{t.pick(9, 21), t.pick(8, 80)};
    const Value x = t.activations({shape[0], 16}, DType::Float32);
    const Value bytes = t.quantized(matmul(x, t.weights({16, shape[1]}, {shape[1]}, DType::Float32)), 256);
    const Value sum = t.quantized(t.dequantized(bytes, 0.5) + t.dequantized(shape, 0.25), 1);
    for (const Value y : {gated(t, bytes), sum}) {
      CHECK(t.runners({y}) == Names{"gemm int8"});
      CHECK(t.inexact({y}, 1) == kNoFault);
    }
  }
}

TEST_CASE("the rest of an epilogue finds the bytes, whether or not they are stored", "[integer][kernels]") {
  for (uint32_t seed = 0; seed < 4; ++seed) {
    ByteTrial t(seed);
    const Value sums = matmul(t.activations({7, 16}, DType::Float32), t.weights({16, 21}, {21}, DType::Float32));
    const Value bytes = t.quantized(sums, 256);
    const Value larger = maximum(bytes, t.input(t.codes(bytes.dtype(), {7, 21}, Spread::Full)));
    const Value floats = t.dequantized(bytes, 0.5);
    for (const Values& outputs :
         {Values{larger}, {bytes, floats}, {larger, floats}, {floats, gated(t, bytes)}, {sums, bytes}})
      CHECK(t.inexact(outputs, 1) == kNoFault);
  }
}

TEST_CASE("functions of bytes that give bytes need no floats in memory", "[integer][kernels]") {
  for (const int64_t channels : {8, 37, 80}) {
    ByteTrial t(static_cast<uint32_t>(channels));
    const Shape shape{2, 16, channels};
    const Value bytes = t.input(t.codes(t.byte_type(), shape, Spread::Full));
    const Value gates = t.input(t.codes(DType::Int8, {2, 1, channels}, Spread::Full).cast(DType::Float32));
    const Value excited = t.quantized(t.dequantized(bytes, 0.5) * gates, 32);
    const Value sum = t.quantized(t.dequantized(bytes, 0.5) + t.dequantized(shape, 1), 2);
    CHECK(
        t.inexact({t.quantized((t.dequantized(bytes, 1) + 0.5) / t.input(Tensor(DType::Float32, {2, 1, channels})), 1)},
                  0) == kNoFault);
    for (const Value y : {gated(t, bytes), excited, sum}) {
      CHECK(t.runners({y}) == Names{"byte map"});
      CHECK(t.inexact({y}, 0) == kNoFault);
    }
  }
}

TEST_CASE("zeros, infinities and NaN after an integer product act as they do on floats", "[integer]") {
  const double odd = GENERATE(0.0, HUGE_VAL, -HUGE_VAL, std::nan(""));
  ByteTrial t(3);
  const auto biased = [&] {
    const Value sums = matmul(t.activations({5, 8}, DType::Float32), t.weights({8, 40}, {40}, DType::Float32));
    return sums * 0.5 + cast(t.constant(t.codes(DType::Int8, {40}, Spread::Small)), DType::Float32);
  };
  std::vector<double> numbers(40, 2);
  numbers[33] = odd;
  const Value columns = t.input(Tensor::of({40}, numbers).cast(DType::Float32));
  const Value number = t.input(Tensor::of<double>({}, {odd}).cast(DType::Float32));
  for (const Value y : {biased() / number, biased() * number, biased() / columns, biased() * columns + 1,
                        relu(biased()) / number, (biased() + columns) * 0.25})
    CHECK(t.inexact({y}, 1) == kNoFault);
  if (odd == 0) CHECK(t.inexact({t.quantized((biased() + 0.25) / number, 1)}, 1) == kNoFault);
}

TEST_CASE("integer products are exact across blocks of rows and columns", "[integer][large]") {
  for (uint32_t seed = 0; seed < 3; ++seed) {
    ByteTrial t(seed);
    const Value tall = matmul(t.activations({301, 40}, DType::Float32), t.weights({40, 75}, {75}, DType::Float32));
    const Value wide = matmul(t.activations({3, 24}, DType::Float32), t.weights({24, 2100}, {2100}, DType::Float32));
    const Value image = transpose(t.activations({1, 9, 10, 261}, DType::Float32), {0, 3, 1, 2});
    const Value depthwise =
        convolution(image, t.weights({261, 1, 3, 3}, {261, 1, 1, 1}, DType::Float32), 261, {{.pad = 1}, {.pad = 1}});
    CHECK(t.inexact({epilogue_of(t, tall, {75}), epilogue_of(t, wide, {2100}), epilogue_of(t, depthwise, {261, 1, 1})},
                    3) == kNoFault);
  }
}

TEST_CASE("a product in the body of a scan runs on bytes too", "[integer]") {
  ByteTrial t;
  const Value w = t.weights({16, 16}, {16}, DType::Float32);
  const auto turn = [&](const Turn& in) {
    const Value next = matmul(cast(t.quantized(in.states[0], 256), DType::Float32), w) + in.entries[0];
    return Turn{Values{next}, Values{next}};
  };
  const Turn start{Values{t.activations({2, 16}, DType::Float32)}, Values{t.activations({7, 2, 16}, DType::Float32)}};
  const Value y = scan(start, turn).entries[0];
  const Program program = program_after("integers", extract(t.builder, {y}), backend_with(1));
  CHECK(to_string(program).find("counting from") != std::string::npos);
  CHECK(t.inexact({y}, 0) == kNoFault);  // none outside the scan
}

TEST_CASE("the longest integer sum of the largest products does not saturate", "[integer][kernels]") {
  for (const auto& [code, zero_point] : {std::pair(-128, 127), std::pair(127, -128), std::pair(64, 0)}) {
    ByteTrial t;
    const auto filled = [](const Shape& shape, int64_t number, DType type) {
      return Tensor::of(shape, std::vector<int64_t>(element_count(shape), number)).cast(type);
    };
    const Value x = cast(t.input(filled({1, kMostIntegerTaps}, 255, DType::UInt8)), DType::Int32);
    const Value w = cast(t.constant(filled({kMostIntegerTaps, 2}, code, DType::Int8)), DType::Int32);
    const Value y = matmul(x, w - cast(t.constant(filled({}, zero_point, DType::Int8)), DType::Int32));
    CHECK(t.run({y}).front().front() == 255.0 * (code - zero_point) * kMostIntegerTaps);
    CHECK(t.inexact({y}, 1) == kNoFault);
  }
}

TEST_CASE("pools of dequantised bytes take the extremes of the bytes", "[integer][kernels]") {
  for (uint32_t seed = 0; seed < 6; ++seed) {
    ByteTrial t(seed);
    const Value x = transpose(t.activations({1, 7, 6, t.pick(16, 40)}, DType::Float32), {0, 3, 1, 2});
    const Combine combine = seed % 2 == 0 ? Combine::Max : Combine::Min;
    const std::vector<Sliding> window{{.stride = 2, .pad = 1}, {.kernel = 2}};
    // A negative scale turns the order around, so that pool stays in floats.
    CHECK(t.inexact({pooling(combine, x * 0.25, window), pooling(combine, x * -0.25, window)}, 1) == kNoFault);
  }
}

TEST_CASE("a sum of bytes that cancels keeps its zero point at a tiny scale", "[integer]") {
  ByteTrial t(1);
  const Tensor codes = t.codes(DType::UInt8, {8, 64}, Spread::Small);
  const auto numbers = [&](double scale) { return (cast(t.input(codes), DType::Float32) - 117) * scale; };
  const Value sum = numbers(0.03) + numbers(-0.03);
  const Value y = cast(clamp(apply(Op::Round, {sum / 1e-9}) + 100, 0, 255), DType::UInt8);
  CHECK(t.run({y}).front() == Numbers(codes.size(), 100));
}

TEST_CASE("average pools of dequantised bytes add up the bytes", "[integer][kernels]") {
  for (const int64_t channels : {16, 37, 72}) {
    ByteTrial t(static_cast<uint32_t>(channels));
    const Value x = transpose(t.activations({2, 17, 18, channels}, DType::Float32), {0, 3, 1, 2}) * 0.25;
    const Value windows = transpose(pooling(Combine::Sum, x, {{.stride = 2}, {.kernel = 2}}), {0, 2, 3, 1});
    for (const Value y : {windows, reduce(Combine::Sum, x, {2, 3}, false)}) {
      CHECK(std::ranges::count(t.runners({y}), "byte pool") == 1);
      CHECK(t.inexact({y}, 1) == kNoFault);
    }
  }
}

TEST_CASE("a pool adds up products of bytes as they have wrapped around", "[integer]") {
  ByteTrial t;
  const Value a = t.input(Tensor::of({1, 2, 2, 16}, std::vector<uint8_t>(64, 20)));
  const Value x = transpose(cast(a * a, DType::Float32), {0, 3, 1, 2}) * 0.25;
  CHECK(t.run({reduce(Combine::Sum, x, {2, 3}, false)}).front() == Numbers(16, 400 % 256));
}

TEST_CASE("bytes share tiles with floats, and wrap around as their type does", "[integer][kernels]") {
  for (const int64_t columns : {1, 5, 16, 37}) {
    ByteTrial t(static_cast<uint32_t>(columns));
    const Value x = t.activations({3, columns}, DType::Float32) * t.scales({3, 1}, -2);
    const Value q = t.quantized(x, 0.5);
    const Value other = t.input(t.codes(q.dtype(), {columns}, Spread::Full));
    const Value again = t.quantized(cast(maximum(q, other), DType::Float32) * 0.5, 1);
    CHECK(t.inexact({q, again, less(q, other), transpose(q, {1, 0})}, 0) == kNoFault);
  }
  ByteTrial t;
  const Value a = t.input(Tensor::of<int8_t>({3}, {100, -128, 16}));
  const Values wrapped{cast(a + a, DType::Float32), a * a, cast(a, DType::UInt8), -a};
  CHECK(t.run(wrapped) == std::vector<Numbers>{{-56, 0, 32}, {16, 0, 0}, {100, 128, 16}, {-100, -128, -16}});
}

}  // namespace
}  // namespace regio::test
