// The C API, through the shared library.
#include <fcntl.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <thread>

#include "regio/regio.h"
#include "tests/api/models.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

regio_tensor view(const Tensor& tensor, const char* name = nullptr) {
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

TEST_CASE_METHOD(Handles, "a model inside another file runs on several threads") {
  const Folder folder;
  std::ofstream(folder / "app.apk") << "before it" << bytes << "after it";
  const int descriptor = open((folder / "app.apk").c_str(), O_RDONLY);
  regio_model* inner = nullptr;
  REQUIRE(regio_model_load_descriptor(descriptor, 9, std::ssize(bytes), nullptr, &inner, &error) == REGIO_OK);
  close(descriptor);
  Tensor other;
  std::thread thread([&] { other = run(inner); });
  const Tensor own = run(inner);
  thread.join();
  regio_model_free(inner);
  CHECK(distance(own, expected) == 0);
  CHECK(distance(other, expected) == 0);
}

TEST_CASE_METHOD(Handles, "inputs and outputs are described") {
  size_t count = 0;
  const regio_tensor* ports = regio_model_inputs(model, &count);
  REQUIRE(count == 1);
  CHECK(Shape(ports->shape, ports->shape + ports->rank) == Shape{-1, 6});
  CHECK(regio_tensor_bytes(ports) == -1);
  REQUIRE(regio_runner_create(model, nullptr, &runner, &error) == REGIO_OK);
  REQUIRE(regio_runner_describe_outputs(runner, &input, 1, &ports, &count, &error) == REGIO_OK);
  CHECK(std::string(ports->name) == "y");
  CHECK(regio_tensor_bytes(ports) == 32 * 3 * 4);
}

TEST_CASE_METHOD(Handles, "wrong arguments get a status and a message") {
  regio_model* missing = model;
  CHECK(regio_model_load("no such file.onnx", nullptr, &missing, &error) == REGIO_IO);
  CHECK_THAT(error.message, mentions("no such file.onnx"));
  CHECK(missing == nullptr);
  CHECK(regio_model_load(nullptr, nullptr, &missing, nullptr) == REGIO_INVALID);
  CHECK(regio_model_load(std::string(5000, 'x').c_str(), nullptr, &missing, &error) == REGIO_IO);
  CHECK(std::string(error.message).ends_with("x..."));

  REQUIRE(regio_runner_create(model, nullptr, &runner, &error) == REGIO_OK);
  const auto refusal = [&](regio_tensor given, regio_tensor buffer) {
    CHECK(regio_runner_run(runner, &given, 1, &buffer, 1, &error) == REGIO_INVALID);
    return std::string(error.message);
  };
  CHECK_THAT(refusal(input, input), mentions("[32, 3], but its buffer is float32 [32, 6]"));
  CHECK_THAT(refusal({"x", 8, 2, input.shape, input.data}, view(expected)), mentions("unknown type 8"));
  CHECK_THAT(refusal({"x", REGIO_FLOAT32, 2, input.shape, nullptr}, view(expected)), mentions("is NULL"));
  CHECK_THAT(refusal({"x", REGIO_FLOAT32, 2, input.shape, static_cast<char*>(input.data) + 1}, view(expected)),
             mentions("not aligned"));
  CHECK(regio_trainer_step(nullptr, &examples, nullptr, &error) == REGIO_INVALID);
  options.schedule = 9;
  CHECK(regio_trainer_create(model, &options, &trainer, &error) == REGIO_INVALID);
  CHECK_THAT(error.message, mentions("schedule"));
}

TEST_CASE_METHOD(Handles, "options of a later release serve while their new fields are unset") {
  struct {
    regio_run_options known;
    int64_t added = 7;
  } later;
  regio_run_options_init(&later.known, sizeof later);
  later.added += 1;
  CHECK(regio_runner_create(model, &later.known, &runner, &error) == REGIO_UNSUPPORTED);
  const regio_run_options unset{};
  CHECK(regio_runner_create(model, &unset, &runner, &error) == REGIO_INVALID);
  later.added -= 1;
  CHECK(regio_runner_create(model, &later.known, &runner, &error) == REGIO_OK);
  // The sizes of the first release, with 64-bit pointers. A struct that grows must keep them in kFirstSize.
  CHECK(Shape{sizeof(regio_load_options), sizeof(regio_run_options), sizeof(regio_train_options),
              sizeof(regio_step_report), sizeof(regio_evaluation)} == Shape{80, 40, 344, 72, 32});
}

TEST_CASE_METHOD(Handles, "a cancel returns at the check that asks for it, and the trainer goes on") {
  static int checks_left;
  options.cancelled = [](void*) { return static_cast<int>(--checks_left <= 0); };
  REQUIRE(regio_trainer_create(model, &options, &trainer, &error) == REGIO_OK);
  const Tensor before = first_weight();
  int cancels = 0;
  regio_step_report report{sizeof report};
  for (checks_left = 1; regio_trainer_step(trainer, &examples, &report, &error) == REGIO_CANCELLED;) {
    REQUIRE(checks_left == 0);
    REQUIRE(distance(first_weight(), before) == 0);
    checks_left = ++cancels + 1;
  }
  CHECK(cancels > 4);
  Trainer twin(perceptron().model(), plain_sgd());
  CHECK(report.loss == twin.step(batch).loss);
  CHECK(report.step == 1);
  CHECK(distance(first_weight(), twin.weight("w1")) == 0);
}

TEST_CASE_METHOD(Handles, "a trainer fits, takes the caller's gradient, and saves its weights in every form") {
  int64_t last_step = 0;
  options.epochs = 3;
  options.user = &last_step;
  options.on_step = [](void* user, const regio_step_report* report) { *static_cast<int64_t*>(user) = report->step; };
  REQUIRE(regio_trainer_create(model, &options, &trainer, &error) == REGIO_OK);
  REQUIRE(regio_trainer_fit(trainer, &examples, nullptr, &error) == REGIO_OK);
  CHECK(last_step == 6);

  const Tensor fitted = first_weight();
  const regio_tensor gradient = view(expected);
  REQUIRE(regio_trainer_step_with_gradients(trainer, &input, 1, &gradient, 1, nullptr, &error) == REGIO_OK);
  const Tensor stepped = first_weight();
  CHECK(distance(stepped, fitted) > 0);

  const Folder folder;
  const Tensor y(DType::Float32, {32, 3});
  const regio_tensor output = view(y);
  REQUIRE(regio_trainer_run(trainer, &input, 1, &output, 1, &error) == REGIO_OK);
  REQUIRE(regio_trainer_save_model(trainer, (folder / "tuned").c_str(), &error) == REGIO_OK);
  REQUIRE(regio_trainer_save_adapter(trainer, (folder / "adapter").c_str(), &error) == REGIO_OK);
  regio_model* copies[3] = {};
  CHECK(regio_trainer_model(trainer, &copies[0], &error) == REGIO_OK);
  CHECK(regio_model_load((folder / "tuned").c_str(), nullptr, &copies[1], &error) == REGIO_OK);
  CHECK(regio_model_with_adapter(model, (folder / "adapter").c_str(), &copies[2], &error) == REGIO_OK);
  for (regio_model* copy : copies) {
    CHECK(distance(run(copy), y) < 1e-5);
    regio_model_free(copy);
  }

  REQUIRE(regio_trainer_save_checkpoint(trainer, (folder / "checkpoint").c_str(), &error) == REGIO_OK);
  const regio_tensor earlier = view(fitted, "w1");
  REQUIRE(regio_trainer_write_weight(trainer, &earlier, &error) == REGIO_OK);
  CHECK(distance(first_weight(), fitted) == 0);
  int found = 0;
  REQUIRE(regio_trainer_load_checkpoint(trainer, (folder / "checkpoint").c_str(), &found, &error) == REGIO_OK);
  CHECK(found == 1);
  CHECK(distance(first_weight(), stepped) == 0);
  const regio_tensor* weights = nullptr;
  size_t count = 0;
  REQUIRE(regio_trainer_describe_weights(trainer, &weights, &count, &error) == REGIO_OK);
  CHECK(count == 4);
}

}  // namespace
}  // namespace regio::test
