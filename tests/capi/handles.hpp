// What the tests of the C API share.
#pragma once

#include "regio/regio.h"
#include "tests/api/models.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {

inline regio_tensor view(const Tensor& tensor, const char* name = nullptr) {
  return {name, static_cast<int32_t>(tensor.dtype()), static_cast<int32_t>(tensor.rank()), tensor.shape().data(),
          tensor.data()};
}

struct Handles {
  Handles() {
    REQUIRE(regio_model_load_buffer(bytes.data(), bytes.size(), nullptr, &model, &error) == REGIO_OK);
    regio_train_options_init(&options, sizeof options);
    options.optimizer = REGIO_OPTIMIZER_SGD;
    options.schedule = REGIO_SCHEDULE_CONSTANT;
    options.learning_rate = 0.1;
  }
  ~Handles() {
    regio_model_free(model);
    regio_runner_free(runner);
    regio_trainer_free(trainer);
  }

  Tensor run(const regio_model* from) {
    regio_runner* own = nullptr;
    Tensor y(DType::Float32, {32, 3});
    const regio_tensor output = view(y);
    regio_runner_create(from, nullptr, &own, nullptr);
    regio_runner_run(own, &input, 1, &output, 1, nullptr);
    regio_runner_free(own);
    return y;
  }

  Tensor first_weight() {
    Tensor weight(DType::Float32, perceptron().model().weight("w1").shape());
    const regio_tensor buffer = view(weight, "w1");
    REQUIRE(regio_trainer_read_weight(trainer, &buffer, &error) == REGIO_OK);
    return weight;
  }

  /// Puts another in the place of `model`.
  void load(const std::string& file) {
    regio_model_free(model);
    REQUIRE(regio_model_load_buffer(file.data(), file.size(), nullptr, &model, &error) == REGIO_OK);
  }

  std::string bytes = perceptron().bytes();
  Batch batch = separable_examples(32);
  regio_tensor input = view(batch.inputs.begin()->second);
  regio_examples examples{&input, 1, view(batch.labels)};
  Tensor expected = Runner(perceptron().model()).run(batch.inputs).at("y");
  regio_train_options options;
  regio_error error;
  regio_model* model = nullptr;
  regio_runner* runner = nullptr;
  regio_trainer* trainer = nullptr;
};

}  // namespace regio::test
