// Graphs, functions, control flow and limits; the table and its page.
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "core/text.hpp"
#include "geometry/passes/compile.hpp"
#include "tests/rules/harness.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

const Tensors kPair{{"x", reals({2}, {1, -2})}};

TEST_CASE("Only the nodes between the given and the wanted names are lowered", "[rules][lower]") {
  const Network network = parse_network("a = Unknown(x) b, c = Split<num_outputs=2>(a) d = Unknown(b) y = Add(b, c)");
  Builder builder(test_backend());
  const Bindings given{{"a", builder.constant(reals({2}, {1, 2}))}, {"c", builder.constant(reals({1}, {10}))}};
  CHECK(difference(builder.evaluate(lower(builder, network, given, {"y"})[0]), reals({1}, {11})) == kNoDifference);
  CHECK_THROWS_WITH(lower(builder, network, given, {"d"}),
                    mentions("node \"d\" (Unknown): operator Unknown is not supported"));
  CHECK_THROWS_WITH(lower(builder, network, given, {"ghost"}), mentions("\"ghost\" has no value"));
}

TEST_CASE("Every unsupported operator that is needed is listed once, also inside subgraphs and functions",
          "[rules][lower]") {
  Network network = parse_network(
      "unread = Qux(x) a = Foo(x) b = Foo(a) c = local.F(b) y = If<then_branch={=> t: t = other.Bar(c)}>(c)");
  network.functions = {parse_function("F", "{p => q: q = Relu(p)}", kNewestOpset + 1),
                       parse_function("Unused", "{p => q: q = Baz(p)}")};
  const std::vector<std::string> lines = unsupported_nodes(network, {"y"});
  REQUIRE(lines.size() == 3);
  CHECK_THAT(lines[0], mentions("node \"a\" (Foo) and 1 more"));
  CHECK_THAT(lines[1], mentions("Bar of domain \"other\""));
  CHECK_THAT(lines[2], mentions(text("opset {} is not supported", kNewestOpset + 1)));
}

TEST_CASE("An attribute that a rule or a function does not declare is refused by name", "[rules][lower]") {
  const auto refusal = [](const std::string& nodes, int64_t opset = kNewestOpset) {
    Network network = parse_network(nodes, opset);
    network.functions = {parse_function("F", "{x => y: y = LeakyRelu<alpha=@a>(x)}"),
                         parse_function("Packed", "{x => y: y = com.microsoft.MatMulNBits<weight_prepacked=@a>(x)}")};
    const std::vector<std::string> lines = unsupported_nodes(network, {"y"});
    return lines.empty() ? "" : lines[0];
  };
  CHECK_THAT(refusal("y = Relu<sharpness=1>(x)"), mentions("node \"y\" (Relu): attribute sharpness"));
  CHECK_THAT(refusal("y = MaxPool<pad=1>(x)"), mentions("attribute pad "));  // only a part of "pads" and "auto_pad"
  CHECK_THAT(refusal("y = com.microsoft.MatMulNBits<weight_prepacked=1>(x)"), mentions("weight_prepacked"));
  CHECK(refusal("y = com.microsoft.MatMulNBits<weight_prepacked=0>(x)").empty());
  CHECK_THAT(refusal("y = Clip<max=1.0>(x)", 11), mentions("attribute max"));
  CHECK(refusal("y = Clip<max=1.0, consumed_inputs=[0], __note='a'>(x)", 10).empty());
  CHECK_THAT(refusal("y = Resize<nearest_mode='ceil'>(x, x)", 10), mentions("nearest_mode"));
  CHECK(refusal("y = Resize<nearest_mode='ceil'>(x, x)", 11).empty());
  CHECK_THAT(refusal("y = local.F<a=0.5, b=1>(x)"), mentions("attribute b"));
  CHECK(refusal("y = local.Packed<a=0>(x)").empty());
  CHECK_THROWS_WITH(run("y = Relu<sharpness=1>(x)", kPair), mentions("sharpness"));
}

TEST_CASE("Functions take their caller's attributes, their defaults and their own opset", "[rules][lower]") {
  Network network = parse_network("y = local.Outer<slope=0.5>(x) y1 = local.Outer(x) y2 = local.Inner(x)");
  network.functions = {
      parse_function("Outer", "{x => y: y = local.Inner<a=@slope>(x)}"),
      parse_function("Inner", "{x, unused => y: l = LeakyRelu<alpha=@a>(x) y = Clip<max=0.75>(l)}", 9)};
  network.functions[1].defaults["a"] = 0.25F;
  const std::vector<Tensor> ys = run(network, kPair);
  CHECK(difference(ys[0], reals({2}, {0.75, -1})) == kNoDifference);
  CHECK(difference(ys[1], reals({2}, {0.75, -0.5})) == kNoDifference);
  CHECK(difference(ys[2], ys[1]) == kNoDifference);

  CHECK_NOTHROW(run(network, kPair, {.call_depth = 2}));
  CHECK_THROWS_WITH(run(network, kPair, {.call_depth = 1}), mentions("deeper than the limit of 1"));
  network.functions[1] = parse_function("Inner", "{x => y: y = local.Outer<slope=@a>(x)}");
  CHECK_THROWS_WITH(run(network, kPair), mentions("function Outer calls itself"));
}

TEST_CASE("A caller's rule runs and has a gradient", "[rules][lower]") {
  const CustomRules custom{{{"mine", "Shift"}, [](Rule& r) {
                              const Index i = index(r.input(0, 1, 1).size());
                              return Values{raster({i}, r.input(0).padded({i - r.int_attr("by")}))};
                            }}};
  const Network network = parse_network("y = mine.Shift<by=1>(x)");
  CHECK(unsupported_nodes(network, {"y"}, custom).empty());
  CHECK(difference(run(network, kPair, {}, custom)[0], reals({2}, {0, 1})) == kNoDifference);
  CHECK(difference(run_gradients(network, kPair, {reals({2}, {3, 4})}, custom)["x"], reals({2}, {4, 0})) ==
        kNoDifference);
}

TEST_CASE("A loop stops on its condition, and at the limits", "[rules][lower]") {
  const Network network =
      parse_network("y, y1 = Loop<body={i, go, s => more, t, i: t = Add(s, 1.0) more = Less(t, end)}>(_, bool:1, 0.0)");
  const Tensors inputs{{"end", reals({}, {150})}};
  const std::vector<Tensor> ys = run(network, inputs, {.nodes = 20, .loop_iterations = 150});
  CHECK(difference(ys[0], reals({}, {150})) == kNoDifference);
  CHECK(ys[1].to_vector<int64_t>().back() == 149);
  CHECK_THROWS_WITH(run(network, inputs, {.loop_iterations = 149}), mentions("limit of 149 iterations"));
  CHECK_THROWS_WITH(run(network, inputs, {.nodes = 2}), mentions("limit of 2 nodes"));
  CHECK(run("s, y = Loop<body={i, go, s => go, s, s:}>(0, _, 1.0)").size() == 0);
}

TEST_CASE("A loop is lowered once, unless its iterations differ", "[rules][lower]") {
  const Limits few{.nodes = 30};
  const auto last_of = [](const std::string& body, const Limits& limits) {
    const Network network = parse_network("y = Loop<body={i, go, s => go, t: " + body + "}>(100, bool:1, x)");
    return run(network, kPair, limits)[0];
  };
  CHECK(difference(last_of("t = Add(s, x)", few), reals({2}, {101, -202})) == kNoDifference);
  const std::string grows = "t = Concat<axis=0>(s, x)";
  CHECK(last_of(grows, {}).size() == 202);
  CHECK_THROWS_WITH(last_of(grows, few), mentions("limit of 30 nodes"));
  const std::string branches =
      "early = Less(i, 40) t = If<then_branch={=> a: a = Add(s, x)}, else_branch={=> b: b = Sub(s, x)}>(early)";
  CHECK(difference(last_of(branches, {}), reals({2}, {-19, 38})) == kNoDifference);

  const Network sums = parse_network(
      "t, y = Scan<num_scan_inputs=1, scan_input_directions=[1], scan_output_directions=[1], body={s, e => n, n: "
      "n = Add(s, e)}>(0.0, x)");
  CHECK(difference(run(sums, {{"x", reals({6}, {1, 2, 3, 4, 5, 6})}}, {.nodes = 2})[0],
                   reals({6}, {21, 20, 18, 15, 11, 6})) == kNoDifference);
}

TEST_CASE("A counted loop does not tie its plan to the data", "[rules][lower]") {
  const Network network =
      parse_network("y = Loop<body={i, go, s => more, t: t = Sin(s) more = Less(i, 30)}>(_, bool:1, x)");
  Builder builder(test_backend());
  Bindings bound;
  lower_outputs(builder, network, kPair, bound);
  CHECK(builder.assumed_values().empty());
}

TEST_CASE("Subgraphs read outer names, down to the limit on depth", "[rules][lower]") {
  const Network network =
      parse_network("n = Neg(x) y = If<then_branch={=> a: a = If<else_branch={=> n:}>(bool:0)}>(bool:1)");
  CHECK(difference(run(network, kPair, {.subgraph_depth = 2})[0], reals({2}, {-1, 2})) == kNoDifference);
  CHECK_THROWS_WITH(run(network, kPair, {.subgraph_depth = 1}),
                    mentions("node \"y\" (If): node \"a\" (If): subgraphs nest"));
}

TEST_CASE("A subgraph may list its initializers as inputs, as before IR version 4", "[rules][lower]") {
  Network network = parse_network("y = If(bool:1)");
  Graph branch = parse_function("", "{w => t: t = Mul(x, w)}").body;
  branch.initializers["w"] = reals({}, {3});
  network.graph.nodes[0].attributes["then_branch"] = std::make_shared<const Graph>(branch);
  CHECK(difference(run(network, kPair)[0], reals({2}, {3, -6})) == kNoDifference);
}

TEST_CASE("A plan is tied to the inputs that give shapes, and not to those that give data", "[rules][lower]") {
  const Network network = parse_network("c = Clip(x, low) g = Gather(c, at) y = Expand(g, shape)");
  Tensors inputs{{"at", ints({}, {1})}, {"low", reals({}, {0})}, {"shape", ints({1}, {3})}, {"x", uniform({2})}};
  Builder builder(test_backend());
  Bindings bound;
  const Executable plan(builder, lower_outputs(builder, network, inputs, bound));
  inputs["at"] = ints({}, {0});
  inputs["low"] = reals({}, {5});
  CHECK(plan.accepts(in_order(inputs)));
  inputs["shape"] = ints({1}, {4});
  CHECK_FALSE(plan.accepts(in_order(inputs)));
}

std::string operator_tables() {
  const std::map<Gradient, const char*> words{
      {Gradient::Yes, "yes"},       {Gradient::Copy, "yes"},
      {Gradient::Steps, "zero"},    {Gradient::StraightThrough, "straight through"},
      {Gradient::Discrete, "none"}, {Gradient::Constant, "not needed"}};
  std::string page;
  for (const RuleFamily& family : rule_families()) {
    page += text("\n## {}\n\n| Operator | Opsets | Gradient | Limits |\n| --- | --- | --- | --- |\n", family.title);
    for (const RuleInfo& row : family.rows()) {
      const std::string opsets =
          row.domain().empty() ? text("{}-{}", std::max<int>(row.since, 7), kNewestOpset) : text("from {}", row.since);
      page += text("| {} | {} | {} | {} |\n", row.full_name, opsets, words.at(row.gradient), row.limits);
    }
  }
  return page;
}

TEST_CASE("docs/operators.md matches the rule table", "[rules][docs]") {
  const std::string marker =
      "<!-- The rest is generated. To renew it: REGIO_UPDATE_DOCS=1 build/bin/rules_tests '[docs]' -->\n";
  std::ostringstream page;
  page << std::ifstream(REGIO_OPERATORS_PAGE).rdbuf();
  const size_t start = page.str().find(marker);
  REQUIRE(start != std::string::npos);
  const std::string current = page.str().substr(0, start) + marker + operator_tables();
  if (std::getenv("REGIO_UPDATE_DOCS") != nullptr) {
    REQUIRE((std::ofstream(REGIO_OPERATORS_PAGE) << current).good());
    return;
  }
  INFO(marker);
  const bool is_current = page.str() == current;
  CHECK(is_current);
}

TEST_CASE("No operator has two rules", "[rules][docs]") {
  for (const RuleFamily& family : rule_families()) {
    for (const RuleInfo& row : family.rows()) CHECK(find_rule(row.domain(), row.op) == &row);
  }
}

}  // namespace
}  // namespace regio::test
