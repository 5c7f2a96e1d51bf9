// Attention leaves out what its mask hides. In float64 it does not, which gives the right values.
#include <cmath>

#include "core/text.hpp"
#include "geometry/passes/compile.hpp"
#include "tests/rules/harness.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

constexpr int64_t kQueries = 280;

Tensors narrowed(Tensors inputs) {
  for (auto& [name, tensor] : inputs) tensor = is_float(tensor.dtype()) ? tensor.cast(DType::Float32) : tensor;
  return inputs;
}

Executable plan_of(const std::string& nodes, const Tensors& inputs) {
  Builder builder(test_backend());
  Bindings bound;
  return {builder, {lower_outputs(builder, parse_network(nodes), inputs, bound)[0]}};
}

/// The share of the work that is left.
double check_against_float64(const std::string& nodes, const Tensors& inputs) {
  INFO(nodes);
  const Network network = parse_network(nodes);
  const Tensor y = run(network, inputs)[0];
  CHECK(difference(run(network, narrowed(inputs))[0], y, 1e-5) == kNoDifference);
  const Tensor dy = uniform(y.shape());
  const Tensors got = run_gradients(network, narrowed(inputs), {dy.cast(DType::Float32)});
  for (const auto& [name, gradient] : run_gradients(network, inputs, {dy}))
    CHECK(difference(got.at(name), gradient, 1e-4) == kNoDifference);
  return static_cast<double>(flops_of(plan_of(nodes, narrowed(inputs)).plan())) /
         static_cast<double>(flops_of(plan_of(nodes, inputs).plan()));
}

using Sees = std::function<bool(int64_t query, int64_t key)>;

Tensor mask_where(int64_t queries, int64_t keys, const Sees& sees) {
  Tensor mask(DType::Bool, {1, 1, queries, keys});
  for (int64_t at = 0; at < mask.size(); ++at) mask.values<bool>()[at] = sees(at / keys, at % keys);
  return mask;
}

Tensors spelt_inputs(int64_t queries, int64_t keys, const Sees& sees) {
  return {{"q", uniform({1, 2, queries, 16})},
          {"k", uniform({1, 2, 16, keys})},
          {"v", uniform({1, 2, keys, 16})},
          {"m", mask_where(queries, keys, sees)}};
}

const std::string kScores = "s = MatMul(q, k)  zero = CastLike(0.0, s)  low = CastLike(-1.0e30, s) ";
const std::string kAdded = kScores + "b = Where(m, zero, low)  t = Add(s, b)  p = Softmax(t)  y = MatMul(p, v)";

TEST_CASE("Spelt-out attention skips the keys that a causal mask hides", "[rules][attention]") {
  reseed();
  const std::string nodes = GENERATE(
      std::string(kAdded), kScores + "c = Tanh(s)  t = Where(m, c, low)  p = Softmax(t)  y = MatMul(p, v)",
      kScores +
          "n = Not(m)  t = Where(n, low, s)  p = Softmax(t)  i = IsNaN(p)  w = Where(i, zero, p)  y = MatMul(w, v)");
  CHECK(check_against_float64(nodes, spelt_inputs(kQueries, kQueries, std::greater_equal())) < 0.75);
  const auto after_past = [](int64_t query, int64_t key) { return key <= query + 9 && key > query - 30; };
  CHECK(check_against_float64(nodes, spelt_inputs(kQueries, kQueries + 9, after_past)) < 0.65);
}

TEST_CASE("Attention keeps what other masks and other weights need", "[rules][attention]") {
  reseed();
  const Sees sees = GENERATE(Sees([](int64_t query, int64_t key) { return key <= query || key < 70; }),
                             Sees([](int64_t query, int64_t key) { return key <= query && key >= 5; }));
  CHECK(check_against_float64(kAdded, spelt_inputs(kQueries, kQueries, sees)) > 0.99);
  const Tensors causal = spelt_inputs(kQueries, kQueries, std::greater_equal());
  const std::string masked = kScores + "t = Where(m, s, low)  p = Softmax";
  CHECK(check_against_float64(masked + "(t)  w = Exp(p)  y = MatMul(w, v)", causal) > 0.99);
  CHECK(check_against_float64(masked + "<axis=2>(t)  y = MatMul(p, v)", causal) > 0.99);
  CHECK(check_against_float64(kScores + "t = Where(m, s, zero)  p = Softmax(t)  y = MatMul(p, v)", causal) > 0.99);
}

TEST_CASE("A plan of causal blocks serves any padding, and no mask that looks ahead", "[rules][attention]") {
  reseed();
  Tensors inputs = narrowed(spelt_inputs(kQueries, kQueries, std::greater_equal()));
  const Executable plan = plan_of(kAdded, inputs);
  inputs["m"] = mask_where(kQueries, kQueries, [](int64_t query, int64_t key) { return key <= query && key < 20; });
  CHECK(plan.accepts(in_order(inputs)));
  inputs["m"].values<bool>()[1] = true;
  CHECK_FALSE(plan.accepts(in_order(inputs)));
}

TEST_CASE("The attention operators skip hidden keys too", "[rules][attention]") {
  reseed();
  const Tensors inputs{
      {"q", uniform({2, kQueries, 64})}, {"k", uniform({2, kQueries, 32})}, {"v", uniform({2, kQueries, 32})}};
  const std::string grouped = "y = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2";
  const std::string operands = text(">(q, k, v, _, _, [{0}, {0}], {1})", kQueries - 1, kQueries);
  CHECK(check_against_float64(grouped + ", softcap=2.0" + operands, inputs) < 0.7);
  CHECK(check_against_float64(grouped + ", local_window_size=40" + operands, inputs) < 0.6);
  CHECK(check_against_float64("y = Attention<q_num_heads=4, kv_num_heads=2, is_causal=1>(q, k, v)", inputs) < 0.7);
  const std::string unidirectional = "y = com.microsoft.MultiHeadAttention<num_heads=2, unidirectional=1>(k, k, v)";
  CHECK(check_against_float64(unidirectional, {{"k", inputs.at("k")}, {"v", inputs.at("v")}}) < 0.7);
}

TEST_CASE("One plan reads a cache only as far as each run's mask shows it", "[rules][attention]") {
  reseed();
  constexpr int64_t kSlots = 300;
  const int64_t queries = GENERATE(1, 3);
  Tensors inputs = spelt_inputs(queries, kSlots, std::greater_equal());
  check_against_float64(kAdded, inputs);
  Executable plan = plan_of(kAdded, narrowed(inputs));
  for (const auto& [begin, end] : {std::pair{0, 3}, {0, 33}, {100, 190}, {290, 300}, {0, 0}}) {
    CAPTURE(begin, end);
    inputs["m"] = mask_where(queries, kSlots, [first = begin, last = end](int64_t query, int64_t key) {
      return key >= first && key < last - query;
    });
    Tensors spoilt = narrowed(inputs);
    for (int64_t at = 0; float& number : spoilt["v"].values<float>()) {
      const int64_t slot = at++ / 16 % kSlots;
      if (end > 0 && (slot < begin - 32 || slot >= end + 32)) number = NAN;
    }
    REQUIRE(plan.accepts(in_order(spoilt)));
    CHECK(difference(plan.run(in_order(spoilt))[0], run(kAdded, inputs), 1e-5) == kNoDifference);
  }
}

}  // namespace
}  // namespace regio::test
