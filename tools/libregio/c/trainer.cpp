#include "tools/libregio/c/trainer.hpp"

#include "core/parts.hpp"
#include "regio/options.hpp"
#include "tools/libregio/c/train_options.hpp"

using namespace regio::capi;

namespace {

regio_step_report to_c(const regio::StepReport& report) {
  return {sizeof(regio_step_report), report.step,          report.total_steps, report.epoch,  report.loss,
          report.learning_rate,      report.gradient_norm, report.step_ms,     report.skipped};
}

/// Fills `result`, if there is one. A wrong size is refused before `compute` can change anything.
template <class Struct, class Compute>
void deliver(Struct* result, const Compute& compute) {
  if (result != nullptr) check_struct_size(result->struct_size);
  const Struct value = compute();
  if (result != nullptr) write_sized(value, result, result->struct_size);
}

std::string name_of_weight(const regio_tensor* weight) {
  return required(required(weight, "weight")->name, "the name of the weight");
}

}  // namespace

regio::FitCallbacks regio::capi::callbacks_of(const regio_train_options& options) {
  void* user = options.user;
  regio::FitCallbacks callbacks;
  callbacks.cancelled = cancel_check(options.cancelled, user);
  if (const auto on_step = options.on_step) {
    callbacks.on_step = [=](const regio::StepReport& report) {
      const regio_step_report converted = to_c(report);
      on_step(user, &converted);
    };
  }
  if (const auto on_validation = options.on_validation) {
    callbacks.on_validation = [=](int64_t step, const regio::Evaluation& evaluation) {
      const EvaluationView converted(evaluation);
      on_validation(user, step, &converted);
    };
  }
  if (const auto on_message = options.on_message) {
    const auto tell = [=](int is_warning, const std::string& sentence) {
      on_message(user, is_warning, regio::with_options_as(regio::OptionStyle::Name, sentence).c_str());
    };
    callbacks.on_note = [=](const std::string& sentence) { tell(0, sentence); };
    callbacks.on_warning = [=](const std::string& sentence) { tell(1, sentence); };
  }
  return callbacks;
}

regio::Batch regio::capi::batch_of(const Model& model, const regio_examples* examples) {
  const regio_tensor& given = required(examples, "the examples")->labels;
  Tensor labels = given.data == nullptr && given.rank == 0 ? Tensor() : borrowed(given);
  return {borrowed(examples->inputs, examples->input_count, model.inputs()), std::move(labels)};
}

regio_trainer::regio_trainer(regio::Model base, const regio_train_options& options, regio::Dataset* data)
    : model(std::move(base)),
      callbacks(callbacks_of(options)),
      trainer(model, train_options_of(options), data, callbacks.cancelled),
      data_metadata(data != nullptr ? data->metadata() : regio::Metadata()),
      budget_bytes(options.memory_budget_bytes) {}

void regio_trainer::fit(regio::Dataset& data, regio::Dataset* validation) {
  const regio::FitResult result = trainer.fit(data, validation, callbacks);
  last_fit = std::make_unique<FitView>(result);
  if (result.end == regio::FitEnd::Cancelled) regio::fail(regio::ErrorKind::Cancelled, "cancelled");
  if (callbacks.on_note && !result.summary.empty()) callbacks.on_note(result.summary);
}

void regio_trainer::evaluate(regio::Dataset& data, regio_evaluation* evaluation) {
  deliver(required(evaluation, "evaluation"), [&]() -> regio_evaluation {
    last_evaluation = std::make_unique<EvaluationView>(trainer.evaluate(data, callbacks.cancelled));
    return *last_evaluation;
  });
}

regio_status regio_trainer_create(const regio_model* model, const regio_train_options* options, regio_trainer** trainer,
                                  regio_error* error) {
  return create(trainer, error, [&] {
    return new regio_trainer(required(model, "model")->model, read_sized(options, default_train_options()), nullptr);
  });
}

void regio_trainer_free(regio_trainer* trainer) { delete trainer; }

regio_status regio_trainer_fit(regio_trainer* trainer, const regio_examples* data, const regio_examples* validation,
                               regio_error* error) {
  return guarded(error, [&] {
    required(trainer, "trainer")->last_fit.reset();
    const regio::Model& model = trainer->model;
    regio::TensorDataset examples(model, batch_of(model, data));
    std::optional<regio::TensorDataset> held_out;
    if (validation != nullptr) held_out.emplace(model, batch_of(model, validation));
    trainer->fit(examples, held_out ? &*held_out : nullptr);
  });
}

const regio_fit_result* regio_trainer_fit_result(const regio_trainer* trainer) {
  return trainer != nullptr ? trainer->last_fit.get() : nullptr;
}

regio_status regio_trainer_notes(regio_trainer* trainer, const char* const** notes, size_t* count, regio_error* error) {
  return guarded(error, [&] {
    regio::require_built<regio::kInspectPart>();
    required(trainer, "trainer");
    trainer->notes = std::make_unique<Sentences>(trainer->trainer.notes());
    *required(notes, "notes") = trainer->notes->list(count);
  });
}

regio_status regio_trainer_step(regio_trainer* trainer, const regio_examples* batch, regio_step_report* report,
                                regio_error* error) {
  return guarded(error, [&] {
    const regio::Batch examples = batch_of(required(trainer, "trainer")->model, batch);
    deliver(report, [&] { return to_c(trainer->trainer.step(examples, trainer->callbacks.cancelled)); });
  });
}

regio_status regio_trainer_step_with_gradients(regio_trainer* trainer, const regio_tensor* inputs, size_t input_count,
                                               const regio_tensor* output_gradients, size_t gradient_count,
                                               regio_step_report* report, regio_error* error) {
  return guarded(error, [&] {
    const regio::Model& model = required(trainer, "trainer")->model;
    deliver(report, [&] {
      return to_c(trainer->trainer.step(borrowed(inputs, input_count, model.inputs()),
                                        borrowed(output_gradients, gradient_count, model.outputs()),
                                        trainer->callbacks.cancelled));
    });
  });
}

regio_status regio_trainer_run(regio_trainer* trainer, const regio_tensor* inputs, size_t input_count,
                               const regio_tensor* outputs, size_t output_count, regio_error* error) {
  return guarded(error, [&] {
    const regio::Model& model = required(trainer, "trainer")->model;
    const regio::Tensors buffers = borrowed(outputs, output_count, model.outputs());
    const regio::Tensors results =
        trainer->trainer.run(borrowed(inputs, input_count, model.inputs()), trainer->callbacks.cancelled);
    for (const auto& [name, buffer] : buffers) {
      const std::string what = "output \"" + name + "\"";
      if (!results.contains(name)) refuse("the model has no " + what);
      copy_out(results.at(name), buffer, what);
    }
  });
}

regio_status regio_trainer_evaluate(regio_trainer* trainer, const regio_examples* data, regio_evaluation* evaluation,
                                    regio_error* error) {
  return guarded(error, [&] {
    const regio::Model& model = required(trainer, "trainer")->model;
    regio::TensorDataset examples(model, batch_of(model, data));
    trainer->evaluate(examples, evaluation);
  });
}

regio_status regio_trainer_describe_weights(regio_trainer* trainer, const regio_tensor** weights, size_t* count,
                                            regio_error* error) {
  return guarded(error, [&] {
    if (!required(trainer, "trainer")->weights) {
      std::vector<regio::TensorSpec> specs;
      for (const std::string& name : trainer->trainer.weight_names()) {
        const regio::Tensor weight = trainer->trainer.weight(name);
        specs.push_back({name, weight.dtype(), weight.shape()});
      }
      trainer->weights.emplace(std::move(specs));
    }
    *required(weights, "weights") = trainer->weights->list(count);
  });
}

regio_status regio_trainer_read_weight(const regio_trainer* trainer, const regio_tensor* weight, regio_error* error) {
  return guarded(error, [&] {
    const std::string name = name_of_weight(weight);
    copy_out(required(trainer, "trainer")->trainer.weight(name), borrowed(*weight), "weight \"" + name + "\"");
  });
}

regio_status regio_trainer_write_weight(regio_trainer* trainer, const regio_tensor* weight, regio_error* error) {
  return guarded(error, [&] {
    const std::string name = name_of_weight(weight);
    required(trainer, "trainer")->trainer.set_weight(name, borrowed(*weight));
  });
}

regio_status regio_trainer_model(const regio_trainer* trainer, regio_model** model, regio_error* error) {
  return create(model, error, [&] {
    required(trainer, "trainer");
    return new regio_model(trainer->trainer.model(), trainer->budget_bytes);
  });
}

regio_status regio_trainer_save_model(const regio_trainer* trainer, const char* path, regio_error* error) {
  return guarded(error, [&] { required(trainer, "trainer")->trainer.save_model(required(path, "path")); });
}

regio_status regio_trainer_save_adapter(const regio_trainer* trainer, const char* path, regio_error* error) {
  return guarded(error, [&] { required(trainer, "trainer")->trainer.save_adapter(required(path, "path")); });
}

regio_status regio_trainer_save_peft_adapter(const regio_trainer* trainer, const char* folder, regio_error* error) {
  return guarded(error, [&] { required(trainer, "trainer")->trainer.save_peft_adapter(required(folder, "folder")); });
}

regio_status regio_trainer_check_peft_adapter(const regio_trainer* trainer, regio_error* error) {
  return guarded(error, [&] { required(trainer, "trainer")->trainer.check_peft_adapter(); });
}

regio_status regio_trainer_save_checkpoint(const regio_trainer* trainer, const char* directory, regio_error* error) {
  return guarded(error,
                 [&] { required(trainer, "trainer")->trainer.save_checkpoint(required(directory, "directory")); });
}

regio_status regio_trainer_load_checkpoint(regio_trainer* trainer, const char* directory, int* found,
                                           regio_error* error) {
  return guarded(error, [&] {
    required(found, "found");
    *found = required(trainer, "trainer")->trainer.load_checkpoint(required(directory, "directory")) ? 1 : 0;
  });
}
