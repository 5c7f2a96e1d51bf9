// The caller's tensors, checked against the model and put into the types that plans compute in.
#pragma once

#include "geometry/rule.hpp"
#include "regio/model.hpp"

namespace regio {

/// `tensor` in `type`. Throws, naming `what` and the element, where more than float precision would be lost.
Tensor converted(const Tensor& tensor, DType type, const std::string& what);
/// The position of the first NaN or infinity, or -1.
int64_t first_non_finite(const Tensor& tensor);

TensorSpec spec_of(const Port& port);
/// The inputs that have no default.
std::vector<const Port*> required_inputs(const Graph& graph);
/// The port of this name. The error lists the others, as `kind`s.
const Port& port_named(const std::vector<Port>& ports, const std::string& name, const char* kind);
/// The batch size that the file was exported for, or 0 if it takes any.
int64_t fixed_batch(const Graph& graph);

enum class BatchAxis { AsDeclared, Free };
/// The inputs under their names in the graph, in their computed types.
Tensors conformed_inputs(const Graph& graph, const Tensors& given, BatchAxis batch = BatchAxis::AsDeclared);
/// Stand-ins for `rows` examples, with a guess for each other dynamic extent.
Tensors placeholder_inputs(const Graph& graph, int64_t rows);

/// The first extent of the first tensor that has one, or 1.
int64_t rows_of(const Tensors& tensors);
int64_t total_bytes(const Tensors& tensors);
}  // namespace regio
