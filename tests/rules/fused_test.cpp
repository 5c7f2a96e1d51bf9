// ONNX Runtime's fused operators, and those of ai.onnx.ml.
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
