// Every differentiable rule against central differences, in float64.
#include <set>

#include "geometry/passes/compile.hpp"
#include "tests/rules/gradient_cases.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

/// The sum of all outputs, each element with a weight of its own.
class WeightedSum {
 public:
  WeightedSum(Network network, const Tensors& inputs) : network_(std::move(network)) {
    for (const Tensor& y : outputs(inputs)) weights_.push_back(uniform(y.shape()).cast(DType::Float32));
  }

  const std::vector<Tensor>& weights() const { return weights_; }

  Tensor differences(Tensors inputs, const std::string& name) {
    constexpr double kStep = 1e-6;
    const Tensor x = inputs[name];
    Tensor slopes(DType::Float64, x.shape());
    for (int64_t k = 0; k < x.size(); ++k) {
      for (const double step : {kStep, -kStep}) {
        inputs[name] = x.clone();
        inputs[name].values<double>()[k] += step;
        slopes.values<double>()[k] += total(inputs) / (2 * step);
      }
    }
    return slopes;
  }

 private:
  std::vector<Tensor> outputs(const Tensors& inputs) {
    if (!executable_ || !executable_->accepts(in_order(inputs))) {
      Builder builder(test_backend());
      Bindings bound;
      executable_.emplace(builder, lower_outputs(builder, network_, inputs, bound));
    }
    return executable_->run(in_order(inputs));
  }

  double total(const Tensors& inputs) {
    const std::vector<Tensor> ys = outputs(inputs);
    double result = 0;
    for (size_t k = 0; k < ys.size(); ++k) {
      for (int64_t j = 0; j < ys[k].size(); ++j) result += ys[k].values<double>()[j] * weights_[k].values<float>()[j];
    }
    return result;
  }

  Network network_;
  std::optional<Executable> executable_;
  std::vector<Tensor> weights_;
};

void check_gradients(const GradientCase& one) {
  WeightedSum objective(parse_network(one.smooth.empty() ? one.nodes : one.smooth, one.opset), one.inputs);
  for (const auto& [name, gradient] :
       run_gradients(parse_network(one.nodes, one.opset), one.inputs, objective.weights())) {
    INFO("the gradient of " << name);
    CHECK(difference(gradient, objective.differences(one.inputs, name), 1e-6) == kNoDifference);
    CHECK(difference(gradient, Tensor(DType::Float64, gradient.shape())) !=
          kNoDifference);  // zeros would prove nothing
  }
}

TEST_CASE("Gradients equal central differences", "[rules][gradient]") {
  for (const GradientCase& one : gradient_cases()) {
    INFO(one.nodes);
    CHECK_NOTHROW(check_gradients(one));
  }
}

TEST_CASE("Every differentiable rule has a gradient case", "[rules][gradient]") {
  std::set<std::string> covered;
  for (const GradientCase& one : gradient_cases()) {
    for (const Node& node : parse_network(one.nodes).graph.nodes) covered.insert(node.op);
  }
  for (const RuleFamily& family : rule_families()) {
    for (const RuleInfo& row : family.rows()) {
      INFO(row.op);
      if (row.gradient != Gradient::Discrete && row.gradient != Gradient::Constant) CHECK(covered.contains(row.op));
    }
  }
}

}  // namespace
}  // namespace regio::test
