// What the library of the preset `mobilenet` must still do, and how it refuses what it leaves out.
#include <array>
#include <iostream>
#include <utility>

#include "regio/regio.h"
#include "regio/regio.hpp"
#include "tests/support/folder.hpp"
#include "tests/support/onnx_bytes.hpp"

namespace regio::test {
namespace {

void require(bool holds, const std::string& expected) {
  if (!holds) throw std::runtime_error("expected " + expected);
}

/// Two channels of 2 by 2 become three scores.
std::string tiny_network() {
  using namespace proto;
  return model(input("x", {-1, 2, 2, 2}) + output("y", {-1, 3}) + weight("filters", {2, 2, 1, 1}, {1, 0.1, 0.1, 1}) +
               weight("low", {}, {0}) + weight("high", {}, {6}) + weight("head", {2, 3}, {1, 2, 3, 4, 5, 6}) +
               node("Conv", {"x", "filters"}, {"mixed"}) + node("Clip", {"mixed", "low", "high"}, {"clipped"}) +
               node("GlobalAveragePool", {"clipped"}, {"pooled"}) + node("Flatten", {"pooled"}, {"features"}) +
               node("Gemm", {"features", "head"}, {"y"}));
}

struct Job {
  Job() {
    ok(regio_model_load(folder.write("base.onnx", tiny_network()).c_str(), nullptr, &model, &error));
    regio_train_options_init(&options, sizeof options);
    options.head_classes = 2;
    options.batch_size = 2;
    options.steps = 40;
    options.learning_rate = 0.1;
    options.threads = 1;
    options.memory_budget_bytes = 1 << 30;
  }
  ~Job() {
    regio_runner_free(runner);
    regio_trainer_free(trainer);
    regio_model_free(model);
  }

  void ok(regio_status status) const { require(status == REGIO_OK, std::string("success, not: ") + error.message); }

  // Each image is bright in the channel of its class.
  std::array<float, 16> pixels{1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1};
  std::array<int64_t, 2> labels{0, 1};
  std::array<int64_t, 4> shape{2, 2, 2, 2};
  regio_tensor images{nullptr, REGIO_FLOAT32, 4, shape.data(), pixels.data()};
  regio_examples examples{&images, 1, {nullptr, REGIO_INT64, 1, shape.data(), labels.data()}};
  Folder folder;
  regio_train_options options;
  regio_error error{};
  regio_model* model = nullptr;
  regio_trainer* trainer = nullptr;
  regio_runner* runner = nullptr;
};

void trains_resumes_saves_and_runs() {
  Job job;
  const std::string checkpoints = job.folder / "checkpoints";
  const std::string tuned = job.folder / "tuned.onnx";
  job.ok(regio_trainer_create(job.model, &job.options, &job.trainer, &job.error));
  job.ok(regio_trainer_fit(job.trainer, &job.examples, nullptr, &job.error));
  job.ok(regio_trainer_save_checkpoint(job.trainer, checkpoints.c_str(), &job.error));
  regio_trainer_free(std::exchange(job.trainer, nullptr));

  int found = 0;
  job.ok(regio_trainer_create(job.model, &job.options, &job.trainer, &job.error));
  job.ok(regio_trainer_load_checkpoint(job.trainer, checkpoints.c_str(), &found, &job.error));
  job.ok(regio_trainer_save_model(job.trainer, tuned.c_str(), &job.error));
  regio_model_free(std::exchange(job.model, nullptr));

  std::array<float, 4> scores{};
  const regio_tensor output{nullptr, REGIO_FLOAT32, 2, job.shape.data(), scores.data()};
  job.ok(regio_model_load(tuned.c_str(), nullptr, &job.model, &job.error));
  job.ok(regio_runner_create(job.model, nullptr, &job.runner, &job.error));
  job.ok(regio_runner_run(job.runner, &job.images, 1, &output, 1, &job.error));
  require(found == 1 && scores[0] > scores[1] + 2 && scores[3] > scores[2] + 2, "that both classes are learnt");
}

void names_what_it_leaves_out() {
  Job job;
  job.options.loss = REGIO_LOSS_CTC;
  job.ok(regio_trainer_create(job.model, &job.options, &job.trainer, &job.error));
  const regio_status status = regio_trainer_fit(job.trainer, &job.examples, nullptr, &job.error);
  const std::string message = job.error.message;
  require(status == REGIO_UNSUPPORTED && message.ends_with("\"losses\"; see REGIO_LEAVE_OUT"),
          "a refusal, not: " + message);
  regio_predictor* predictor = nullptr;
  require(regio_predictor_create(job.model, nullptr, &predictor, nullptr) == REGIO_UNSUPPORTED, "no predictor");
  job.options.precision = REGIO_PRECISION_MIXED;
  regio_trainer* mixed = nullptr;
  require(regio_trainer_create(job.model, &job.options, &mixed, nullptr) == REGIO_UNSUPPORTED, "no mixed precision");
}

/// Though the library is built with -fno-rtti.
void gives_apps_type_information() {
  TensorDataset data({{{"x", Tensor(DType::Float32, {1})}}, Tensor(DType::Int64, {1})});
  const std::vector<Dataset*> datasets{&data};
  require(dynamic_cast<TensorDataset*>(datasets[0]) != nullptr, "a TensorDataset");
  bool is_error = false;
  try {
    Model::load("");
  } catch (const std::exception& error) {
    is_error = dynamic_cast<const Error*>(&error) != nullptr;
  }
  require(is_error, "a regio::Error");
}

}  // namespace
}  // namespace regio::test

int main() try {
  regio::test::trains_resumes_saves_and_runs();
  regio::test::names_what_it_leaves_out();
  regio::test::gives_apps_type_information();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
