// The caller's tensors, checked against the model and put into the types that plans compute in.
#pragma once

#include "geometry/rules/rule.hpp"
#include "regio/dataset.hpp"
#include "tools/libregio/session/batches.hpp"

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

/// The inputs under their names in the graph, in their computed types. With a `batch` layout they may hold any number
/// of examples.
Tensors conformed_inputs(const Graph& graph, const Tensors& given, const BatchLayout* batch = nullptr);
/// Whether the port takes this shape. With a `batch` layout, it takes any number of examples.
bool shape_fits(const Port& port, const Shape& shape, const BatchLayout* batch = nullptr);

/// The name by which a loss, or an input of the model, reads Batch::labels.
constexpr const char* kLabelsArray = "labels";
constexpr std::string_view kArrayPrefix = "regio.data/";
/// The feed for an array of the data that is no input of the model, and is left for a loss to read.
inline std::string array_feed(const std::string& name) { return std::string(kArrayPrefix) + name; }
/// The feed for an input of a later view of the examples, as Dataset::views names it.
inline std::string view_feed(int64_t view, const std::string& input) {
  return array_feed("view" + std::to_string(view) + "/" + input);
}
/// Of a conformed batch.
int64_t view_count(const Tensors& inputs);
/// The data's array of this name in a conformed batch. Null if there is none.
const Tensor* find_array(const Batch& batch, const std::string& name);
/// Likewise, but throws.
const Tensor& data_array(const Batch& batch, const std::string& name);
inline bool lacks_labels(const Batch& batch) { return batch.labels.shape() == Shape{0}; }

/// With conformed inputs, and other arrays under their `array_feed`. Absent labels become rows without elements, so
/// that they still count the examples. Throws unless all have the same number of examples.
Batch conformed_batch(const Graph& graph, const BatchLayout& layout, const Batch& batch);
/// Whether an input leaves an extent open, besides that of the batch.
bool has_open_lengths(const Graph& graph, const BatchLayout& layout);
/// Stand-ins for `rows` examples. Each other open extent is `length` or, if that is 0, a guess.
Tensors placeholder_inputs(const Graph& graph, const BatchLayout& layout, int64_t rows, int64_t length = 0);

Shape permuted(const Shape& shape, const Axes& order);
Shape with_extent(Shape shape, int64_t axis, int64_t extent);
/// A copy of these entries of an axis.
Tensor take_rows(const Tensor& tensor, std::span<const int64_t> rows, int64_t axis = 0);
int64_t total_bytes(const Tensors& tensors);

}  // namespace regio
