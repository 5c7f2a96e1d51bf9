// What the tests of regio/data.h and regio/text.h share.
#pragma once

#include "regio/data.h"
#include "regio/examples.hpp"
#include "tests/text/fixtures.hpp"

namespace regio::test {

/// A model in a folder, and handles that are freed with it.
class Job {
 public:
  Job() { regio_train_options_init(&options, sizeof options); }

  void succeeds(regio_status status) const {
    INFO(error.message);
    REQUIRE(status == REGIO_OK);
  }
  std::string refusal(regio_status status, regio_status expected = REGIO_INVALID) const {
    INFO(error.message);
    CHECK(status == expected);
    return error.message;
  }

  /// Calls a function whose last arguments are the place for a handle and the error.
  template <class Handle, class Make, class... Arguments>
  Handle* made(void (*free)(Handle*), Make make, Arguments... arguments) {
    Handle* handle = nullptr;
    succeeds(make(arguments..., &handle, &error));
    handles_.emplace_back(std::shared_ptr<Handle>(handle, free));
    return handle;
  }

  void load(const OnnxBuilder& network) {
    file = folder.write("model/model.onnx", network.bytes());
    model = made(regio_model_free, regio_model_load, (folder / "model").c_str(), nullptr);
  }
  regio_dataset* open(const std::string& path) {
    return made(regio_dataset_free, regio_dataset_open, path.c_str(), model, &how);
  }
  regio_dataset* open(const std::vector<regio_example>& examples) {
    return made(regio_dataset_free, regio_dataset_from_examples, examples.data(), examples.size(), model, &how);
  }

  /// Puts the tuned model in the place of `model`.
  const regio_fit_result& tune(const regio_dataset* data, const regio_dataset* validation = nullptr) {
    regio_trainer* trainer = made(regio_trainer_free, regio_trainer_create_for, model, &options, data);
    succeeds(regio_trainer_fit_dataset(trainer, data, validation, &error));
    model = made(regio_model_free, regio_trainer_model, trainer);
    return *regio_trainer_fit_result(trainer);
  }
  const regio_evaluation& measure(const regio_dataset* data) {
    return *made(regio_evaluation_free, regio_model_evaluate, model, nullptr, data);
  }
  regio_predictor* new_predictor() { return made(regio_predictor_free, regio_predictor_create, model, nullptr); }

  /// Of each row: its text, or the name of its likeliest class.
  std::vector<std::string> predict(const regio_dataset* data) {
    std::vector<std::string> all;
    const auto keep = [](void* user, int64_t /*row*/, const regio_prediction* found) {
      static_cast<std::vector<std::string>*>(user)->emplace_back(found->text ? found->text : found->classes[0].name);
      return 0;
    };
    succeeds(regio_predictor_predict_dataset(new_predictor(), data, 1, 0, keep, &all, &error));
    return all;
  }

  Folder folder;
  std::string file;
  regio_model* model = nullptr;
  regio_train_options options;
  regio_dataset_options how{sizeof how};
  regio_error error{};

 private:
  std::vector<std::shared_ptr<void>> handles_;
};

using Words = std::vector<std::string>;

inline Words classes_of(const regio_dataset* data) {
  return {data->class_names, data->class_names + data->class_count};
}

}  // namespace regio::test
