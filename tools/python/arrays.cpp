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

}  // namespace

Tensor tensor_of(nb::handle array) {
  const nb::module_ numpy = nb::module_::import_("numpy");
  const nb::object given = numpy.attr("asarray")(array);
  const std::string name = nb::cast<std::string>(given.attr("dtype").attr("name"));
  for (const auto& [type, kind] : kElementTypes) {
    if (to_string(type) != name) continue;
    using View = nb::ndarray<nb::ro>;
    const auto view = std::make_shared<const View>(nb::cast<View>(numpy.attr("require")(given, name, "CA")));
    const Shape shape(view->shape_ptr(), view->shape_ptr() + view->ndim());
    return view->size() == 0 ? Tensor(type, shape) : Tensor::borrow(type, shape, const_cast<void*>(view->data()), view);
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
