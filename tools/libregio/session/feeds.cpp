#include "tools/libregio/session/feeds.hpp"

#include <algorithm>
#include <cmath>

#include "core/convert.hpp"
#include "core/parts.hpp"
#include "core/text.hpp"

namespace regio {
namespace {

double element_at(const Tensor& tensor, int64_t position) {
  double number = 0;
  convert(tensor.dtype(), tensor.data() + position * element_bytes(tensor.dtype()), 1, DType::Float64, &number, 1, 1);
  return number;
}

/// The first position at which `differs(a, b)` holds for the elements of two tensors of one size, or -1.
template <class Test>
int64_t first_where(const Tensor& a, const Tensor& b, Test differs) {
  constexpr int64_t kChunk = 256;
  double left[kChunk];
  double right[kChunk];
  for (int64_t done = 0; done < a.size(); done += kChunk) {
    const int64_t count = std::min(kChunk, a.size() - done);
    convert(a.dtype(), a.data() + done * element_bytes(a.dtype()), 1, DType::Float64, left, 1, count);
    convert(b.dtype(), b.data() + done * element_bytes(b.dtype()), 1, DType::Float64, right, 1, count);
    for (int64_t i = 0; i < count; ++i) {
      if (differs(left[i], right[i])) return done + i;
    }
  }
  return -1;
}

std::string quoted_list(const std::vector<std::string>& names) {
  std::string list;
  for (const std::string& name : names) list += text("{}\"{}\"", list.empty() ? "" : ", ", name);
  return list.empty() ? "none" : list;
}

Tensor conformed(const Port& port, const Tensor& tensor, const BatchLayout* batch) {
  if (!port.unsupported.empty()) {
    fail(ErrorKind::Unsupported, "input \"{}\" is of type {}, which is not supported", port.name, port.unsupported);
  }
  if (!shape_fits(port, tensor.shape(), batch)) {
    fail("input \"{}\" has shape {}, but the model expects {}", port.name, to_string(tensor.shape()),
         to_string(spec_of(port)));
  }
  const DType type = computed_type(port.type.value_or(tensor.dtype()));
  return type == tensor.dtype() ? tensor : converted(tensor, type, text("input \"{}\"", port.name));
}

}  // namespace

Tensor converted(const Tensor& tensor, DType type, const std::string& what) {
  Tensor result = tensor.cast(type);
  if (type == tensor.dtype() || (is_float(type) && element_bytes(type) > element_bytes(tensor.dtype()))) return result;
  const bool rounds = is_float(type);
  const int64_t lost = first_where(tensor, result, [rounds](double given, double kept) {
    return rounds ? std::isfinite(given) && !std::isfinite(kept) : given != kept;
  });
  if (lost >= 0) {
    fail("{} is {} and must be {}, but its element {} is {}, which that type cannot hold", what,
         to_string(tensor.dtype()), to_string(type), lost, element_at(tensor, lost));
  }
  return result;
}

int64_t first_non_finite(const Tensor& tensor) {
  if (!is_float(tensor.dtype())) return -1;
  if (tensor.dtype() == DType::Float32) {
    int any = 0;  // no early exit, so that the loop is vectorised
    for (const float value : tensor.values<float>()) any |= static_cast<int>(!(std::abs(value) < INFINITY));
    if (any == 0) return -1;
  }
  return first_where(tensor, tensor, [](double value, double) { return !std::isfinite(value); });
}

TensorSpec spec_of(const Port& port) {
  TensorSpec spec{port.name, port.type};
  if (!port.shape) return spec;
  spec.shape.emplace();
  for (const Dimension& dimension : *port.shape) {
    spec.shape->push_back(std::max<int64_t>(dimension.extent, -1));
    spec.axis_names.push_back(dimension.label);
  }
  return spec;
}

std::string to_string(const TensorSpec& spec) {
  const std::string type = spec.type ? to_string(*spec.type) : "unknown type";
  if (!spec.shape) return type + " of any shape";
  std::string list;
  for (size_t axis = 0; axis < spec.shape->size(); ++axis) {
    const int64_t extent = (*spec.shape)[axis];
    const bool named = axis < spec.axis_names.size() && !spec.axis_names[axis].empty();
    list += (axis > 0 ? ", " : "") + (extent >= 0 ? text("{}", extent) : named ? spec.axis_names[axis] : "?");
  }
  return text("{} [{}]", type, list);
}

std::vector<const Port*> required_inputs(const Graph& graph) {
  std::vector<const Port*> ports;
  for (const Port& port : graph.inputs) {
    if (!graph.initializers.contains(port.name)) ports.push_back(&port);
  }
  return ports;
}

const Port& port_named(const std::vector<Port>& ports, const std::string& name, const char* kind) {
  const auto found = std::ranges::find(ports, name, &Port::name);
  if (found != ports.end()) return *found;
  std::vector<std::string> names;
  names.reserve(ports.size());
  for (const Port& port : ports) names.push_back(port.name);
  fail("the model has no {} \"{}\"; its {}s are {}", kind, name, kind, quoted_list(names));
}

bool shape_fits(const Port& port, const Shape& shape, const BatchLayout* batch) {
  if (!port.shape) return true;
  if (port.shape->size() != shape.size()) return false;
  const int64_t free_axis = batch != nullptr ? batch->axis_of(port.name, std::ssize(shape)).value_or(-1) : -1;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const int64_t extent = (*port.shape)[axis].extent;
    if (axis != free_axis && extent >= 0 && extent != shape[axis]) return false;
  }
  return true;
}

Tensors conformed_inputs(const Graph& graph, const Tensors& given, const BatchLayout* batch) {
  const std::vector<const Port*> required = required_inputs(graph);
  if (required.size() == 1 && given.size() == 1) {
    return {{required[0]->name, conformed(*required[0], given.begin()->second, batch)}};
  }
  for (const Port* port : required) {
    if (given.contains(port->name)) continue;
    std::vector<std::string> names;
    for (const auto& [name, tensor] : given) names.push_back(name);
    fail("input \"{}\" ({}) is missing; given: {}", port->name, to_string(spec_of(*port)), quoted_list(names));
  }
  Tensors inputs;
  for (const auto& [name, tensor] : given) {
    inputs[name] = conformed(port_named(graph.inputs, name, "input"), tensor, batch);
  }
  return inputs;
}

Batch conformed_batch(const Graph& graph, const BatchLayout& layout, const Batch& batch) {
  Tensors inputs = batch.inputs;
  const auto is_input = [&](const std::string& name) {
    return std::ranges::find(graph.inputs, name, &Port::name) != graph.inputs.end();
  };
  if (is_input(kLabelsArray) && batch.labels.size() > 0) inputs.emplace(kLabelsArray, batch.labels);
  Batch conformed{{}, batch.labels};
  const auto is_given = [&](const Port* input) { return inputs.contains(input->name); };
  if (std::ranges::all_of(required_inputs(graph), is_given)) {
    for (const auto& [name, tensor] : batch.inputs) {
      if (!is_input(name)) conformed.inputs[array_feed(name)] = inputs.extract(name).mapped();
    }
  }
  inputs = conformed_inputs(graph, inputs, &layout);
  if (lacks_labels(batch)) conformed.labels = Tensor(DType::Float32, {layout.rows_of(inputs), 0});
  conformed.inputs.merge(inputs);
  if (conformed.labels.rank() == 0 || conformed.labels.shape()[0] == 0)
    fail("the batch has no labels, so it has no examples");
  layout.require_rows(conformed.inputs, conformed.labels.shape()[0], "the labels have");
  return conformed;
}

int64_t view_count(const Tensors& inputs) {
  if (!kEmbeddingsPart.is_built) return 1;
  for (int64_t view = 1;; ++view) {
    const std::string prefix = view_feed(view, "");
    const auto array = inputs.lower_bound(prefix);
    if (array == inputs.end() || !array->first.starts_with(prefix)) return view;
  }
}

const Tensor* find_array(const Batch& batch, const std::string& name) {
  if (name == kLabelsArray && batch.labels.size() > 0) return &batch.labels;
  for (const std::string& feed : {array_feed(name), name}) {
    if (batch.inputs.contains(feed)) return &batch.inputs.at(feed);
  }
  return nullptr;
}

const Tensor& data_array(const Batch& batch, const std::string& name) {
  if (const Tensor* array = find_array(batch, name)) return *array;
  fail(
      "the data has no array \"{}\" for the loss to read. Add one, or name the loss's input after an array of the data "
      "or an output of the model",
      name);
}

bool has_open_lengths(const Graph& graph, const BatchLayout& layout) {
  return std::ranges::any_of(required_inputs(graph), [&](const Port* input) {
    if (!input->shape) return true;
    Shape shape = *spec_of(*input).shape;
    if (const auto axis = layout.axis_of(input->name, std::ssize(shape))) shape[*axis] = 1;
    return std::ranges::count(shape, -1) > 0;
  });
}

Tensors placeholder_inputs(const Graph& graph, const BatchLayout& layout, int64_t rows, int64_t length) {
  Tensors inputs;
  for (const Port* port : required_inputs(graph)) {
    if (!port->shape) fail("input \"{}\" has no declared shape; give an example of the data", port->name);
    Shape shape = *spec_of(*port).shape;
    const bool is_image = shape.size() >= 4;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] >= 0) continue;
      const int64_t side = length > 0 ? length : is_image ? 224 : 128;
      shape[axis] = is_image && axis == 1 ? 3 : side;
    }
    if (const auto axis = layout.axis_of(port->name, std::ssize(shape))) shape[*axis] = rows;
    inputs[port->name] = Tensor(computed_type(port->type.value_or(DType::Float32)), shape);
  }
  return inputs;
}

Shape permuted(const Shape& shape, const Axes& order) {
  Shape result;
  for (const int64_t axis : order) result.push_back(shape[axis]);
  return result;
}

Shape with_extent(Shape shape, int64_t axis, int64_t extent) {
  shape.at(axis) = extent;
  return shape;
}

Tensor take_rows(const Tensor& tensor, std::span<const int64_t> rows, int64_t axis) {
  const Shape& shape = tensor.shape();
  Tensor result(tensor.dtype(), with_extent(shape, axis, std::ssize(rows)));
  const int64_t blocks = element_count({shape.begin(), shape.begin() + axis});
  const int64_t row_bytes = element_count({shape.begin() + axis + 1, shape.end()}) * element_bytes(tensor.dtype());
  std::byte* target = result.data();
  for (int64_t block = 0; block < blocks; ++block) {
    for (const int64_t row : rows) {
      if (row < 0 || row >= shape[axis]) fail("there is no row {} among {}", row, shape[axis]);
      target = std::copy_n(tensor.data() + (block * shape[axis] + row) * row_bytes, row_bytes, target);
    }
  }
  return result;
}

int64_t total_bytes(const Tensors& tensors) {
  int64_t size_bytes = 0;
  for (const auto& [name, tensor] : tensors) size_bytes += tensor.size_bytes();
  return size_bytes;
}

}  // namespace regio
