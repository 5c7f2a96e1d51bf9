// The module regio._native: errors, models, runners and predictors. regio/_native.pyi states its types.
#include <chrono>

#include "bindings.hpp"
#include "regio/options.hpp"

namespace regio::python {

CancelCheck Turns::cancel_check(nb::handle cancelled, std::optional<nb::python_error>& raised) {
  // Taking the GIL for signals at every command would make threads wait for each other.
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kSignalInterval(50);
  return [cancelled, &raised, due = Clock::now() + kSignalInterval]() mutable {
    if (raised) return true;
    if (cancelled.is_none() && Clock::now() < due) return false;
    due = Clock::now() + kSignalInterval;
    const WithGil gil;
    try {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      return !cancelled.is_none() && static_cast<bool>(nb::bool_(cancelled()));
    } catch (nb::python_error& error) {
      raised.emplace(std::move(error));
      return true;
    }
  };
}

void Turns::watch_forks() {
  const nb::object on_fork = nb::getattr(nb::module_::import_("os"), "register_at_fork", nb::none());
  if (!on_fork.is_none()) on_fork("after_in_child"_a = nb::cpp_function([] { ++forks_so_far; }));
}

// The child of a fork has lost the thread whose turn it was, in the middle of its work.
void Turns::require_intact_after_fork() {
  if (forks_seen_ == forks_so_far) return;
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) {
    throw Error(ErrorKind::Invalid,
                "another thread was using this runner or trainer when the process forked; make a new one");
  }
  forks_seen_ = forks_so_far;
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
    PyErr_SetObject(
        type.ptr(),
        nb::bytes(with_options_as(OptionStyle::Name, error.what()).c_str()).attr("decode")("utf-8", "replace").ptr());
  }
}

void bind_model(nb::module_& module) {
  using Unlocked = nb::call_guard<WithoutGil>;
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
          [](nb::handle data, const Path& data_directory) {
            const Tensor buffer = tensor_of(nb::module_::import_("builtins").attr("memoryview")(data));
            const std::span<const std::byte> bytes(buffer.data(), buffer.size_bytes());
            const WithoutGil unlocked;
            return Model::from_bytes(bytes, {.data_directory = data_directory});
          },
          "data"_a, "data_directory"_a = "")
      .def(
          "with_adapter", [](const Model& model, const Path& path) { return model.with_adapter(path); }, "path"_a,
          Unlocked())
      .def(
          "with_foreign_adapter", [](const Model& model, const Path& path) { return model.with_foreign_adapter(path); },
          "path"_a, Unlocked())
      .def("requantised", &Model::requantised, Unlocked())
      .def(
          "with_functions", [](const Model& model, const Path& path) { return model.with_functions(path); }, "path"_a,
          Unlocked())
      .def(
          "save", [](const Model& model, const Path& path) { model.save(path); }, "path"_a, Unlocked())
      .def_prop_ro("inputs", &Model::inputs, nb::rv_policy::copy)
      .def_prop_ro("outputs", &Model::outputs, nb::rv_policy::copy)
      .def_prop_ro("metadata", &Model::metadata)
      .def_prop_ro("scored_output", &Model::scored_output)
      .def_prop_ro("class_names", &Model::class_names)
      .def_prop_ro("weight_names", &Model::weight_names)
      .def(
          "weight", [](const Model& model, const std::string& name) { return array_of(model.weight(name)); }, "name"_a);
}

struct SharedRunner {
  SharedRunner(const Model& loaded, int threads, bool eval_mode, int64_t budget_bytes, nb::handle precision)
      : model(loaded), runner(loaded, run_options_of(threads, budget_bytes, precision, eval_mode)) {}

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

struct SharedPredictor {
  SharedPredictor(const Model& loaded, int threads, int64_t budget_bytes, nb::handle precision)
      : model(loaded), predictor(loaded, run_options_of(threads, budget_bytes, precision)) {}

  std::vector<Prediction> predict(nb::handle inputs, int64_t top, nb::handle cancelled) {
    const Tensors given = tensors_of(inputs, model.inputs());
    return turns.take([&](const CancelCheck& check) { return predictor.predict(given, top, check); }, cancelled);
  }

  Model model;
  Predictor predictor;
  Turns turns;
};

void bind_predictor(nb::module_& module) {
  nb::class_<ClassProbability>(module, "ClassProbability")
      .def_ro("index", &ClassProbability::index)
      .def_ro("name", &ClassProbability::name)
      .def_ro("probability", &ClassProbability::probability);
  nb::class_<Prediction>(module, "Prediction", "What a model says of one example: classes, or else values.")
      .def_ro("classes", &Prediction::classes)
      .def_prop_ro("values",
                   [](const Prediction& one) { return one.classes.empty() ? array_of(one.values) : nb::none(); });
  nb::class_<SharedPredictor>(module, "Predictor", "Predicts in eval mode. Calls from several threads take turns.")
      .def(nb::init<const Model&, int, int64_t, nb::handle>(), "model"_a, nb::kw_only(), "threads"_a = 0,
           "memory_budget_bytes"_a = 0, "precision"_a = "float32")
      .def("predict", &SharedPredictor::predict, "inputs"_a, nb::kw_only(), "top"_a = 0, "cancelled"_a = nb::none());
}

}  // namespace
}  // namespace regio::python

NB_MODULE(_native, module) {
  using namespace regio::python;
  // A model that holds a rule, whose globals hold the model, lives until the process ends.
  nb::set_leak_warnings(false);
  SleepAtExit::watch_interpreter();
  Turns::watch_forks();
  nb::register_exception_translator(translate_error);
  module.attr("__version__") = REGIO_VERSION;
  bind_model(module);
  nb::class_<SharedRunner>(module, "Runner", "Runs a model. Calls from several threads take turns.")
      .def(nb::init<const regio::Model&, int, bool, int64_t, nb::handle>(), "model"_a, nb::kw_only(), "threads"_a = 0,
           "eval_mode"_a = false, "memory_budget_bytes"_a = 0, "precision"_a = "float32")
      .def("run", &SharedRunner::run, "inputs"_a, nb::kw_only(), "cancelled"_a = nb::none())
      .def("gradients", &SharedRunner::gradients, "inputs"_a, "output_gradients"_a, "weights"_a = "");
  bind_predictor(module);
  bind_training(module);
  bind_text(module);
  nb::module_ custom = module.def_submodule("custom", "Custom operators: one rule gives forward and gradient.");
  bind_custom(custom);
}
