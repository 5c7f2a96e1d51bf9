// Runs a custom rule on its own, and checks its gradients.
#include <cmath>
#include <numeric>

#include "core/parts.hpp"
#include "core/text.hpp"
#include "geometry/grad/gradient.hpp"
#include "geometry/rules/rule.hpp"
#include "tools/libregio/api/custom_rule.hpp"
#include "tools/libregio/api/model_state.hpp"
#include "tools/libregio/session/random.hpp"

namespace regio {
namespace {

constexpr int64_t kMostCheckedElements = 256;

/// ONNX stores numbers as float32.
Attribute stored_attribute(const custom::Attribute& attribute) {
  if (const auto* number = std::get_if<double>(&attribute)) return static_cast<float>(*number);
  if (const auto* list = std::get_if<std::vector<double>>(&attribute)) {
    return std::vector<float>(list->begin(), list->end());
  }
  if (const auto* list = std::get_if<std::vector<int64_t>>(&attribute)) return *list;
  if (const auto* integer = std::get_if<int64_t>(&attribute)) return *integer;
  return std::get<std::string>(attribute);
}

/// One node, lowered for copies of these inputs. With `wide`, its floats are float64.
struct LoneNode {
  LoneNode(const custom::Rule& rule, const std::vector<Tensor>& given, const custom::Attributes& attributes, bool wide)
      : backend(make_backend(0)), builder(*backend) {
    require_built<kCustomPart>();
    Node node;
    for (const auto& [name, attribute] : attributes) node.attributes[name] = stored_attribute(attribute);
    for (const Tensor& tensor : given) {
      const DType type = wide && is_float(tensor.dtype()) ? DType::Float64 : computed_type(tensor.dtype());
      tensors.push_back(tensor.cast(type).clone());
      node.inputs.push_back(std::to_string(inputs.size()));
      inputs.push_back(builder.input(node.inputs.back(), tensors.back()));
    }
    RunContext context;
    Rule view(builder, context, node, 1, Slots(inputs.begin(), inputs.end()), {});
    outputs = lower_custom(rule, view);
  }

  /// The sum of all float outputs under seeded random weights, so that no two errors cancel.
  Value weighted_total() {
    Random random(0, Draw::Head);
    Value total = builder.scalar(0, DType::Float64);
    for (const Value& output : outputs) {
      if (!is_float(output.dtype())) continue;
      const Tensor weights(DType::Float32, output.shape());
      random.fill(weights.values<float>(), 1);
      total = total + sum_to(cast(output, DType::Float64) * builder.constant(weights.cast(DType::Float64)), {});
    }
    return total;
  }

  std::unique_ptr<Backend> backend;
  Builder builder;
  std::vector<Tensor> tensors;
  Values inputs;
  Values outputs;
};

std::vector<int64_t> checked_elements(int64_t size) {
  std::vector<int64_t> elements(size);
  std::iota(elements.begin(), elements.end(), 0);
  Random(0, Draw::Order).shuffle(elements);
  elements.resize(std::min(size, kMostCheckedElements));
  return elements;
}

/// `element` lies in one of `inputs`.
double central_difference(Executable& total, const std::vector<Tensor>& inputs, double& element) {
  const double middle = element;
  const double step = 1e-6 * std::max(1.0, std::abs(middle));
  const auto total_at = [&](double value) {
    element = value;
    return total.run(inputs)[0].values<double>()[0];
  };
  const double slope = (total_at(middle + step) - total_at(middle - step)) / (2 * step);
  element = middle;
  return slope;
}

}  // namespace

std::vector<Tensor> custom::run(const Rule& rule, const std::vector<Tensor>& inputs, const Attributes& attributes) {
  const LoneNode node(rule, inputs, attributes, false);
  return Executable(node.builder, node.outputs).run(node.tensors);
}

double custom::check_gradients(const Rule& rule, const std::vector<Tensor>& inputs, const Attributes& attributes,
                               double tolerance) {
  LoneNode actual(rule, inputs, attributes, false);
  LoneNode wide(rule, inputs, attributes, true);
  Executable wide_total(wide.builder, {wide.weighted_total()});
  const Seed seed{actual.weighted_total(), actual.builder.scalar(1, DType::Float64)};

  std::optional<double> worst;
  for (size_t number = 0; number < inputs.size(); ++number) {
    if (!is_float(inputs[number].dtype())) continue;
    Executable backward(actual.builder, gradients({seed}, {actual.inputs[number]}));
    const std::vector<double> derived = backward.run(actual.tensors)[0].to_vector<double>();
    double scale = 1e-4;  // keeps rounding in a gradient of zeros from counting
    for (const double slope : derived) scale = std::max(scale, std::abs(slope));
    for (const int64_t element : checked_elements(inputs[number].size())) {
      const double measured =
          central_difference(wide_total, wide.tensors, wide.tensors[number].values<double>()[element]);
      const double error = std::abs(derived[element] - measured) / scale;
      if (!(error <= tolerance)) {
        fail("the gradient of element {} of input {} is {:.6g}, but central differences give {:.6g}", element, number,
             derived[element], measured);
      }
      worst = std::max(worst.value_or(0), error);
    }
  }
  if (!worst) fail("no input has a float element whose gradient could be checked");
  return *worst;
}

}  // namespace regio
