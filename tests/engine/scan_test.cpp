#include "geometry/builder/scan.hpp"

#include "tests/engine/trial.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

Turn recurrence(Value start, Value inputs, Value weight) {
  return scan({Values{start}, Values{inputs}}, [&](const Turn& in) {
    const Value next = tanh(matmul(in.states[0], weight) + in.entries[0]);
    return Turn{Values{next}, Values{next}};
  });
}

TEST_CASE("a scan gives running sums either way, at any length", "[scan]") {
  const int64_t length = GENERATE(0, 2, 7);
  const bool reversed = GENERATE(false, true);
  Trial t;
  const auto add = [](const Turn& in) { return Turn{Values{in.states[0] + in.entries[0]}, Values{in.states[0]}}; };
  const Turn end =
      scan({Values{t.builder.scalar(100)}, Values{iota(t.builder, length, DType::Float32)}}, add, reversed);
  Numbers before(length);
  double total = 100;
  for (int64_t done = 0; done < length; ++done) {
    const int64_t position = reversed ? length - 1 - done : done;
    before[position] = total;
    total += static_cast<double>(position);
  }
  CHECK(t.run({end.states[0], end.entries[0]}) == std::vector{Numbers{total}, before});
}

TEST_CASE("a scan and its gradient take the same steps at any length, and one product for the weight", "[scan]") {
  std::vector<size_t> steps;
  for (const int64_t length : {6, 600}) {
    Trial t;
    const Value y = recurrence(t.input({2, 24}), t.input({length, 2, 24}), t.input({24, 24}, -0.3, 0.3)).entries[0];
    Values all = t.gradients_of(y, y);
    all.push_back(y);
    const Plan plan = Executable(t.builder, all).plan();
    const auto count = [&](const std::string& start) {
      return std::ranges::count_if(plan.steps, [&](const Step& step) { return describe(step).starts_with(start); });
    };
    CHECK(count(std::to_string(length) + " turns") == 2);
    CHECK(count("contract 24x24") == 1);
    steps.push_back(plan.steps.size());
    if (length == 6) CHECK(t.fault_in(y).empty());
  }
  CHECK(steps[0] == steps[1]);
}

TEST_CASE("one row meets every column of a wide constant, in odd turns and even ones", "[scan]") {
  constexpr int64_t kColumns = 300;  // several groups of panels and a rest, with any width of vector
  constexpr int64_t kTurns = 7;
  Tensor next_column(DType::Float32, {kColumns, kColumns});
  std::ranges::fill(next_column.values<float>(), 0.0F);
  Tensor ordinals(DType::Float32, {1, kColumns});
  Numbers expected(kColumns);
  for (int64_t column = 0; column < kColumns; ++column) {
    next_column.values<float>()[column * kColumns + (column + 1) % kColumns] = 1;
    ordinals.values<float>()[column] = static_cast<float>(column);
    expected[(column + kTurns) % kColumns] = static_cast<double>(column) + kTurns * (kTurns - 1) / 2.0;
  }
  Trial t;
  const Value weight = t.builder.constant(next_column);
  const Value start = t.input(ordinals);
  const Turn end = scan({Values{start}, Values{iota(t.builder, kTurns, DType::Float32)}}, [&](const Turn& in) {
    return Turn{Values{matmul(in.states[0], weight) + in.entries[0]}, Values{}};
  });
  CHECK(t.run(end.states).front() == expected);
}

TEST_CASE("gradients reach what a scan looks up, and pass through scans within scans", "[scan]") {
  Trial t;
  const Value table = t.input({6, 5, 2, 8});
  const Value weight = t.input({8, 8}, -0.3, 0.3);
  const Turn end = scan({Values{t.input({2, 8})}, Values{iota(t.builder, 6)}}, [&](const Turn& in) {
    const Turn inner = recurrence(in.states[0], gather(table, in.entries[0], 0), weight);
    return Turn{inner.states, Values{softmax(inner.entries[0], -1)}};
  });
  CHECK(t.fault_in(end.entries[0] + end.states[0]) == kNoFault);
}

TEST_CASE("a step without a gradient blocks it from within a scan too", "[scan]") {
  Trial t;
  const Value x = t.input({6, 2});
  const Turn end = scan({Values{}, Values{x}}, [](const Turn& in) {
    return Turn{Values{}, host("sorting", in.entries, {{DType::Float32, {2}}}, [](auto, auto) {})};
  });
  CHECK_THROWS_WITH(t.gradients_of(end.entries[0], x), mentions("sorting has no gradient"));
}

TEST_CASE("a long scan can be cancelled", "[scan]") {
  Trial t;
  Executable plan(t.builder, recurrence(t.input({1, 4}), t.input({20000, 1, 4}), t.weight({4, 4})).states);
  size_t asked = 0;
  CHECK_THROWS_WITH(plan.run(t.inputs, {[&] { return ++asked > plan.plan().steps.size(); }}), mentions("cancelled"));
}

}  // namespace
}  // namespace regio::test
