// The module regio._native: errors, models and runners. regio/_native.pyi states its types.
#include <chrono>

#include "bindings.hpp"

namespace regio::python {

CancelCheck Turns::cancel_check(nb::handle cancelled, std::optional<nb::python_error>& raised) {
  // Taking the GIL for signals at every command would make threads wait for each other.
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kSignalInterval(50);
  return [cancelled, &raised, due = Clock::now() + kSignalInterval]() mutable {
    if (raised) return true;
    if (cancelled.is_none() && Clock::now() < due) return false;
    due = Clock::now() + kSignalInterval;
    const nb::gil_scoped_acquire gil;
    try {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      return !cancelled.is_none() && static_cast<bool>(nb::bool_(cancelled()));
    } catch (nb::python_error& error) {
      raised.emplace(std::move(error));
      return true;
    }
  };
}

namespace {

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    constexpr const char* kClasses[] = {"InvalidError", "UnsupportedError", "FileError",
                                        "LimitError",   "CancelledError",   "Error"};
    static_assert(std::size(kClasses) == static_cast<size_t>(ErrorKind::Internal) + 1);
    const nb::object type = nb::module_::import_("regio._errors").attr(kClasses[static_cast<size_t>(error.kind())]);
    // Names from a file need not be UTF-8.
    PyErr_SetObject(type.ptr(), nb::bytes(error.what()).attr("decode")("utf-8", "replace").ptr());
  }
}

void bind_model(nb::module_& module) {
  using Unlocked = nb::call_guard<nb::gil_scoped_release>;
  nb::class_<TensorSpec>(module, "TensorSpec", "An input or output as the model declares it.")
      .def_ro("name", &TensorSpec::name)
      .def_prop_ro("dtype", [](const TensorSpec& spec) { return spec.type ? numpy_type(*spec.type) : nb::none(); })
      .def_ro("shape", &TensorSpec::shape)
      .def("__repr__", [](const TensorSpec& spec) { return spec.name + ": " + to_string(spec); });

  nb::class_<Model>(module, "Model", "A loaded ONNX file. It never changes, and threads may share it.")
      .def_static(
          "load", [](const Path& path) { return Model::load(path); }, "path"_a, Unlocked())
      .def_static(
          "from_bytes",
          [](const nb::bytes& data, const Path& data_directory) {
            const std::span bytes(static_cast<const std::byte*>(data.data()), data.size());
            const nb::gil_scoped_release release;
            return Model::from_bytes(bytes, {.data_directory = data_directory});
          },
          "data"_a, "data_directory"_a = "")
      .def(
          "with_adapter", [](const Model& model, const Path& path) { return model.with_adapter(path); }, "path"_a,
          Unlocked())
      .def(
          "save", [](const Model& model, const Path& path) { model.save(path); }, "path"_a, Unlocked())
      .def_prop_ro("inputs", &Model::inputs, nb::rv_policy::copy)
      .def_prop_ro("outputs", &Model::outputs, nb::rv_policy::copy)
      .def_prop_ro("metadata", &Model::metadata)
      .def_prop_ro("class_names", &Model::class_names)
      .def_prop_ro("weight_names", &Model::weight_names)
      .def(
          "weight", [](const Model& model, const std::string& name) { return array_of(model.weight(name)); }, "name"_a);
}

struct SharedRunner {
  SharedRunner(const Model& loaded, int threads) : model(loaded), runner(loaded, {.threads = threads}) {}

  nb::dict run(nb::handle inputs, nb::handle cancelled) {
    const Tensors given = tensors_of(inputs, model.inputs());
    return arrays_of(turns.take([&](const CancelCheck& check) { return runner.run(given, check); }, cancelled));
  }

  nb::dict gradients(nb::handle inputs, nb::handle output_gradients, const std::string& weights) {
    const Tensors given = tensors_of(inputs, model.inputs());
    const Tensors arriving = tensors_of(output_gradients, model.outputs());
    return arrays_of(
        turns.take([&](const CancelCheck& check) { return runner.gradients(given, arriving, weights, check); }));
  }

  Model model;
  Runner runner;
  Turns turns;
};

}  // namespace
}  // namespace regio::python

NB_MODULE(_native, module) {
  using namespace regio::python;
  // A model that holds a rule, whose globals hold the model, lives until the process ends.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate_error);
  module.attr("__version__") = REGIO_VERSION;
  bind_model(module);
  nb::class_<SharedRunner>(module, "Runner", "Runs a model. Calls from several threads take turns.")
      .def(nb::init<const regio::Model&, int>(), "model"_a, nb::kw_only(), "threads"_a = 0)
      .def("run", &SharedRunner::run, "inputs"_a, nb::kw_only(), "cancelled"_a = nb::none())
      .def("gradients", &SharedRunner::gradients, "inputs"_a, "output_gradients"_a, "weights"_a = "");
  bind_training(module);
  nb::module_ custom = module.def_submodule("custom", "Custom operators: one rule gives forward and gradient.");
  bind_custom(custom);
}
