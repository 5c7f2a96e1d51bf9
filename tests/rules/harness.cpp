#include "tests/rules/harness.hpp"

#include <cmath>
#include <random>

#include "backend_cpu/cpu_backend.hpp"
#include "core/text.hpp"
#include "geometry/grad/gradient.hpp"
#include "geometry/passes/compile.hpp"
#include "tests/support/network_seed.hpp"

namespace regio::test {

Backend& test_backend() {
  static const std::unique_ptr<Backend> backend = make_cpu_backend(1);
  return *backend;
}

static std::mt19937_64& generator() {
  static std::mt19937_64 random;
  return random;
}

void reseed() { generator().seed(); }

Tensor uniform(const Shape& shape, double low, double high) {
  Tensor tensor(DType::Float64, shape);
  for (double& x : tensor.values<double>()) x = low + (high - low) * std::ldexp(generator()() >> 11, -53);
  return tensor;
}

Values lower_outputs(Builder& builder, const Network& network, const Tensors& inputs, Bindings& bound,
                     const CustomRules& custom) {
  keep_as_seed(network, inputs);
  for (const auto& [name, tensor] : inputs) bound[name] = builder.input(name, tensor);
  std::vector<std::string> wanted;
  for (const Port& output : network.graph.outputs) wanted.push_back(output.name);
  return lower(builder, network, bound, wanted, custom);
}

std::vector<Tensor> in_order(const Tensors& inputs) {
  std::vector<Tensor> list;
  for (const auto& [name, tensor] : inputs) list.push_back(tensor);
  return list;
}

std::vector<Tensor> run(const Network& network, const Tensors& inputs, const Limits& limits,
                        const CustomRules& custom) {
  Builder builder(test_backend(), limits);
  Bindings bound;
  return Executable(builder, lower_outputs(builder, network, inputs, bound, custom)).run(in_order(inputs));
}

Tensor run(const std::string& nodes, const Tensors& inputs, int64_t opset) {
  return run(parse_network(nodes, opset), inputs).at(0);
}

Tensors run_gradients(const Network& network, const Tensors& inputs, const std::vector<Tensor>& output_gradients,
                      const CustomRules& custom) {
  Builder builder(test_backend());
  Bindings bound;
  const Values outputs = lower_outputs(builder, network, inputs, bound, custom);
  std::vector<Tensor> arguments = in_order(inputs);
  std::vector<Seed> seeds;
  for (const Tensor& dy : output_gradients) {
    const Value y = outputs.at(seeds.size());
    seeds.push_back({y, builder.input("dy", arguments.emplace_back(dy.cast(y.dtype())))});
  }
  std::vector<std::string> names;
  Values targets;
  for (const auto& [name, tensor] : inputs) {
    if (is_float(tensor.dtype())) targets.push_back(bound[names.emplace_back(name)]);
  }
  const std::vector<Tensor> results = Executable(builder, gradients(seeds, targets)).run(arguments);
  Tensors named;
  for (size_t k = 0; k < names.size(); ++k) named[names[k]] = results[k];
  return named;
}

std::string difference(const Tensor& got, const Tensor& want, double tolerance) {
  if (got.shape() != want.shape()) return text("shape {}, not {}", to_string(got.shape()), to_string(want.shape()));
  const std::vector<double> a = got.to_vector<double>();
  const std::vector<double> b = want.to_vector<double>();
  for (size_t k = 0; k < a.size(); ++k) {
    if (a[k] == b[k] || (std::isnan(a[k]) && std::isnan(b[k]))) continue;
    if (std::isinf(b[k]) || !(std::abs(a[k] - b[k]) <= tolerance * (1 + std::abs(b[k])))) {
      return text("element {} is {}, not {}", k, a[k], b[k]);
    }
  }
  return kNoDifference;
}

}  // namespace regio::test
