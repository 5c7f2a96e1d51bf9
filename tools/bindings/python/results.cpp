// What calls give back: reports, evaluations, predictions and inspections.
#include <algorithm>

#include "bindings.hpp"
#include "regio/options.hpp"

namespace regio::python {

nb::str text_of(const std::string& bytes) {
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "replace"));
}

nb::list texts_of(const std::vector<std::string>& all) {
  nb::list texts;
  for (const std::string& bytes : all) texts.append(text_of(bytes));
  return texts;
}

nb::str sentence_of(const std::string& message) { return text_of(with_options_as(OptionStyle::Name, message)); }

nb::list sentences_of(const std::vector<std::string>& messages) {
  nb::list sentences;
  for (const std::string& message : messages) sentences.append(sentence_of(message));
  return sentences;
}

std::function<void(const std::string&)> sentence_listener(nb::handle listener) {
  return [kept = shared(listener)](const std::string& message) {
    const WithGil gil;
    (*kept)(sentence_of(message));
  };
}

void show_in_repr(nb::handle type, const char* attributes) {
  nb::module_::import_("regio._results").attr("show_in_repr")(type, attributes);
}

namespace {

/// A getter of a member, through a conversion.
template <class Owner, class Member, class Convert>
auto converted(Member Owner::*member, Convert convert) {
  return [member, convert](const Owner& owner) { return convert(owner.*member); };
}

void bind_evaluation(nb::module_& module) {
  show_in_repr(nb::class_<ClassResult>(module, "ClassResult")
                   .def_prop_ro("name", converted(&ClassResult::name, text_of))
                   .def_ro("labelled", &ClassResult::labelled)
                   .def_ro("predicted", &ClassResult::predicted)
                   .def_ro("correct", &ClassResult::correct)
                   .def_ro("ap50", &ClassResult::ap50),
               "name labelled predicted correct ap50");
  show_in_repr(nb::class_<Evaluation>(module, "Evaluation")
                   .def_ro("classes", &Evaluation::classes, nb::rv_policy::copy)
                   .def_ro("examples", &Evaluation::examples)
                   .def_ro("loss", &Evaluation::loss)
                   .def_ro("accuracy", &Evaluation::accuracy)
                   .def_ro("iou", &Evaluation::iou)
                   .def_ro("rmse", &Evaluation::rmse)
                   .def_ro("mae", &Evaluation::mae)
                   .def_ro("wer", &Evaluation::wer)
                   .def_ro("map50", &Evaluation::map50)
                   .def_ro("map", &Evaluation::map)
                   .def_ro("recall", &Evaluation::recall)
                   .def_ro("guess_accuracy", &Evaluation::guess_accuracy)
                   .def_ro("guess_rmse", &Evaluation::guess_rmse),
               "examples loss accuracy iou rmse mae wer map50 map recall");
}

void bind_fit_reports(nb::module_& module) {
  show_in_repr(nb::class_<StepReport>(module, "StepReport")
                   .def_ro("step", &StepReport::step)
                   .def_ro("total_steps", &StepReport::total_steps)
                   .def_ro("epoch", &StepReport::epoch)
                   .def_ro("loss", &StepReport::loss)
                   .def_ro("learning_rate", &StepReport::learning_rate)
                   .def_ro("gradient_norm", &StepReport::gradient_norm)
                   .def_ro("step_ms", &StepReport::step_ms)
                   .def_ro("skipped", &StepReport::skipped),
               "step total_steps epoch loss learning_rate gradient_norm step_ms skipped");
  show_in_repr(
      nb::class_<FitResult>(module, "FitResult")
          .def_ro("steps", &FitResult::steps)
          .def_ro("skipped_steps", &FitResult::skipped_steps)
          .def_prop_ro("summary", converted(&FitResult::summary, sentence_of))
          .def_ro("kept_step", &FitResult::kept_step)
          .def_ro("before", &FitResult::before)
          .def_ro("after", &FitResult::after)
          .def_ro("validation_rows", &FitResult::validation_rows)
          .def_prop_ro("stopped_early", [](const FitResult& result) { return result.end == FitEnd::StoppedEarly; }),
      "steps skipped_steps kept_step stopped_early before after");
}

void bind_prediction(nb::module_& module) {
  show_in_repr(nb::class_<ClassProbability>(module, "ClassProbability")
                   .def_ro("index", &ClassProbability::index)
                   .def_prop_ro("name", converted(&ClassProbability::name, text_of))
                   .def_ro("probability", &ClassProbability::probability),
               "name probability");
  const auto as_tuple = [](const std::array<double, 4>& at) { return nb::make_tuple(at[0], at[1], at[2], at[3]); };
  show_in_repr(nb::class_<FoundBox, ClassProbability>(module, "FoundBox", "An object in a photo.")
                   .def_prop_ro("box", converted(&FoundBox::edges, as_tuple)),
               "name probability box");
  using Self = NamedPrediction;
  const auto as_path = [](const std::string& name) { return nb::steal(PyUnicode_DecodeFSDefault(name.c_str())); };
  show_in_repr(
      nb::class_<Self>(module, "Prediction", "What a model says of one example.")
          .def_prop_ro("example", converted(&Self::example, as_path))
          .def_ro("classes", &Self::classes)
          .def_ro("boxes", &Self::boxes)
          .def_prop_ro("text", [](const Self& one) { return one.text ? nb::object(text_of(*one.text)) : nb::none(); })
          .def_prop_ro("values",
                       [](const Self& one) {
                         const bool has_values = one.classes.empty() && !one.boxes && !one.text;
                         return has_values ? array_of(one.values) : nb::none();
                       }),
      "example classes boxes text values");
}

void bind_inspection(nb::module_& module) {
  show_in_repr(nb::class_<WeightChoice>(module, "WeightChoice")
                   .def_prop_ro("name", converted(&WeightChoice::name, text_of))
                   .def_prop_ro("dtype", converted(&WeightChoice::type, numpy_type))
                   .def_ro("shape", &WeightChoice::shape)
                   .def_ro("trains", &WeightChoice::trains)
                   .def_prop_ro("reason", converted(&WeightChoice::reason, text_of))
                   .def_ro("uses", &WeightChoice::uses),
               "name trains reason");
  const auto parsed = [](const std::string& json) {
    return json.empty() ? nb::none() : nb::module_::import_("json").attr("loads")(text_of(json));
  };
  const auto count_trained = [](const std::vector<WeightChoice>& weights) {
    int64_t count = 0;
    for (const WeightChoice& weight : weights) count += weight.trains ? element_count(weight.shape) : 0;
    return count;
  };
  show_in_repr(nb::class_<Inspection>(module, "Inspection", "What a fine-tune would do, and what it would cost.")
                   .def_ro("inputs", &Inspection::inputs)
                   .def_ro("weights", &Inspection::weights)
                   .def_prop_ro("trained_parameters", converted(&Inspection::weights, count_trained))
                   .def_prop_ro("run_blockers", converted(&Inspection::run_blockers, sentences_of))
                   .def_prop_ro("train_blockers", converted(&Inspection::train_blockers, sentences_of))
                   .def_prop_ro("notes", converted(&Inspection::notes, sentences_of))
                   .def_ro("forward_flops", &Inspection::forward_flops)
                   .def_ro("step_flops", &Inspection::step_flops)
                   .def_ro("peak_bytes", &Inspection::peak_bytes)
                   .def_ro("micro_batch", &Inspection::micro_batch)
                   .def_prop_ro("lowered", converted(&Inspection::lowered, text_of))
                   .def_prop_ro("recipe", converted(&Inspection::recipe, parsed)),
               "trained_parameters step_flops peak_bytes micro_batch run_blockers train_blockers");
  show_in_repr(nb::class_<CommandProfile>(module, "CommandProfile", "One command of a plan, and its mean time.")
                   .def_prop_ro("origin", converted(&CommandProfile::origin, text_of))
                   .def_ro("summary", &CommandProfile::summary)
                   .def_ro("runner", &CommandProfile::runner)
                   .def_ro("seconds", &CommandProfile::seconds)
                   .def_ro("flops", &CommandProfile::flops)
                   .def_ro("traffic_bytes", &CommandProfile::traffic_bytes),
               "origin summary runner seconds");
}

}  // namespace

void bind_results(nb::module_& module) {
  bind_evaluation(module);
  bind_fit_reports(module);
  bind_prediction(module);
  bind_inspection(module);
}

}  // namespace regio::python
