#include "bindings.hpp"

namespace regio::python {
namespace {

/// Keyword arguments, each of which must be taken once.
class Keywords {
 public:
  explicit Keywords(const nb::kwargs& given) : left_(nb::cast<nb::dict>(given.attr("copy")())) {}

  template <class T>
  void take(const char* name, T& option) {
    if (!left_.contains(name)) return;
    const nb::object value = left_.attr("pop")(name);
    if (!nb::try_cast(value, option)) {
      throw nb::type_error((std::string(name) + " cannot be " + nb::repr(value).c_str()).c_str());
    }
  }

  void take_path(const char* name, std::string& option) {
    std::optional<Path> path;
    take(name, path);
    if (path) option = *path;
  }

  /// `names` are in the order of the enumeration, whose first is the default.
  template <class Choice>
  void take_choice(const char* name, Choice& option, const std::vector<std::string>& names) {
    std::string given = names[0];
    take(name, given);
    std::string known;
    for (size_t k = 0; k < names.size(); ++k) {
      option = static_cast<Choice>(k);
      if (names[k] == given) return;
      known += " " + names[k];
    }
    throw Error(ErrorKind::Invalid, std::string(name) + " is \"" + given + "\", but must be one of:" + known);
  }

  void refuse_the_rest() const {
    if (left_.empty()) return;
    throw nb::type_error((std::string("Trainer has no option ") + nb::repr(left_.keys()[0]).c_str()).c_str());
  }

 private:
  nb::dict left_;
};

TrainOptions options_of(const nb::kwargs& given) {
  TrainOptions options;
  Keywords keywords(given);
  keywords.take_choice("loss", options.loss.kind, {"auto", "cross_entropy", "mse", "binary_cross_entropy"});
  keywords.take("loss_output", options.loss.output);
  keywords.take("label_smoothing", options.loss.label_smoothing);
  keywords.take("ignore_index", options.loss.ignore_index);
  keywords.take("class_weights", options.loss.class_weights);
  keywords.take("balance_classes", options.loss.balance_classes);
  keywords.take_choice("optimizer", options.optimizer, {"adamw", "sgd"});
  keywords.take("learning_rate", options.learning_rate);
  keywords.take("momentum", options.momentum);
  keywords.take("weight_decay", options.weight_decay);
  keywords.take_choice("schedule", options.schedule, {"auto", "constant", "cosine", "linear"});
  keywords.take("warmup_steps", options.warmup_steps);
  keywords.take("clip_norm", options.clip_norm);
  keywords.take("batch_size", options.batch_size);
  keywords.take("epochs", options.epochs);
  keywords.take("steps", options.steps);
  keywords.take("shuffle", options.shuffle);
  keywords.take("seed", options.seed);
  keywords.take("train_pattern", options.train.pattern);
  keywords.take("train_head", options.train.head);
  keywords.take("train_biases", options.train.biases);
  keywords.take("train_last_layers", options.train.last_layers);
  keywords.take("lora_rank", options.lora.rank);
  keywords.take("lora_alpha", options.lora.alpha);
  keywords.take("lora_pattern", options.lora.pattern);
  keywords.take("head_classes", options.head_classes);
  keywords.take_choice("head_change", options.head_change, {"auto", "replace", "grow", "attach"});
  keywords.take("validation_split", options.validation_split);
  keywords.take("patience", options.patience);
  keywords.take("keep_best", options.keep_best);
  keywords.take("memory_budget_bytes", options.memory_budget_bytes);
  keywords.take("cache_frozen_prefix", options.cache_frozen_prefix);
  keywords.take_path("scratch_directory", options.scratch_directory);
  keywords.take_path("checkpoint_directory", options.checkpoint_directory);
  keywords.take("checkpoint_every", options.checkpoint_every);
  keywords.take("threads", options.threads);
  keywords.refuse_the_rest();
  return options;
}

class SharedTrainer {
 public:
  SharedTrainer(const Model& model, const nb::kwargs& options) : model_(model), trainer_(model, options_of(options)) {}

  FitResult fit(nb::handle inputs, nb::handle labels, nb::handle validation, nb::handle on_step, nb::handle cancelled) {
    TensorDataset data(batch_of(inputs, labels));
    std::optional<TensorDataset> held_out;
    if (!validation.is_none()) held_out.emplace(batch_of(validation[0], validation[1]));
    FitCallbacks callbacks;
    callbacks.on_warning = [](const std::string& sentence) {
      const nb::gil_scoped_acquire gil;
      nb::module_::import_("warnings").attr("warn")(sentence);
    };
    if (!on_step.is_none()) {
      callbacks.on_step = [on_step](const StepReport& report) {
        const nb::gil_scoped_acquire gil;
        on_step(nb::cast(report, nb::rv_policy::copy));
      };
    }
    const auto call = [&](const CancelCheck& check) {
      callbacks.cancelled = check;
      FitResult result = trainer_.fit(data, held_out ? &*held_out : nullptr, callbacks);
      if (result.end == FitEnd::Cancelled) throw Error(ErrorKind::Cancelled, "cancelled");
      return result;
    };
    return turns_.take(call, cancelled);
  }

  StepReport step(nb::handle inputs, nb::handle labels) {
    const Batch batch = batch_of(inputs, labels);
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
    TensorDataset data(batch_of(inputs, labels));
    return turns_.take([&](const CancelCheck& check) { return trainer_.evaluate(data, check); });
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
  Batch batch_of(nb::handle inputs, nb::handle labels) const {
    return {tensors_of(inputs, model_.inputs()), tensor_of(labels)};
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
  nb::class_<Evaluation>(module, "Evaluation")
      .def_ro("examples", &Evaluation::examples)
      .def_ro("loss", &Evaluation::loss)
      .def_ro("accuracy", &Evaluation::accuracy);
  nb::class_<FitResult>(module, "FitResult")
      .def_ro("steps", &FitResult::steps)
      .def_ro("skipped_steps", &FitResult::skipped_steps)
      .def_ro("kept_step", &FitResult::kept_step)
      .def_ro("before", &FitResult::before)
      .def_ro("after", &FitResult::after)
      .def_prop_ro("stopped_early", [](const FitResult& result) { return result.end == FitEnd::StoppedEarly; });
}

}  // namespace

void bind_training(nb::module_& module) {
  using Self = SharedTrainer;
  bind_reports(module);
  nb::class_<Self>(module, "Trainer", "Fine-tunes a model, which itself never changes.")
      .def(nb::init<const Model&, const nb::kwargs&>(), "model"_a, "options"_a)
      .def("fit", &Self::fit, "inputs"_a, "labels"_a, nb::kw_only(), "validation"_a = nb::none(),
           "on_step"_a = nb::none(), "cancelled"_a = nb::none())
      .def("step", &Self::step, "inputs"_a, "labels"_a)
      .def("step_with_gradients", &Self::step_with_gradients, "inputs"_a, "output_gradients"_a)
      .def("run", &Self::run, "inputs"_a)
      .def("evaluate", &Self::evaluate, "inputs"_a, "labels"_a)
      .def_prop_ro("weight_names", &Self::call<&Trainer::weight_names>)
      .def_prop_ro("notes", &Self::call<&Trainer::notes>)
      .def(
          "weight", [](Self& self, const std::string& name) { return array_of(self.call<&Trainer::weight>(name)); },
          "name"_a)
      .def(
          "set_weight",
          [](Self& self, const std::string& name, nb::handle value) {
            self.call<&Trainer::set_weight>(name, tensor_of(value));
          },
          "name"_a, "value"_a)
      .def("model", &Self::call<&Trainer::model>)
      .def("save_model", &Self::call<&Trainer::save_model, Path>, "path"_a)
      .def("save_adapter", &Self::call<&Trainer::save_adapter, Path>, "path"_a)
      .def("save_checkpoint", &Self::call<&Trainer::save_checkpoint, Path>, "directory"_a)
      .def("load_checkpoint", &Self::call<&Trainer::load_checkpoint, Path>, "directory"_a);
}

}  // namespace regio::python
