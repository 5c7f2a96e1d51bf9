#include <cmath>

#include "geometry/passes/passes.hpp"
#include "tests/engine/program_check.hpp"
#include "tests/engine/trial.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

/// Where moving is free the transforms pay at sizes that the interpreter can take.
bool apply_winograd_at_any_size(Program& program) {
  program = program_after("simplify", program, backend_with(1));
  Target target = backend_with(1).target();
  target.move_cost = 0;
  const bool applied = apply_winograd(program, target);
  check_program("winograd", program);
  return applied;
}

int64_t flops_of_plan(const Executable& executable) {
  int64_t flops = 0;
  for (const Step& step : executable.plan().steps) flops += flops_of(step);
  return flops;
}

TEST_CASE("Winograd's algorithm gives the interpreter's convolution and gradients", "[passes]") {
  Trial t;
  const Value x = t.input({2, 8, GENERATE(12, 15), 5});
  const Shape filter{8, 8, 3, 3};
  const Value y =
      convolution(x, GENERATE(false, true) ? t.weight(filter) : t.input(filter), 1, {{3, 1, 1, 1}, {3, 1, 1, 1}});
  Values results = t.gradients_of(y, t.input(y.shape()));
  results.resize(t.inputs.size() - 1);
  results.push_back(y);
  for (const Value result : results) {
    Program program = extract(t.builder, {result});
    const Expected direct(program, t.input_numbers());
    CHECK(apply_winograd_at_any_size(program));
    CHECK(direct.fault_in(t.checked_run(program, backend_with(1), {.winograd = false})).empty());
  }
}

TEST_CASE("Winograd's algorithm is chosen for wide layers, and takes fewer operations", "[passes][large]") {
  Trial t;
  const Value y = convolution(t.input({1, 128, 15, 16}), t.weight({128, 128, 3, 3}), 1, {{3, 1, 1, 1}, {3, 1, 1, 1}});
  Executable fast(t.builder, {y});
  Executable direct(t.builder, {y}, {}, {.winograd = false});
  CHECK(4 * flops_of_plan(fast) < 3 * flops_of_plan(direct));
  const Numbers got = fast.run(t.inputs)[0].to_vector<double>();
  const Numbers expected = direct.run(t.inputs)[0].to_vector<double>();
  double worst = 0;
  for (size_t i = 0; i < got.size(); ++i) worst = std::max(worst, std::abs(got[i] - expected[i]));
  CHECK(worst < 1e-3);  // of results that reach 40
}

TEST_CASE("Winograd's algorithm takes both axes, and rounded it errs less than bfloat16 would", "[passes][large]") {
  Trial t;
  const Value x = transpose(t.input({1, 24, 27, 160}), {0, 3, 1, 2});
  const Value y = convolution(x, t.weight({160, 160, 3, 3}), 1, {{3, 1, 1, 1}, {3, 1, 1, 1}});
  const Program program = extract(t.builder, {y});
  Executable direct(program, backend_with(1), {.winograd = false});
  const Numbers expected = direct.run(t.inputs)[0].to_vector<double>();
  for (const Precision precision : {Precision::Float32, Precision::Mixed}) {
    Executable fast(program, backend_with(1), {.precision = precision});
    const double error = relative_error(fast.run(t.inputs)[0].to_vector<double>(), expected);
    CHECK(error < (precision == Precision::Mixed ? 2.5e-3 : 3e-6));
    if (precision == Precision::Float32) CHECK(3 * flops_of_plan(fast) < flops_of_plan(direct));
  }
}

TEST_CASE("Winograd's algorithm leaves sequences, causal windows and depthwise ones alone", "[passes]") {
  Trial t;
  Value y;
  SECTION("one axis") { y = convolution(t.input({2, 8, 32}), t.weight({8, 8, 3}), 1, {{3, 1, 1, 1}}); }
  SECTION("one axis of two") {
    y = convolution(t.input({2, 8, 32, 4}), t.weight({8, 8, 3, 1}), 1, {{3, 1, 1, 1}, {1, 1, 1, 0}});
  }
  SECTION("depthwise") {
    y = convolution(t.input({2, 8, 12, 12}), t.weight({8, 1, 3, 3}), 8, {{3, 1, 1, 1}, {3, 1, 1, 1}});
  }
  SECTION("padded before, or cut off afterwards") {
    const int64_t pad = GENERATE(0, 2);
    y = convolution(t.input({2, 8, 34, 9}), t.weight({8, 8, 3, 5}), 1, {{3, 1, 1, pad}, {5, 1, 1, 2}});
  }
  Program program = extract(t.builder, {y});
  CHECK_FALSE(apply_winograd_at_any_size(program));
}

}  // namespace
}  // namespace regio::test
