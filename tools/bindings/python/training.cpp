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
    throw nb::type_error((std::string("Trainer has no option ") + nb::repr(keyword).c_str()).c_str());
  }
  std::visit(Keyword{*option, value}, option->in(options));
}

TrainOptions options_of(const nb::kwargs& given) {
  TrainOptions options;
  for (const auto& [keyword, value] : given) {
    if (nb::cast<std::string>(keyword) != "loss_rule") {
      set_option(options, keyword, value);
    } else if (!value.is_none()) {
      options.loss.rule = custom::as_loss(rule_of(nb::cast<nb::callable>(value)));
    }
  }
  return options;
}

/// A float32 vector. Any other shape is refused, since a list of arrays is no flat vector.
Tensor flat_of(nb::handle array) {
  const Tensor given = tensor_of(array);
  if (given.rank() == 1) return given.cast(DType::Float32);
  throw Error(ErrorKind::Invalid, "flat weights have one axis, not the shape " + to_string(given.shape()));
}

Batch batch_of(const Model& model, nb::handle inputs, nb::handle labels) {
  return {tensors_of(inputs, model.inputs()), labels.is_none() ? Tensor() : tensor_of(labels)};
}

/// Null unless it is ArrayData or TextData.
Dataset* dataset_in(nb::handle data) {
  if (nb::isinstance<TensorDataset>(data)) return nb::cast<TensorDataset*>(data);
  return nb::isinstance<Dataset>(data) ? nb::cast<Dataset*>(data) : nullptr;
}

Trainer trainer_for(const Model& model, nb::handle data, const TrainOptions& options) {
  if (data.is_none()) return {model, options};
  if (Dataset* dataset = dataset_in(data)) return {model, options, *dataset};
  throw nb::type_error("data must be ArrayData or TextData");
}

class SharedTrainer {
 public:
  SharedTrainer(const Model& model, nb::handle data, const nb::kwargs& options)
      : model_(model), trainer_(trainer_for(model, data, options_of(options))) {}

  FitResult fit(nb::handle inputs, nb::handle labels, nb::handle validation, nb::handle on_step, nb::handle cancelled) {
    const std::shared_ptr<Dataset> data = dataset_of(inputs, labels);
    std::shared_ptr<Dataset> held_out;
    if (dataset_in(validation) != nullptr) {
      held_out = dataset_of(validation, nb::none());
    } else if (!validation.is_none()) {
      held_out = dataset_of(validation[0], validation[1]);
    }
    FitCallbacks callbacks;
    callbacks.on_warning = [](const std::string& sentence) {
      const WithGil gil;
      nb::module_::import_("warnings").attr("warn")(with_options_as(OptionStyle::Name, sentence));
    };
    if (!on_step.is_none()) {
      callbacks.on_step = [on_step](const StepReport& report) {
        const WithGil gil;
        on_step(nb::cast(report, nb::rv_policy::copy));
      };
    }
    const auto call = [&](const CancelCheck& check) {
      callbacks.cancelled = check;
      FitResult result = trainer_.fit(*data, held_out.get(), callbacks);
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

  Evaluation evaluate(nb::handle inputs, nb::handle labels) {
    const std::shared_ptr<Dataset> data = dataset_of(inputs, labels);
    return turns_.take([&](const CancelCheck& check) { return trainer_.evaluate(*data, check); });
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
  /// Arrays and their labels, or a dataset, which has its own.
  std::shared_ptr<Dataset> dataset_of(nb::handle inputs, nb::handle labels) const {
    Dataset* given = dataset_in(inputs);
    if (given == nullptr) return std::make_shared<TensorDataset>(model_, batch_of(model_, inputs, labels));
    if (!labels.is_none()) throw nb::type_error("ArrayData and TextData take no labels");
    return {std::shared_ptr<void>(), given};  // the caller holds it
  }

  Model model_;
  Trainer trainer_;
  Turns turns_;
};

void bind_reports(nb::module_& module) {
  nb::class_<StepReport>(module, "StepReport")
      .def_ro("step", &StepReport::step)
      .def_ro("total_steps", &StepReport::total_steps)
      .def_ro("epoch", &StepReport::epoch)
      .def_ro("loss", &StepReport::loss)
      .def_ro("learning_rate", &StepReport::learning_rate)
      .def_ro("gradient_norm", &StepReport::gradient_norm)
      .def_ro("step_ms", &StepReport::step_ms)
      .def_ro("skipped", &StepReport::skipped);
  nb::class_<ClassResult>(module, "ClassResult")
      .def_ro("name", &ClassResult::name)
      .def_ro("labelled", &ClassResult::labelled)
      .def_ro("predicted", &ClassResult::predicted)
      .def_ro("correct", &ClassResult::correct);
  nb::class_<Evaluation>(module, "Evaluation")
      .def_ro("classes", &Evaluation::classes, nb::rv_policy::copy)
      .def_ro("examples", &Evaluation::examples)
      .def_ro("loss", &Evaluation::loss)
      .def_ro("accuracy", &Evaluation::accuracy)
      .def_ro("iou", &Evaluation::iou)
      .def_ro("rmse", &Evaluation::rmse)
      .def_ro("mae", &Evaluation::mae)
      .def_ro("guess_accuracy", &Evaluation::guess_accuracy)
      .def_ro("guess_rmse", &Evaluation::guess_rmse);
  nb::class_<FitResult>(module, "FitResult")
      .def_ro("steps", &FitResult::steps)
      .def_ro("skipped_steps", &FitResult::skipped_steps)
      .def_prop_ro("summary",
                   [](const FitResult& result) { return with_options_as(OptionStyle::Name, result.summary); })
      .def_ro("kept_step", &FitResult::kept_step)
      .def_ro("before", &FitResult::before)
      .def_ro("after", &FitResult::after)
      .def_prop_ro("stopped_early", [](const FitResult& result) { return result.end == FitEnd::StoppedEarly; });
}

}  // namespace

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
  bind_reports(module);
  nb::class_<TensorDataset>(module, "ArrayData", "Arrays and their labels, with the names of the classes.")
      .def(
          "__init__",
          [](TensorDataset* self, const Model& model, nb::handle inputs, nb::handle labels,
             const std::vector<std::string>& class_names) {
            new (self) TensorDataset(model, batch_of(model, inputs, labels), class_names);
          },
          "model"_a, "inputs"_a, "labels"_a = nb::none(), nb::kw_only(), "class_names"_a = nb::tuple())
      .def("__len__", &TensorDataset::size);
  nb::class_<Self>(module, "Trainer", "Fine-tunes a model, which itself never changes.")
      .def(nb::init<const Model&, nb::handle, const nb::kwargs&>(), "model"_a, "data"_a = nb::none(), "options"_a)
      .def("fit", &Self::fit, "inputs"_a, "labels"_a = nb::none(), nb::kw_only(), "validation"_a = nb::none(),
           "on_step"_a = nb::none(), "cancelled"_a = nb::none())
      .def("step", &Self::step, "inputs"_a, "labels"_a = nb::none())
      .def("step_with_gradients", &Self::step_with_gradients, "inputs"_a, "output_gradients"_a)
      .def("run", &Self::run, "inputs"_a)
      .def("evaluate", &Self::evaluate, "inputs"_a, "labels"_a = nb::none())
      .def_prop_ro("weight_names", &Self::call<&Trainer::weight_names>)
      .def_prop_ro("notes",
                   [](Self& self) {
                     std::vector<std::string> notes = self.call<&Trainer::notes>();
                     for (std::string& note : notes) note = with_options_as(OptionStyle::Name, note);
                     return notes;
                   })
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
      .def("save_checkpoint", &Self::call<&Trainer::save_checkpoint, Path>, "directory"_a)
      .def("load_checkpoint", &Self::call<&Trainer::load_checkpoint, Path>, "directory"_a);
}

}  // namespace regio::python
