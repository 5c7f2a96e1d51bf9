// The vectorised powers, logarithms and trigonometric functions against the C library's, in doubles.
#include <cfloat>
#include <cmath>

#include "backend_cpu/kernels/portable_vectors.hpp"
#include "core/text.hpp"
#include "tests/engine/trial.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

const std::vector<float> kAwkwardNumbers{0.0F,  -0.0F, 1,     -1,      2,     -2,     3,        -3,        0.5F, -0.5F,
                                         1e-6F, 127,   -8191, 8192.5F, 1e10F, -3e38F, INFINITY, -INFINITY, NAN};

/// The first result that is further from `exact` than `ulps` units of the last place, on any instruction set.
std::string first_inaccuracy(Trial& t, Value y, const Numbers& exact, double ulps) {
  for (const std::string& instruction_set : cpu_instruction_sets()) {
    Executable executable(extract(t.builder, {y}), backend_with(1, instruction_set), {});
    const Numbers got = executable.run(t.inputs).front().to_vector<double>();
    for (size_t i = 0; i < got.size(); ++i) {
      const double rounded = std::abs(exact[i]) > FLT_MAX ? exact[i] * HUGE_VAL : static_cast<float>(exact[i]);
      const double room = std::max(ulps * FLT_EPSILON * std::abs(rounded), double{FLT_MIN});  // denormals count as 0
      const bool is_close = std::isinf(rounded) ? got[i] == rounded : std::abs(got[i] - rounded) <= room;
      if (std::isnan(rounded) ? !std::isnan(got[i]) : !is_close)
        return text("{}: element {} is {}, not {}", instruction_set, i, got[i], rounded);
    }
  }
  return "";
}

TEST_CASE("trigonometric functions are accurate over their whole range", "[kernels]") {
  const std::pair<Op, double (*)(double)> functions[] = {{Op::Sin, std::sin},   {Op::Cos, std::cos},
                                                         {Op::Tan, std::tan},   {Op::Asin, std::asin},
                                                         {Op::Acos, std::acos}, {Op::Atan, std::atan}};
  for (const auto& [op, function] : functions) {
    Trial t;
    std::vector<float> numbers = kAwkwardNumbers;
    for (const double reach : {1.0, 20.0, 9000.0}) {
      for (const float number : t.random_tensor({300}, -reach, reach).to_vector<float>()) numbers.push_back(number);
    }
    for (int quarter = 1; quarter < 5200; quarter += 37) numbers.push_back(static_cast<float>(quarter * std::acos(0)));
    Numbers exact;
    for (const float number : numbers) exact.push_back(function(number));
    INFO(name_of(op));
    CHECK(first_inaccuracy(t, apply(op, {t.input(Tensor::of({std::ssize(numbers)}, numbers))}), exact, 3) == kNoFault);
  }
}

TEST_CASE("logarithms and rounding are accurate, near 0 and 1 too", "[kernels]") {
  const std::tuple<Op, double (*)(double), double> functions[] = {
      {Op::Log, std::log, 2},     {Op::Log1p, std::log1p, 3}, {Op::Expm1, std::expm1, 3},    {Op::Sqrt, std::sqrt, 0},
      {Op::Floor, std::floor, 0}, {Op::Ceil, std::ceil, 0},   {Op::Round, std::nearbyint, 0}};
  for (const auto& [op, function, ulps] : functions) {
    Trial t;
    std::vector<float> numbers = kAwkwardNumbers;
    numbers.insert(numbers.end(), {1e-30F, 3e38F, 1.5F, -2.5F, 1 + FLT_EPSILON, 0x1p23F - 0.5F, 0x1p23F + 1});
    for (const double reach : {1e-3, 2.0, 80.0}) {
      for (const float number : t.random_tensor({300}, -reach, reach).to_vector<float>()) numbers.push_back(number);
    }
    Numbers exact;
    for (const float number : numbers) exact.push_back(function(number));
    INFO(name_of(op));
    const Value y = apply(op, {t.input(Tensor::of({std::ssize(numbers)}, numbers))});
    CHECK(first_inaccuracy(t, y, exact, ulps) == kNoFault);
  }
}

TEST_CASE("quotients are rounded correctly", "[kernels]") {
  Trial t;
  const Value dividend = t.input({500}, -100, 100);
  const Value y = dividend / t.input({500}, 0.1, 100);
  Numbers exact = t.inputs[0].to_vector<double>();
  for (size_t k = 0; k < exact.size(); ++k) exact[k] /= t.inputs[1].values<float>()[k];
  CHECK(first_inaccuracy(t, y, exact, 0) == kNoFault);
}

TEST_CASE("products of words need no instruction of their own", "[kernels]") {
  using namespace cpu::portable;
  const auto a = Ints(Words{-32768, 32767, 255, 255, -1, 0, 3, -4});
  const auto b = Ints(Words{32767, -32768, -128, 127, -1, 9, 5, 6});
  for (const Ints sums : {plain_word_products(a, b), word_products(a, b)})
    CHECK(std::vector{sums[0], sums[1], sums[2], sums[3]} == std::vector{-2 * 32768 * 32767, -255, 1, -9});
}

TEST_CASE("powers are accurate, and exact where floats can be", "[kernels]") {
  const auto inaccuracy = [](const std::vector<float>& bases, const std::vector<float>& exponents, double ulps) {
    Trial t;
    Numbers exact;
    for (const double base : bases) {
      for (const double exponent : exponents) exact.push_back(std::pow(base, exponent));
    }
    const Value x = t.input(Tensor::of({std::ssize(bases), 1}, bases));
    return first_inaccuracy(t, apply(Op::Pow, {x, t.input(Tensor::of({std::ssize(exponents)}, exponents))}), exact,
                            ulps);
  };
  Trial t;
  CHECK(inaccuracy(kAwkwardNumbers, kAwkwardNumbers, 1) == kNoFault);
  CHECK(inaccuracy(t.random_tensor({40}, 0, 9).to_vector<float>(), t.random_tensor({41}, -50, 50).to_vector<float>(),
                   1) == kNoFault);
  CHECK(inaccuracy({-10, -7, -2, 2, 3, 5, 10}, {0, 1, 2, 3, 4, 5, 6, 7}, 0) == kNoFault);
}

}  // namespace
}  // namespace regio::test
