// Small graphs written as text, and running them on the engine.
#pragma once

#include "geometry/rules/lower.hpp"
#include "geometry/rules/rule_table.hpp"

namespace regio::test {

/// Reads nodes such as `y, i = TopK<axis=0>(x, [2])`. An operand is a name, `_` for none, or a literal: int64, or
/// float64 if written with a point, or of the type named before it (`u8:[1, 2]`, `f32:0.5`, `bool:1`). An attribute is
/// a literal, a 'string', `@name` for a function's argument, or a graph `{inputs => outputs: nodes}`. An operator may
/// have a domain: `local.Twice(x)`. The names y, y1, y2... are the graph's outputs.
Network parse_network(const std::string& nodes, int64_t opset = kNewestOpset);
/// Reads `{inputs => outputs: nodes}` as a function of the domain "local".
Function parse_function(const std::string& name, const std::string& graph, int64_t opset = kNewestOpset);

Backend& test_backend();

/// Restarts `uniform`, so that what follows does not depend on which tests ran before.
void reseed();
/// Seeded float64 numbers in [low, high).
Tensor uniform(const Shape& shape, double low = -1, double high = 1);
inline Tensor reals(const Shape& shape, const std::vector<double>& list) { return Tensor::of(shape, list); }
inline Tensor ints(const Shape& shape, const std::vector<int64_t>& list) { return Tensor::of(shape, list); }

/// Binds the inputs, in the order of their names, and lowers the graph's outputs.
Values lower_outputs(Builder& builder, const Network& network, const Tensors& inputs, Bindings& bound,
                     const CustomRules& custom = {});
std::vector<Tensor> in_order(const Tensors& inputs);

std::vector<Tensor> run(const Network& network, const Tensors& inputs, const Limits& limits = {},
                        const CustomRules& custom = {});
/// The first output.
Tensor run(const std::string& nodes, const Tensors& inputs = {}, int64_t opset = kNewestOpset);
/// The gradient of each float input, given those of the first outputs.
Tensors run_gradients(const Network& network, const Tensors& inputs, const std::vector<Tensor>& output_gradients,
                      const CustomRules& custom = {});

constexpr const char* kNoDifference = "";
/// kNoDifference when the shapes agree and every element is within `tolerance`, absolute plus relative. Otherwise says
/// where not.
std::string difference(const Tensor& got, const Tensor& want, double tolerance = 1e-10);

}  // namespace regio::test
