// A small graph, with float64 inputs, for every differentiable rule.
#pragma once

#include "tests/rules/harness.hpp"

namespace regio::test {

struct GradientCase {
  std::string nodes;  ///< Every output must be a float.
  Tensors inputs;
  int64_t opset = kNewestOpset;
  /// Where the graph rounds: the same graph without the rounding, whose differences give the gradient.
  std::string smooth;
};
using GradientCases = std::vector<GradientCase>;

const GradientCases& gradient_cases();
/// Those among them whose `smooth` is their definition in ONNX's own operators, and so gives their values too.
GradientCases other_domain_cases();

}  // namespace regio::test
