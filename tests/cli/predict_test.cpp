// How the command prints values. cli_test.cpp covers classes.
#include "tests/cli/workplace.hpp"

namespace regio::test {
namespace {

/// What `predict` prints for y = -x.
std::string printed_negation(const Tensor& x, const std::string& flags = "") {
  const Workplace place;
  using namespace proto;
  place.write("neg.onnx", model(input("x", x.shape()) + output("y", x.shape()) + node("Neg", {"x"}, {"y"})));
  data::write_npz(place / "x.npz", {{"x", x}});
  return place.succeed("predict neg.onnx x.npz " + flags);
}

TEST_CASE("A lone score is printed as a value, and as a list of one", "[cli]") {
  const Tensor x = Tensor::of<float>({1, 1}, {2.5});
  CHECK_THAT(printed_negation(x), mentions("\t-2.5\n"));
  const Json line = Json::parse(printed_negation(x, "--json"));
  CHECK(line.at("value") == -2.5);
  CHECK(line.at("values").dump() == "[-2.5]");
  CHECK_FALSE(line.contains("classes"));
}

TEST_CASE("Values are printed between tabs, or nested as their shape is", "[cli]") {
  const Tensor x = Tensor::of<float>({1, 2, 1, 3}, {1, 2, 3, 4, 5, 6.5});
  CHECK_THAT(printed_negation(x), mentions("\t-1\t-2\t-3\t-4\t-5\t-6.5\n"));
  const Json line = Json::parse(printed_negation(x, "--json"));
  CHECK(line.at("values").dump() == "[[[-1.0,-2.0,-3.0]],[[-4.0,-5.0,-6.5]]]");
  CHECK_FALSE(line.contains("value"));
}

}  // namespace
}  // namespace regio::test
