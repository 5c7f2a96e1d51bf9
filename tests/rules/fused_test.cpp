// ONNX Runtime's fused operators, and those of ai.onnx.ml.
#include <cmath>

#include "geometry/passes/compile.hpp"
#include "tests/rules/gradient_cases.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

TEST_CASE("An operator of another domain equals its definition in ONNX's own", "[rules][fused]") {
  reseed();
  for (const GradientCase& one : other_domain_cases()) {
    INFO(one.nodes);
    const std::vector<Tensor> got = run(parse_network(one.nodes), one.inputs);
    const std::vector<Tensor> want = run(parse_network(one.smooth), one.inputs);
    REQUIRE(got.size() == want.size());
    for (size_t k = 0; k < got.size(); ++k) CHECK(difference(got[k], want[k], 1e-6) == kNoDifference);
  }
}

TEST_CASE("One plan of GroupQueryAttention decodes every position of a buffer", "[rules][fused]") {
  reseed();
  const Tensor tokens = uniform({1, 4, 8});
  const std::string node = "y, y1, y2 = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1>";
  const Tensor whole = run(node + "(x, _, _, _, _, [3], 4)", {{"x", tokens}}).reshaped({4, 1, 4});

  const Tensor stale = uniform({1, 1, 4, 2});
  Tensors inputs{{"keys", stale}, {"last", ints({1}, {0})}, {"values", stale}, {"x", uniform({1, 1, 8})}};
  Builder builder(test_backend());
  Bindings bound;
  Executable plan(builder,
                  lower_outputs(builder, parse_network(node + "(x, _, _, keys, values, last, 4)"), inputs, bound));
  for (int64_t t = 0; t < 4; ++t) {
    inputs["last"] = ints({1}, {t});
    inputs["x"] = tokens.reshaped({4, 1, 8}).rows(t, t + 1);
    REQUIRE(plan.accepts(in_order(inputs)));
    const std::vector<Tensor> outputs = plan.run(in_order(inputs));
    CHECK(difference(outputs[0], whole.rows(t, t + 1)) == kNoDifference);
    inputs["keys"] = outputs[1];
    inputs["values"] = outputs[2];
  }
  inputs["last"] = ints({1}, {4});
  CHECK_THROWS_AS(plan.run(in_order(inputs)), Error);
}

TEST_CASE("A sliding cache drops the keys that no query will see", "[rules][fused]") {
  reseed();
  constexpr int64_t kTokens = 12;
  const int64_t step = GENERATE(1, 2, 6);
  const Tensor tokens = uniform({kTokens, 6});
  const std::string node =
      "y, y1, y2 = com.microsoft.GroupQueryAttention<num_heads=1, kv_num_heads=1, do_rotary=1, "
      "local_window_size=3";
  Tensors inputs{
      {"x", tokens.reshaped({1, kTokens, 6})}, {"cos", uniform({kTokens, 1})}, {"sin", uniform({kTokens, 1})}};
  const std::vector<Tensor> whole = run(parse_network(node + ">(x, _, _, _, _, [11], 12, cos, sin)"), inputs);

  const Network sliding =
      parse_network(node + ", sliding_window_cache=1>(x, _, _, keys, values, last, total, cos, sin)");
  inputs["keys"] = inputs["values"] = uniform({1, 1, 4, 2});
  for (int64_t end = step; end <= kTokens; end += step) {
    inputs["x"] = tokens.rows(end - step, end).reshaped({1, step, 6});
    inputs["last"] = ints({1}, {end - 1});
    inputs["total"] = ints({}, {end});
    const std::vector<Tensor> outputs = run(sliding, inputs);
    CHECK(difference(outputs[0].reshaped({step, 2}), whole[0].reshaped({kTokens, 2}).rows(end - step, end)) ==
          kNoDifference);
    inputs["keys"] = outputs[1];
    inputs["values"] = outputs[2];
  }
  CHECK(difference(inputs["keys"].reshaped({4, 2}), whole[1].reshaped({kTokens, 2}).rows(8, 12)) == kNoDifference);
}

TEST_CASE("Attention caps its scores before it masks them, and aligns its queries with the last keys",
          "[rules][fused]") {
  // Two queries of 1, and the keys 1 to 4.
  const auto shown = [](const std::string& attributes, const std::string& more_inputs) {
    const Tensors inputs{{"q", reals({1, 1, 2, 1}, {1, 1})}, {"k", reals({1, 1, 4, 1}, {1, 2, 3, 4})}};
    return run("a, b, c, y = Attention<qk_matmul_output_mode=" + attributes + ">(q, k, k" + more_inputs + ")", inputs)
        .to_vector<double>();
  };
  using Scores = std::vector<double>;
  const double no = -INFINITY;
  CHECK(shown("2, is_causal=1", "") == Scores{1, no, no, no, 1, 2, no, no});
  CHECK(shown("2, is_causal=1", ", _, _, _, [3]") == Scores{1, 2, no, no, 1, 2, 3, no});
  CHECK(shown("3, is_causal=1", ", _, _, _, [1]") == Scores{0, 0, 0, 0, 1, 0, 0, 0});
  CHECK(shown("2, left_window_size=0, right_window_size=1", "") == Scores{1, 2, no, no, no, 2, 3, no});
  CHECK(shown("2, left_window_size=1", ", _, _, _, [4]") == Scores{no, 2, 3, 4, no, no, 3, 4});
  const double cap = 0x1p-6;
  CHECK(shown("1, softcap=0.015625", ", [1.0, 2, 3]") == Scores(8, cap));
  CHECK(shown("2, softcap=0.015625", ", [1.0, 2, 3]") ==
        Scores{1 + cap, 2 + cap, 3 + cap, no, 1 + cap, 2 + cap, 3 + cap, no});
}

TEST_CASE("Categories and labels are looked up", "[rules][fused]") {
  CHECK(difference(run("y = ai.onnx.ml.LabelEncoder<keys_floats=[1.0, nan], values_int64s=[5, 6]>([nan, 3, 1])"),
                   ints({3}, {6, -1, 5})) == kNoDifference);
  CHECK(difference(run("y = ai.onnx.ml.OneHotEncoder<cats_int64s=[4, 2]>([2, 3])"), reals({2, 2}, {0, 1, 0, 0})) ==
        kNoDifference);
  CHECK_THROWS_WITH(run("y = ai.onnx.ml.OneHotEncoder<cats_int64s=[4, 2], zeros=0>([2, 3])"), mentions("got 3"));
  CHECK(difference(run("y, p = ai.onnx.ml.LinearClassifier<classlabels_ints=[4, 7], coefficients=[1.0]>(x)",
                       {{"x", reals({2, 1}, {2, -2})}}),
                   ints({2}, {7, 4})) == kNoDifference);
}

}  // namespace
}  // namespace regio::test
