// The module regio._native: errors, models, runners and predictors. regio/_native.pyi states its types.
#include "bindings.hpp"

namespace regio::python {

CancelCheck Turns::cancel_check(nb::handle cancelled, std::optional<nb::python_error>& raised) {
  return [cancelled, &raised, pace = Pace()]() mutable {
    if (raised) return true;
    if (cancelled.is_none() && !pace.is_due()) return false;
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
    PyErr_SetObject(type.ptr(), sentence_of(error.what()).ptr());
  }
}

using LimitValues = std::map<std::string, int64_t>;

LoadOptions load_options_of(int64_t budget_bytes, const std::optional<Path>& scratch, const LimitValues& values) {
  LoadOptions options;
  // Where memory is the bound, a copy of unaligned weights on disk is worth its time.
  if (scratch || budget_bytes > 0) options.scratch_directory = scratch.value_or("");
  Limits& limits = options.limits;
  const std::map<std::string, int64_t*> by_name{{"rank", &limits.rank},
                                                {"nodes", &limits.nodes},
                                                {"subgraph_depth", &limits.subgraph_depth},
                                                {"call_depth", &limits.call_depth},
                                                {"functions", &limits.functions},
                                                {"loop_iterations", &limits.loop_iterations},
                                                {"tensor_bytes", &limits.tensor_bytes}};
  for (const auto& [name, value] : values) {
    if (!by_name.contains(name)) throw Error(ErrorKind::Invalid, "a model has no limit \"" + name + "\"");
    *by_name.at(name) = value;
  }
  return options;
}

/// Calls a method that reads one more file for a model.
template <Model (Model::*kMethod)(const std::string&) const>
Model with_file(const Model& model, const Path& path, int64_t budget_bytes) {
  return opened(budget_bytes, [&] { return (model.*kMethod)(path); });
}

void bind_model(nb::module_& module) {
  using Unlocked = nb::call_guard<WithoutGil>;
  nb::class_<TensorSpec>(module, "TensorSpec", "An input or output as the model declares it.")
      .def_ro("name", &TensorSpec::name)
      .def_prop_ro("dtype", [](const TensorSpec& spec) { return spec.type ? numpy_type(*spec.type) : nb::none(); })
      .def_ro("shape", &TensorSpec::shape)
      .def_ro("batch_axis", &TensorSpec::batch_axis)
      .def("__repr__", [](const TensorSpec& spec) { return spec.name + ": " + to_string(spec); });

  nb::class_<Model> type(module, "Model", "A loaded ONNX file. It never changes, and threads may share it.");
  show_in_repr(type, "inputs outputs");
  type.def_static(
          "load",
          [](const Path& path, int64_t budget_bytes, const std::optional<Path>& scratch, const LimitValues& limits) {
            return opened(budget_bytes,
                          [&] { return Model::load(path, load_options_of(budget_bytes, scratch, limits)); });
          },
          "path"_a, nb::kw_only(), "memory_budget_bytes"_a = 0, "scratch_directory"_a = nb::none(),
          "limits"_a = nb::dict())
      .def_static(
          "from_bytes",
          [](nb::handle data, const Path& data_directory, int64_t budget_bytes, const std::optional<Path>& scratch,
             const LimitValues& limits) {
            const Tensor buffer = tensor_of(nb::module_::import_("builtins").attr("memoryview")(data));
            const std::span<const std::byte> bytes(buffer.data(), buffer.size_bytes());
            LoadOptions options = load_options_of(budget_bytes, scratch, limits);
            options.data_directory = data_directory;
            return opened(budget_bytes, [&] { return Model::from_bytes(bytes, options); });
          },
          "data"_a, "data_directory"_a = "", nb::kw_only(), "memory_budget_bytes"_a = 0,
          "scratch_directory"_a = nb::none(), "limits"_a = nb::dict())
      .def("with_adapter", with_file<&Model::with_adapter>, "path"_a, nb::kw_only(), "memory_budget_bytes"_a = 0)
      .def("with_foreign_adapter", with_file<&Model::with_foreign_adapter>, "path"_a, nb::kw_only(),
           "memory_budget_bytes"_a = 0)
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
      .def_prop_ro("operators", &Model::operators)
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

  std::vector<CommandProfile> profile(nb::handle inputs, int repeats) {
    const Tensors given = tensors_of(inputs, model.inputs());
    return turns.take([&](const CancelCheck&) { return runner.profile(given, repeats); });
  }

  Model model;
  Runner runner;
  Turns turns;
};

struct SharedPredictor {
  SharedPredictor(const Model& loaded, int threads, int64_t budget_bytes, nb::handle precision)
      : model(loaded), predictor(loaded, run_options_of(threads, budget_bytes, precision)) {}

  std::vector<NamedPrediction> predict_arrays(nb::handle inputs, int64_t top, nb::handle cancelled) {
    const Tensors given = tensors_of(inputs, model.inputs());
    const auto call = [&](const CancelCheck& check) {
      std::vector<NamedPrediction> all;
      for (Prediction& found : predictor.predict(given, top, check)) {
        all.push_back({std::move(found), "row " + std::to_string(all.size())});
      }
      return all;
    };
    return turns.take(call, cancelled);
  }

  /// Of a Dataset, or else of a list of paths, which are opened with `options`.
  std::vector<NamedPrediction> predict_each(nb::handle source, const ExampleOptions* options, int64_t top,
                                            int64_t batch_size, nb::handle cancelled) {
    Dataset* given = options == nullptr ? nb::cast<Dataset*>(source) : nullptr;
    const std::vector<Path> paths = given == nullptr ? nb::cast<std::vector<Path>>(source) : std::vector<Path>();
    const auto call = [&](const CancelCheck& check) {
      std::vector<NamedPrediction> all;
      const auto visit = [&](Dataset& data) {
        const auto keep = [&](int64_t row, Prediction found) { all.push_back({std::move(found), data.describe(row)}); };
        predictor.predict_each(data, keep, top, batch_size, check);
      };
      given != nullptr ? visit(*given) : open_each({paths.begin(), paths.end()}, model, *options, visit);
      return all;
    };
    return turns.take(call, cancelled);
  }

  Model model;
  Predictor predictor;
  Turns turns;
};

void bind_predictor(nb::module_& module) {
  nb::class_<SharedPredictor>(module, "Predictor", "The base of regio.Predictor.")
      .def(nb::init<const Model&, int, int64_t, nb::handle>(), "model"_a, "threads"_a, "memory_budget_bytes"_a,
           "precision"_a)
      .def("_predict_arrays", &SharedPredictor::predict_arrays, "inputs"_a, "top"_a, "cancelled"_a.none())
      .def("_predict_each", &SharedPredictor::predict_each, "source"_a, "options"_a.none(), "top"_a, "batch_size"_a,
           "cancelled"_a.none());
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
      .def("gradients", &SharedRunner::gradients, "inputs"_a, "output_gradients"_a, "weights"_a = "")
      .def("profile", &SharedRunner::profile, "inputs"_a, "repeats"_a = 10);
  bind_results(module);
  bind_data(module);
  bind_predictor(module);
  bind_training(module);
  bind_text(module);
  nb::module_ custom = module.def_submodule("custom", "Custom operators: one rule gives forward and gradient.");
  bind_custom(custom);
}
