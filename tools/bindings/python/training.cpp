// Training, and what takes the same options: evaluating and inspecting.
#include <algorithm>

#include "bindings.hpp"
#include "regio/options.hpp"

namespace regio::python {
namespace {

/// Sets one option from its keyword argument, by the type of its field.
struct Keyword {
  const TrainOption& option;
  nb::handle given;

  template <class Value>
  void operator()(Value* value) const {
    if (nb::try_cast(given, *value)) return;
    throw nb::type_error((std::string(option.name) + " cannot be " + nb::repr(given).c_str()).c_str());
  }

  void operator()(std::string* value) const {
    if (option.values != TrainOption::Values::Path) return operator()<std::string>(value);
    std::optional<Path> path;
    (*this)(&path);
    if (path) *value = *path;
  }

  void operator()(ChoiceField choice) const {
    std::string word;
    (*this)(&word);
    if (const std::optional<int> number = option.choice_named(word)) return choice.set(*number);
    std::string known;
    for (const std::string& name : option.choices()) known += " " + name;
    throw Error(ErrorKind::Invalid, std::string(option.name) + " is \"" + word + "\", but must be one of:" + known);
  }
};

void set_option(TrainOptions& options, nb::handle keyword, nb::handle value) {
  const std::span<const TrainOption> table = train_option_table();
  const auto option = std::ranges::find(table, nb::cast<std::string>(keyword), &TrainOption::name);
  if (option == table.end()) {
    const bool is_for_data = std::ranges::count(example_option_names(), nb::cast<std::string>(keyword)) > 0;
    const std::string advice = is_for_data ? " here; pass it to regio.Data" : "";
    throw nb::type_error((std::string("there is no option ") + nb::repr(keyword).c_str() + advice).c_str());
  }
  std::visit(Keyword{*option, value}, option->in(options));
}

/// A float32 vector. Any other shape is refused, since a list of arrays is no flat vector.
Tensor flat_of(nb::handle array) {
  const Tensor given = tensor_of(array);
  if (given.rank() == 1) return given.cast(DType::Float32);
  throw Error(ErrorKind::Invalid, "flat weights have one axis, not the shape " + to_string(given.shape()));
}

Trainer trainer_for(const Model& model, Dataset* data, const TrainOptions& options) {
  return Turns().take([&](const CancelCheck& check) { return Trainer(model, options, data, check); });
}

class SharedTrainer {
 public:
  SharedTrainer(const Model& model, Dataset* data, const nb::dict& options)
      : model_(model), trainer_(trainer_for(model, data, train_options_of(options))) {}

  /// `on_progress` hears of a step now and then, and of the last.
  FitResult fit(Dataset& data, Dataset* validation, nb::handle on_step, nb::handle on_progress,
                nb::handle on_validation, nb::handle on_note, nb::handle on_warning, nb::handle cancelled) {
    FitCallbacks callbacks{.on_note = sentence_listener(on_note), .on_warning = sentence_listener(on_warning)};
    callbacks.on_step = [on_step, on_progress, pace = Pace()](const StepReport& report) mutable {
      const bool shows = !on_progress.is_none() && (pace.is_due() || report.step == report.total_steps);
      if (!shows && on_step.is_none()) return;
      const WithGil gil;
      const nb::object copy = nb::cast(report, nb::rv_policy::copy);
      if (shows) on_progress(copy);
      if (!on_step.is_none()) on_step(copy);
    };
    callbacks.on_validation = [on_validation](int64_t step, const Evaluation& evaluation) {
      const WithGil gil;
      on_validation(step, nb::cast(evaluation, nb::rv_policy::copy));
    };
    const auto call = [&](const CancelCheck& check) {
      callbacks.cancelled = check;
      FitResult result = trainer_.fit(data, validation, callbacks);
      if (result.end == FitEnd::Cancelled) throw Error(ErrorKind::Cancelled, "cancelled");
      return result;
    };
    return turns_.take(call, cancelled);
  }

  StepReport step(nb::handle inputs, nb::handle labels) {
    const Batch batch = batch_of(model_, inputs, labels);
    return turns_.take([&](const CancelCheck& check) { return trainer_.step(batch, check); });
  }

  StepReport step_with_gradients(nb::handle inputs, nb::handle output_gradients) {
    const Tensors given = tensors_of(inputs, model_.inputs());
    const Tensors arriving = tensors_of(output_gradients, model_.outputs());
    return turns_.take([&](const CancelCheck& check) { return trainer_.step(given, arriving, check); });
  }

  nb::dict run(nb::handle inputs) {
    const Tensors given = tensors_of(inputs, model_.inputs());
    return arrays_of(turns_.take([&](const CancelCheck& check) { return trainer_.run(given, check); }));
  }

  Evaluation evaluate(Dataset& data, nb::handle cancelled) {
    return turns_.take([&](const CancelCheck& check) { return trainer_.evaluate(data, check); }, cancelled);
  }

  /// Calls a method that takes no cancel check, and gives its result or else None.
  template <auto kMethod, class... Arguments>
  auto call(const Arguments&... arguments) {
    return turns_.take([&](const CancelCheck&) {
      if constexpr (std::is_void_v<decltype((trainer_.*kMethod)(arguments...))>) {
        (trainer_.*kMethod)(arguments...);
        return std::optional<bool>();
      } else {
        return (trainer_.*kMethod)(arguments...);
      }
    });
  }

 private:
  Model model_;
  Trainer trainer_;
  Turns turns_;
};

Evaluation evaluate_model(const Model& model, Dataset& data, const nb::dict& keywords, nb::handle on_note,
                          nb::handle cancelled) {
  const TrainOptions asked = train_options_of(keywords);
  const EvaluateOptions options{.loss = asked.loss,
                                .batch_size = asked.batch_size,
                                .threads = asked.threads,
                                .memory_budget_bytes = asked.memory_budget_bytes,
                                .on_note = sentence_listener(on_note),
                                .precision = asked.precision.value_or(Precision::Float32)};
  return Turns().take([&](const CancelCheck& check) { return evaluate(model, data, options, check); }, cancelled);
}

Inspection inspect_model(const Model& model, Dataset* data, Dataset* validation, nb::handle inputs, bool lowered,
                         const std::string& after_pass, const nb::dict& keywords) {
  const TrainOptions options = train_options_of(keywords);
  const InspectOptions what{data, inputs.is_none() ? Tensors() : tensors_of(inputs, model.inputs()), lowered,
                            after_pass, validation};
  const WithoutGil unlocked;
  return inspect(model, options, what);
}

}  // namespace

TrainOptions train_options_of(const nb::dict& keywords) {
  TrainOptions options;
  for (const auto& [keyword, value] : keywords) {
    if (nb::cast<std::string>(keyword) != "loss_rule") {
      set_option(options, keyword, value);
    } else if (!value.is_none()) {
      options.loss.rule = custom::as_loss(rule_of(nb::cast<nb::callable>(value)));
    }
  }
  return options;
}

RunOptions run_options_of(int threads, int64_t budget_bytes, nb::handle precision, bool eval_mode) {
  TrainOptions asked;
  set_option(asked, nb::str("precision"), precision);
  return {.threads = threads,
          .eval_mode = eval_mode,
          .memory_budget_bytes = budget_bytes,
          .precision = asked.precision.value_or(Precision::Float32)};
}

void bind_training(nb::module_& module) {
  using Self = SharedTrainer;
  module.def("evaluate", evaluate_model, "model"_a, "data"_a, "options"_a, "on_note"_a, "cancelled"_a.none());
  module.def("inspect", inspect_model, "model"_a, "data"_a.none(), "validation"_a.none(), "inputs"_a.none(),
             "lowered"_a, "after_pass"_a, "options"_a);
  nb::class_<Self>(module, "Trainer", "The base of regio.Trainer, which opens the data.")
      .def(nb::init<const Model&, Dataset*, const nb::dict&>(), "model"_a, "data"_a.none(), "options"_a)
      .def("_fit", &Self::fit, "data"_a, "validation"_a.none(), "on_step"_a.none(), "on_progress"_a.none(),
           "on_validation"_a, "on_note"_a, "on_warning"_a, "cancelled"_a.none())
      .def("step", &Self::step, "inputs"_a, "labels"_a = nb::none())
      .def("step_with_gradients", &Self::step_with_gradients, "inputs"_a, "output_gradients"_a)
      .def("run", &Self::run, "inputs"_a)
      .def("_evaluate", &Self::evaluate, "data"_a, "cancelled"_a.none())
      .def_prop_ro("weight_names", &Self::call<&Trainer::weight_names>)
      .def("_notes", [](Self& self) { return sentences_of(self.call<&Trainer::notes>()); })
      .def(
          "weight", [](Self& self, const std::string& name) { return array_of(self.call<&Trainer::weight>(name)); },
          "name"_a)
      .def(
          "set_weight",
          [](Self& self, const std::string& name, nb::handle value) {
            self.call<&Trainer::set_weight>(name, tensor_of(value));
          },
          "name"_a, "value"_a)
      .def_prop_ro("flat_size", &Self::call<&Trainer::flat_size>)
      .def("flat_weights", [](Self& self) { return array_of(self.call<&Trainer::flat_weights>()); })
      .def(
          "set_flat_weights",
          [](Self& self, nb::handle weights) {
            self.call<&Trainer::set_flat_weights>(flat_of(weights).values<float>());
          },
          "weights"_a)
      .def(
          "flat_delta",
          [](Self& self, nb::handle start, double clip_norm, double noise_multiplier) {
            return array_of(
                self.call<&Trainer::flat_delta>(flat_of(start).values<float>(), clip_norm, noise_multiplier));
          },
          "start"_a, nb::kw_only(), "clip_norm"_a = 0, "noise_multiplier"_a = 0)
      .def("model", &Self::call<&Trainer::model>)
      .def("save_model", &Self::call<&Trainer::save_model, Path>, "path"_a)
      .def("save_adapter", &Self::call<&Trainer::save_adapter, Path>, "path"_a)
      .def("save_peft_adapter", &Self::call<&Trainer::save_peft_adapter, Path>, "folder"_a)
      .def("check_peft_adapter", &Self::call<&Trainer::check_peft_adapter>)
      .def("save_checkpoint", &Self::call<&Trainer::save_checkpoint, Path>, "directory"_a)
      .def("load_checkpoint", &Self::call<&Trainer::load_checkpoint, Path>, "directory"_a);
}

}  // namespace regio::python
