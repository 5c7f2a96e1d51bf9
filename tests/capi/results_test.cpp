// What a fit, an evaluation and a prediction give, and the files that they leave.
#include <cmath>

#include "regio/options.hpp"
#include "tests/capi/handles.hpp"

namespace regio::test {
namespace {

struct InMemory : Handles {
  std::string refusal(regio_status status) const {
    CHECK(status == REGIO_INVALID);
    return error.message;
  }

  regio_dataset data{.struct_size = sizeof data, .examples = &examples};
  TensorDataset same{batch};
};

TEST_CASE_METHOD(InMemory, "a fit's result and notes are those of the C++ API") {
  TrainOptions wanted_options = plain_sgd();
  options.epochs = wanted_options.epochs = 3;
  options.validation_split = wanted_options.validation_split = 0.25;
  options.head_classes = wanted_options.head_classes = 4;
  REQUIRE(regio_trainer_create(model, &options, &trainer, &error) == REGIO_OK);
  CHECK(regio_trainer_fit_result(trainer) == nullptr);
  CHECK(regio_trainer_fit_result(nullptr) == nullptr);
  REQUIRE(regio_trainer_fit(trainer, &examples, nullptr, &error) == REGIO_OK);
  Trainer twin(perceptron().model(), wanted_options);
  const FitResult wanted = twin.fit(same);

  const regio_fit_result& result = *regio_trainer_fit_result(trainer);
  CHECK(result.end == REGIO_FIT_FINISHED);
  CHECK(std::tie(result.steps, result.skipped_steps, result.kept_step) ==
        std::tie(wanted.steps, wanted.skipped_steps, wanted.kept_step));
  CHECK(result.before->loss == wanted.before.value().loss);
  CHECK(result.after->loss == wanted.after.value().loss);
  CHECK(std::isnan(result.after->map50));
  CHECK(result.summary == with_options_as(OptionStyle::Name, wanted.summary));
  REQUIRE(result.validation_row_count == 8);
  CHECK(std::vector(result.validation_rows, result.validation_rows + 8) == wanted.validation_rows);

  const char* const* notes = nullptr;
  size_t count = 0;
  REQUIRE(regio_trainer_notes(trainer, &notes, &count, &error) == REGIO_OK);
  REQUIRE(count == twin.notes().size());
  CHECK(notes[0] == with_options_as(OptionStyle::Name, twin.notes().at(0)));
  CHECK(refusal(regio_trainer_notes(trainer, nullptr, &count, &error)) == "notes is NULL");

  CHECK(regio_trainer_fit(trainer, nullptr, nullptr, &error) == REGIO_INVALID);
  CHECK(regio_trainer_fit_result(trainer) == nullptr);
}

TEST_CASE_METHOD(InMemory, "a cancelled fit says how far it came") {
  int64_t steps = 0;
  options.epochs = 5;
  options.user = &steps;
  options.on_step = [](void* user, const regio_step_report* report) { *static_cast<int64_t*>(user) = report->step; };
  options.cancelled = [](void* user) { return *static_cast<int64_t*>(user) >= 3 ? 1 : 0; };
  REQUIRE(regio_trainer_create(model, &options, &trainer, &error) == REGIO_OK);
  REQUIRE(regio_trainer_fit_dataset(trainer, &data, nullptr, &error) == REGIO_CANCELLED);
  const regio_fit_result& result = *regio_trainer_fit_result(trainer);
  CHECK(result.end == REGIO_FIT_CANCELLED);
  CHECK(result.steps == 3);
  CHECK(result.after == nullptr);
}

TEST_CASE_METHOD(InMemory, "a model is evaluated without a trainer") {
  regio_evaluation* result = nullptr;
  options.label_smoothing = GENERATE(0.0, 0.2);
  REQUIRE(regio_model_evaluate(model, &options, &data, &result, &error) == REGIO_OK);
  const Evaluation wanted = evaluate(perceptron().model(), same, {{.label_smoothing = options.label_smoothing}});
  CHECK(result->examples == 32);
  CHECK(result->loss == wanted.loss);
  CHECK(result->accuracy == wanted.accuracy);
  CHECK(result->class_count == wanted.classes.size());
  regio_evaluation_free(result);

  CHECK(refusal(regio_model_evaluate(model, nullptr, nullptr, &result, &error)) == "the dataset is NULL");
  CHECK(result == nullptr);
  regio_evaluation_free(result);
  options.cancelled = [](void*) { return 1; };
  CHECK(regio_model_evaluate(model, &options, &data, &result, &error) == REGIO_CANCELLED);
}

TEST_CASE_METHOD(InMemory, "the rows of a dataset are predicted in order, until the callback stops") {
  regio_predictor* predictor = nullptr;
  REQUIRE(regio_predictor_create(model, nullptr, &predictor, &error) == REGIO_OK);
  std::vector<int64_t> classes;
  const auto keep = [](void* user, int64_t row, const regio_prediction* found) {
    auto& all = *static_cast<std::vector<int64_t>*>(user);
    all.push_back(row == std::ssize(all) && found->class_count == 2 ? found->classes[0].index : -1);
    return row == 20 ? 1 : 0;
  };
  CHECK(regio_predictor_predict_dataset(predictor, &data, 2, GENERATE(0, 5), keep, &classes, &error) ==
        REGIO_CANCELLED);
  REQUIRE(classes.size() == 21);
  for (int64_t row = 0; row < 21; ++row) {
    const std::span<const float> scores = expected.values<float>().subspan(3 * row, 3);
    CHECK(classes[row] == std::ranges::max_element(scores) - scores.begin());
  }
  const auto refusal_of = [&](const regio_dataset* rows, int64_t top, int64_t size, regio_prediction_callback to) {
    return refusal(regio_predictor_predict_dataset(predictor, rows, top, size, to, &classes, &error));
  };
  CHECK(refusal_of(nullptr, 1, 0, keep) == "the dataset is NULL");
  CHECK(refusal_of(&data, 1, 0, nullptr) == "on_prediction is NULL");
  CHECK_THAT(refusal_of(&data, -1, 0, keep), mentions("top is -1"));
  CHECK_THAT(refusal_of(&data, 1, -1, keep), mentions("batch size is -1"));
  regio_predictor_free(predictor);
}

TEST_CASE_METHOD(InMemory, "an inspection follows the validation data") {
  regio_inspection* found = nullptr;
  const Model base = perceptron().model();
  REQUIRE(regio_model_inspect_with_validation(model, nullptr, &data, &data, &found, &error) == REGIO_OK);
  CHECK(found->recipe == inspect(base, {}, {.data = &same, .validation = &same}).recipe);
  CHECK(found->recipe != inspect(base, {}, {.data = &same}).recipe);
  regio_inspection_free(found);
  CHECK_THAT(refusal(regio_model_inspect_with_validation(model, nullptr, nullptr, &data, &found, &error)),
             mentions("the dataset is NULL"));
}

TEST_CASE_METHOD(InMemory, "a destination is checked before a run, and an adapter goes onto another base if asked") {
  const Folder folder;
  const std::string file = folder.write("model.onnx", bytes);
  const std::string adapter = folder / "adapter.safetensors";
  regio_model_free(model);
  REQUIRE(regio_model_load(file.c_str(), nullptr, &model, &error) == REGIO_OK);
  CHECK(regio_model_check_destination(model, (folder / "tuned.onnx").c_str(), &error) == REGIO_OK);
  CHECK(regio_model_check_destination(model, (folder / "no/tuned.onnx").c_str(), &error) == REGIO_IO);
  CHECK_THAT(refusal(regio_model_check_destination(model, file.c_str(), &error)), mentions("stored in that file"));
  CHECK(refusal(regio_model_check_destination(model, nullptr, &error)) == "path is NULL");
  CHECK(folder.names() == std::set<std::string>{"model.onnx"});

  options.train_pattern = "w2";
  REQUIRE(regio_trainer_create(model, &options, &trainer, &error) == REGIO_OK);
  CHECK(regio_trainer_check_peft_adapter(trainer, &error) != REGIO_OK);
  CHECK_THAT(error.message, mentions("PEFT"));
  CHECK(refusal(regio_trainer_check_peft_adapter(nullptr, &error)) == "trainer is NULL");
  REQUIRE(regio_trainer_step(trainer, &examples, nullptr, &error) == REGIO_OK);
  REQUIRE(regio_trainer_save_adapter(trainer, adapter.c_str(), &error) == REGIO_OK);

  Trainer other(perceptron().model(), plain_sgd());
  other.step(batch);
  other.save_model(folder / "other.onnx");
  load(contents_of(folder / "other.onnx"));
  regio_model* adapted = nullptr;
  CHECK_THAT(refusal(regio_model_with_adapter(model, adapter.c_str(), &adapted, &error)), mentions("foreign"));
  REQUIRE(regio_model_with_foreign_adapter(model, adapter.c_str(), &adapted, &error) == REGIO_OK);
  CHECK(distance(run(adapted),
                 Runner(Model::load(folder / "other.onnx").with_foreign_adapter(adapter)).run(batch.inputs).at("y")) ==
        0);
  regio_model_free(adapted);
}

TEST_CASE_METHOD(InMemory, "the budget for loading must not be negative") {
  regio_load_options loading;
  regio_load_options_init(&loading, sizeof loading);
  regio_model* loaded = nullptr;
  loading.memory_budget_bytes = -1;
  CHECK_THAT(refusal(regio_model_load_buffer(bytes.data(), bytes.size(), &loading, &loaded, &error)),
             mentions("must not be negative"));
  loading.memory_budget_bytes = int64_t{1} << 40;
  REQUIRE(regio_model_load_buffer(bytes.data(), bytes.size(), &loading, &loaded, &error) == REGIO_OK);
  CHECK(distance(run(loaded), expected) == 0);
  regio_model_free(loaded);
}

}  // namespace
}  // namespace regio::test
