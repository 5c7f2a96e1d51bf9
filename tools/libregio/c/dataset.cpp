#include "tools/libregio/c/dataset.hpp"

#include <set>

#include "core/parts.hpp"
#include "schema/tensor_stream.hpp"
#include "tools/libregio/c/train_options.hpp"
#include "tools/libregio/c/trainer.hpp"
#include "tools/libregio/images/image_recipe.hpp"
#include "tools/libregio/session/feeds.hpp"

using namespace regio::capi;

namespace regio::capi {
namespace {

class CallersDataset : public Dataset {
 public:
  CallersDataset(const Model& model, const regio_dataset& given) : model_(model), given_(given) {
    if ((given.read == nullptr) == (given.examples == nullptr)) fail("a dataset needs one of `read` and `examples`");
    if (given.examples != nullptr) in_memory_.emplace(model, batch_of(model, given.examples));
    std::set<std::string> seen;
    for (const char* name : listed(given.class_names, given.class_count, "class_names")) {
      class_names_.emplace_back(required(name, "a class name"));
      if (!seen.insert(name).second) fail("the dataset has two classes called \"{}\"", name);
    }
    for (const regio_entry& entry : listed(given.metadata, given.metadata_count, "metadata")) {
      metadata_[required(entry.key, "a key of the metadata")] = required(entry.value, "a value of the metadata");
    }
  }

  int64_t size() const override { return in_memory_ ? in_memory_->size() : given_.size; }
  bool augments() const override { return !in_memory_ && given_.augments != 0; }
  std::vector<std::string> class_names() const override { return class_names_; }
  Metadata metadata() const override { return metadata_; }

  Batch read(std::span<const int64_t> rows, std::optional<uint64_t> augmentation) override {
    if (in_memory_) return in_memory_->read(rows, augmentation);
    Batch batch;
    for (size_t place = 0; place < rows.size(); ++place) {
      const int64_t row = rows[place];
      regio_examples given{};
      regio_error error;
      error.message[0] = '\0';
      const uint64_t seed = augmentation && augments() ? example_seed(*augmentation, row) : 0;
      throw_if_failed(given_.read(given_.user, row, seed, &given, &error), error, text("reading row {} failed", row));
      try {
        stack(batch_of(model_, &given), place, std::ssize(rows), batch);
      } catch (const Error& failure) {
        fail(failure.kind(), "row {}: {}", row, failure.what());
      }
    }
    return batch;
  }

 private:
  /// Copies `example` into `batch`, as the one at `place` among `count`.
  void stack(const Batch& example, int64_t place, int64_t count, Batch& batch) const {
    if (place > 0 && (example.inputs.size() != batch.inputs.size() || lacks_labels(example) != lacks_labels(batch))) {
      fail("it has other tensors than the rest of its batch");
    }
    for (const auto& [name, tensor] : example.inputs) {
      if (place > 0 && !batch.inputs.contains(name)) fail("the rest of its batch has no tensor \"{}\"", name);
      const std::optional<int64_t> axis = batch_axis_of(model_.inputs(), name, example.inputs.size(), tensor.shape());
      Tensor& all = batch.inputs[name];
      if (axis) {
        stack(tensor, text("tensor \"{}\"", name), *axis, place, count, all);
      } else if (place == 0) {
        all = tensor.clone();
      } else if (tensor.shape() != all.shape() || regio::bytes_of(tensor) != regio::bytes_of(all)) {
        fail("input \"{}\" has no batch axis, so it must be the same for every example", name);
      }
    }
    if (lacks_labels(example)) return;
    const Tensor& labels = example.labels;
    stack(labels.rank() == 0 ? labels.reshaped({1}) : labels, "the tensor of labels", 0, place, count, batch.labels);
  }

  static void stack(const Tensor& one, const std::string& what, int64_t axis, int64_t place, int64_t count,
                    Tensor& all) {
    const Shape& shape = one.shape();
    if (shape[axis] != 1) fail("{} has shape {}, but its axis {} must count one example", what, to_string(shape), axis);
    if (place == 0) all = Tensor(one.dtype(), with_extent(shape, axis, count));
    if (all.dtype() != one.dtype() || all.shape() != with_extent(shape, axis, count)) {
      fail("{} is {} {}, unlike that of the first row of its batch", what, to_string(one.dtype()), to_string(shape));
    }
    const int64_t blocks = element_count({shape.begin(), shape.begin() + axis});
    for (int64_t block = 0; block < blocks; ++block) {
      const int64_t block_bytes = one.size_bytes() / blocks;
      std::copy_n(one.data() + block * block_bytes, block_bytes, all.data() + (block * count + place) * block_bytes);
    }
  }

  const Model& model_;
  regio_dataset given_;
  std::optional<TensorDataset> in_memory_;
  std::vector<std::string> class_names_;
  Metadata metadata_;
};

/// Data that is prepared otherwise than the tuned file will say would make that file silently wrong.
std::unique_ptr<Dataset> dataset_for(const regio_trainer* trainer, const regio_dataset* given) {
  std::unique_ptr<Dataset> data = dataset_of(required(trainer, "trainer")->model, given);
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

std::unique_ptr<Dataset> dataset_of(const Model& model, const regio_dataset* data) {
  require_built<kDatasetsPart>();
  return std::make_unique<CallersDataset>(model, read_sized(required(data, "the dataset")));
}

}  // namespace regio::capi

regio_status regio_trainer_create_for(const regio_model* model, const regio_train_options* options,
                                      const regio_dataset* data, regio_trainer** trainer, regio_error* error) {
  return create(trainer, error, [&] {
    const std::unique_ptr<regio::Dataset> examples = dataset_of(required(model, "model")->model, data);
    return new regio_trainer(model->model, read_sized(options, default_train_options()), examples.get());
  });
}

regio_status regio_trainer_fit_dataset(regio_trainer* trainer, const regio_dataset* data,
                                       const regio_dataset* validation, regio_error* error) {
  return guarded(error, [&] {
    const std::unique_ptr<regio::Dataset> examples = dataset_for(trainer, data);
    trainer->fit(*examples, validation != nullptr ? dataset_for(trainer, validation).get() : nullptr);
  });
}

regio_status regio_trainer_evaluate_dataset(regio_trainer* trainer, const regio_dataset* data,
                                            regio_evaluation* evaluation, regio_error* error) {
  return guarded(error, [&] {
    const std::unique_ptr<regio::Dataset> examples = dataset_for(trainer, data);
    trainer->evaluate(*examples, evaluation);
  });
}
