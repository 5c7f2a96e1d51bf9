#include "tools/libregio/c/dataset.hpp"

#include <set>

#include "core/parts.hpp"
#include "tools/libregio/c/train_options.hpp"
#include "tools/libregio/c/trainer.hpp"

using namespace regio::capi;

namespace regio::capi {
namespace {

class DescribedTensors : public TensorDataset {
 public:
  DescribedTensors(const Model& model, Batch examples, std::vector<std::string> class_names, Metadata metadata)
      : TensorDataset(model, std::move(examples), std::move(class_names)), metadata_(std::move(metadata)) {}
  Metadata metadata() const override { return metadata_; }

 private:
  Metadata metadata_;
};

Batch callers_example(const Model& model, const regio_dataset& given, int64_t row, uint64_t seed) {
  regio_examples example{};
  regio_error error;
  error.message[0] = '\0';
  throw_if_failed(given.read(given.user, row, seed, &example, &error), error, text("reading row {} failed", row));
  try {
    return batch_of(model, &example);
  } catch (const Error& failure) {
    fail(failure.kind(), "row {}: {}", row, failure.what());
  }
}

/// Data that is prepared otherwise than the tuned file will say would make that file silently wrong.
std::shared_ptr<Dataset> dataset_for(const regio_trainer* trainer, const regio_dataset* given) {
  std::shared_ptr<Dataset> data = dataset_of(required(trainer, "trainer")->model, given);
  if (read_sized(given).opened != nullptr) return data;  // the trainer knows which of its entries matter
  Metadata recorded = trainer->data_metadata;
  recorded.insert(trainer->model.metadata().begin(), trainer->model.metadata().end());
  for (const auto& [key, value] : data->metadata()) {
    if (recorded[key] == value) continue;
    fail("the dataset's metadata {} is \"{}\", but the trainer records \"{}\"; make it with regio_trainer_create_for",
         key, value, recorded[key]);
  }
  return data;
}

}  // namespace

std::vector<std::string> class_names_of(const regio_dataset& given) {
  std::vector<std::string> names;
  std::set<std::string> seen;
  for (const char* name : listed(given.class_names, given.class_count, "class_names")) {
    names.emplace_back(required(name, "a class name"));
    if (!seen.insert(name).second) fail("the dataset has two classes called \"{}\"", name);
  }
  return names;
}

Metadata metadata_of(const regio_dataset& data) {
  Metadata metadata;
  for (const regio_entry& entry : listed(data.metadata, data.metadata_count, "metadata")) {
    metadata[required(entry.key, "a key of the metadata")] = required(entry.value, "a value of the metadata");
  }
  return metadata;
}

std::shared_ptr<Dataset> dataset_of(const Model& model, const regio_dataset* data) {
  require_built<kDatasetsPart>();
  const regio_dataset given = read_sized(required(data, "the dataset"));
  if (given.opened != nullptr) return given.opened->examples;
  if ((given.read == nullptr) == (given.examples == nullptr)) fail("a dataset needs one of `read` and `examples`");
  if (given.examples != nullptr) {
    return std::make_shared<DescribedTensors>(model, batch_of(model, given.examples), class_names_of(given),
                                              metadata_of(given));
  }
  const auto read = [model, given](int64_t row, uint64_t seed) { return callers_example(model, given, row, seed); };
  return callback_dataset(model, {given.size, read, given.augments != 0, class_names_of(given), metadata_of(given)});
}

}  // namespace regio::capi

regio_status regio_trainer_create_for(const regio_model* model, const regio_train_options* options,
                                      const regio_dataset* data, regio_trainer** trainer, regio_error* error) {
  return create(trainer, error, [&] {
    regio::require_built<regio::kDatasetsPart>();
    const std::shared_ptr<regio::Dataset> examples = dataset_of(required(model, "model")->model, data);
    return new regio_trainer(model->model, read_sized(options, default_train_options()), examples.get());
  });
}

regio_status regio_trainer_fit_dataset(regio_trainer* trainer, const regio_dataset* data,
                                       const regio_dataset* validation, regio_error* error) {
  return guarded(error, [&] {
    regio::require_built<regio::kDatasetsPart>();
    required(trainer, "trainer")->last_fit.reset();
    const std::shared_ptr<regio::Dataset> examples = dataset_for(trainer, data);
    trainer->fit(*examples, validation != nullptr ? dataset_for(trainer, validation).get() : nullptr);
  });
}

regio_status regio_trainer_evaluate_dataset(regio_trainer* trainer, const regio_dataset* data,
                                            regio_evaluation* evaluation, regio_error* error) {
  return guarded(error, [&] {
    regio::require_built<regio::kDatasetsPart>();
    const std::shared_ptr<regio::Dataset> examples = dataset_for(trainer, data);
    trainer->evaluate(*examples, evaluation);
  });
}

regio_status regio_model_evaluate(const regio_model* model, const regio_train_options* options,
                                  const regio_dataset* data, regio_evaluation** evaluation, regio_error* error) {
  return create(evaluation, error, [&] {
    regio::require_built<regio::kDatasetsPart>();
    const regio::Model& loaded = required(model, "model")->model;
    const regio_train_options given = read_sized(options, default_train_options());
    const regio::TrainOptions chosen = train_options_of(given);
    const regio::FitCallbacks callbacks = callbacks_of(given);
    const regio::EvaluateOptions how{
        chosen.loss,
        chosen.batch_size,
        chosen.threads,
        chosen.memory_budget_bytes,
        callbacks.on_note,
        given.precision == REGIO_PRECISION_MIXED ? regio::Precision::Mixed : regio::Precision::Float32};
    return new EvaluationView(regio::evaluate(loaded, *dataset_of(loaded, data), how, callbacks.cancelled));
  });
}

void regio_evaluation_free(regio_evaluation* evaluation) { delete static_cast<EvaluationView*>(evaluation); }
