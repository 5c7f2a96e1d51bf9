// NumPy arrays as tensors, and back.
#include <nanobind/ndarray.h>

#include <algorithm>

#include "bindings.hpp"

namespace regio::python {
namespace {

using Code = nb::dlpack::dtype_code;

constexpr nb::dlpack::dtype element(Code code, uint8_t bits) { return {static_cast<uint8_t>(code), bits, 1}; }

constexpr std::pair<DType, nb::dlpack::dtype> kElementTypes[] = {
    {DType::Float32, element(Code::Float, 32)}, {DType::Float64, element(Code::Float, 64)},
    {DType::Float16, element(Code::Float, 16)}, {DType::Bool, element(Code::Bool, 8)},
    {DType::Int8, element(Code::Int, 8)},       {DType::Int16, element(Code::Int, 16)},
    {DType::Int32, element(Code::Int, 32)},     {DType::Int64, element(Code::Int, 64)},
    {DType::UInt8, element(Code::UInt, 8)},     {DType::UInt16, element(Code::UInt, 16)},
    {DType::UInt32, element(Code::UInt, 32)},   {DType::UInt64, element(Code::UInt, 64)}};

DType held_by_numpy(DType type) { return type == DType::BFloat16 ? DType::Float32 : type; }

using View = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

Tensor borrowed(DType type, const View& view) {
  const Shape shape(view.shape_ptr(), view.shape_ptr() + view.ndim());
  if (view.size() == 0) return {type, shape};
  return Tensor::borrow(type, shape, const_cast<void*>(view.data()), std::make_shared<const View>(view));
}

nb::object as_numpy(const nb::module_& numpy, nb::handle array) {
  const SleepAtExit sleep;
  if (nb::hasattr(array, "__dlpack__") && !nb::hasattr(array, "__array__")) return numpy.attr("from_dlpack")(array);
  // NumPy takes bytes for a string, unlike every other buffer.
  if (nb::isinstance<nb::bytes>(array)) return numpy.attr("frombuffer")(array, "uint8");
  return numpy.attr("asarray")(array);
}

}  // namespace

Tensor tensor_of(nb::handle array) {
  const nb::module_ numpy = nb::module_::import_("numpy");
  if (View view; nb::hasattr(array, "__dlpack__") && !nb::isinstance(array, numpy.attr("ndarray"))) {
    const bool numpy_lacks_type = nb::try_cast(array, view) && view.dtype() == element(Code::Bfloat, 16);
    if (numpy_lacks_type) return borrowed(DType::BFloat16, view);
  }
  const nb::object given = as_numpy(numpy, array);
  const std::string name = nb::cast<std::string>(given.attr("dtype").attr("name"));
  for (const auto& [type, kind] : kElementTypes) {
    if (to_string(type) != name) continue;
    const SleepAtExit sleep;  // NumPy gives up the GIL while it copies
    return borrowed(type, nb::cast<View>(numpy.attr("require")(given, name, "CA")));
  }
  if (name == "bfloat16") return tensor_of(given.attr("astype")("float32"));
  throw nb::type_error(("expected an array of numbers, but its type is " + name).c_str());
}

Tensors tensors_of(nb::handle arrays, const std::vector<TensorSpec>& ports) {
  Tensors tensors;
  if (nb::hasattr(arrays, "keys")) {
    for (const nb::handle name : arrays.attr("keys")()) tensors[nb::str(name).c_str()] = tensor_of(arrays[name]);
  } else if (ports.size() == 1) {
    tensors[ports[0].name] = tensor_of(arrays);
  } else {
    std::string names;
    for (const TensorSpec& port : ports) names += " \"" + port.name + "\"";
    throw nb::type_error(("expected a dict of arrays by name; the model has" + names).c_str());
  }
  return tensors;
}

Batch batch_of(const Model& model, nb::handle inputs, nb::handle labels) {
  return {tensors_of(inputs, model.inputs()), labels.is_none() ? Tensor() : tensor_of(labels)};
}

nb::object array_of(const Tensor& tensor) {
  if (tensor.size() == 0)
    return nb::module_::import_("numpy").attr("empty")(tensor.shape(), numpy_type(tensor.dtype()));
  auto kept = std::make_unique<Tensor>(tensor.cast(held_by_numpy(tensor.dtype())));
  const nb::capsule owner(kept.get(), [](void* pointer) noexcept { delete static_cast<Tensor*>(pointer); });
  const Tensor* held = kept.release();
  const std::vector<size_t> shape(held->shape().begin(), held->shape().end());
  const auto* row = std::ranges::find(kElementTypes, held->dtype(), [](const auto& entry) { return entry.first; });
  return nb::cast(nb::ndarray<nb::numpy>(held->data(), shape.size(), shape.data(), owner, nullptr, row->second),
                  nb::rv_policy::reference);
}

nb::dict arrays_of(const Tensors& tensors) {
  nb::dict arrays;
  for (const auto& [name, tensor] : tensors) arrays[name.c_str()] = array_of(tensor);
  return arrays;
}

nb::object numpy_type(DType type) {
  return nb::module_::import_("numpy").attr("dtype")(to_string(held_by_numpy(type)));
}

}  // namespace regio::python
