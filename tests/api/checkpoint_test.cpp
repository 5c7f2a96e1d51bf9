// What a checkpoint holds, whose it is, and its earlier versions.
#include "tests/api/clusters.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

/// The recipe of the stored fixtures.
TrainOptions fixture_recipe() {
  return {.learning_rate = 0.02,
          .schedule = Schedule::Linear,
          .batch_size = 8,
          .epochs = 4,
          .seed = 5,
          .lora = {.rank = 2},
          .validation_split = 0.25,
          .threads = 1};
}

void copy_fixture(const std::string& name, const Folder& folder) {
  folder.write("checkpoint/checkpoint.safetensors",
               contents_of(REGIO_API_FIXTURES "/checkpoint-" + name + "/checkpoint.safetensors"));
}

int64_t steps_of_fit(Trainer& trainer, Dataset& data) {
  int64_t steps = 0;
  trainer.fit(data, nullptr, {.on_step = [&](const StepReport&) { ++steps; }});
  return steps;
}

/// As the recipe in the checkpoint's header names it.
std::string stored_precision(const Folder& folder) {
  const std::string file = contents_of(folder / "checkpoint/checkpoint.safetensors");
  for (std::string name : {"float32", "mixed"}) {
    if (file.find(R"(\"precision\": \")" + name) != std::string::npos) return name;
  }
  return "";
}

TEST_CASE("A resumed run keeps its precision, and refuses another", "[api][checkpoint][precision]") {
  const auto [first, name, other] = GENERATE(table<std::optional<Precision>, std::string, Precision>(
      {{std::nullopt, "mixed", Precision::Float32}, {Precision::Float32, "float32", Precision::Mixed}}));
  const Folder folder;
  TensorDataset data(separable_examples(20));
  const auto trainer_in = [&](std::optional<Precision> precision) {
    return Trainer(perceptron().model(),
                   {.steps = 6, .checkpoint_directory = folder / "checkpoint", .precision = precision});
  };
  Trainer stopped = trainer_in(first);
  fit_for(stopped, data, 2);
  CHECK_THROWS_WITH(trainer_in(other).fit(data), mentions("TrainOptions::precision was \"" + name));
  Trainer resumed = trainer_in(std::nullopt);
  CHECK(steps_of_fit(resumed, data) == 4);
  CHECK(stored_precision(folder) == name);
}

TEST_CASE("A checkpoint of another model, recipe or data is refused and left alone", "[api][checkpoint]") {
  const Folder folder;
  const Model model = perceptron().model();
  TensorDataset data(separable_examples(20));
  TensorDataset other_data(separable_examples(20, 3, 2));
  const TrainOptions options{.epochs = 2, .checkpoint_directory = folder / "checkpoint"};
  TrainOptions other_options = options;
  other_options.seed = 1;
  Trainer first(model, options);
  CHECK(!first.load_checkpoint(folder / "checkpoint"));
  first.fit(data);

  CHECK_THROWS_WITH(Trainer(perceptron(-1, "Softmax").model(), options).fit(data), mentions("another model"));
  CHECK_THROWS_WITH(Trainer(model, other_options).fit(data), mentions("seed"));
  CHECK_THROWS_WITH(Trainer(model, other_options).save_checkpoint(folder / "checkpoint"), mentions("seed"));
  CHECK_THROWS_WITH(Trainer(model, options).fit(other_data), mentions("other data"));
  Trainer again(model, options);
  again.fit(data, nullptr, {.on_step = [](const StepReport&) { FAIL("it trained again"); }});
  CHECK(distance(again, first) == 0);
}

TEST_CASE("The caller's own loop resumes exactly", "[api][checkpoint]") {
  const Folder folder;
  Trainer first(perceptron().model(), {.steps = 10});
  Trainer second(perceptron().model(), {.steps = 10});
  for (int step = 0; step < 3; ++step) first.step(separable_examples(4));
  first.save_checkpoint(folder / "checkpoint");
  REQUIRE(second.load_checkpoint(folder / "checkpoint"));
  CHECK(first.step(separable_examples(5)).step == second.step(separable_examples(5)).step);
  CHECK(distance(first, second) == 0);
}

TEST_CASE("Every version of the checkpoint and of the adapter still loads", "[api][checkpoint][lora]") {
  const std::string version = GENERATE("v1", "v2", "v3");
  const Folder folder;
  const Model base = Model::load(REGIO_API_FIXTURES "/perceptron.onnx");
  TensorDataset data(separable_examples(40, 4), {"a", "b", "c", "d"});
  TrainOptions options = fixture_recipe();
  options.checkpoint_directory = folder / "checkpoint";
  copy_fixture(version, folder);
  TrainOptions other = options;
  other.learning_rate = 0.03;
  CHECK_THROWS_WITH(Trainer(base, other, data).fit(data), mentions("another recipe") && mentions("0.03"));
  other = options;
  other.precision = Precision::Mixed;
  CHECK_THROWS_WITH(Trainer(base, other, data).fit(data), mentions("precision was \"float32\", and is now \"mixed\""));
  if (GENERATE(false, true)) options.precision = Precision::Float32;
  // These runs began without the folder's names, with which the head would grow.
  folder.write("config.json", R"({"id2label": {"0": "c", "1": "b", "2": "a"}})");
  Trainer resumed(Model::load(folder.write("model.onnx", contents_of(base.files().at(0)))), options, data);
  CHECK(steps_of_fit(resumed, data) == 16 - 6);
  CHECK(stored_precision(folder) == "float32");

  // The adapters are what those runs ended with when they were not stopped.
  const Model adapted =
      base.with_adapter(REGIO_API_FIXTURES "/adapter-" + std::min<std::string>(version, "v2") + ".safetensors");
  const Tensors inputs = separable_examples(5).inputs;
  CHECK(adapted.class_names() == data.class_names());
  CHECK(distance(Runner(adapted).run(inputs).at("y"), resumed.run(inputs).at("y")) < 1e-3);
}

// Run by hand, once, when a format gets a new version. The earlier fixtures stay.
TEST_CASE("Write fixtures of the present versions into the working directory", "[.fixtures]") {
  TensorDataset data(separable_examples(40, 4), {"a", "b", "c", "d"});
  Trainer trainer(Model::load(REGIO_API_FIXTURES "/perceptron.onnx"), fixture_recipe(), data);
  CHECK(fit_for(trainer, data, 6).steps == 6);
  trainer.save_checkpoint("checkpoint");
  trainer.fit(data);
  trainer.save_adapter("adapter.safetensors");
}

TEST_CASE("A checkpoint of another adapter on the same model is refused", "[api][checkpoint][lora]") {
  const Folder folder;
  TensorDataset data(separable_examples(20));
  TrainOptions options{.steps = 3, .lora = {.rank = 2}};
  Trainer first(perceptron().model(), options);
  first.fit(data);
  options.checkpoint_directory = folder / "checkpoint";
  Trainer second(first.model(), options);
  second.fit(data);
  CHECK_THROWS_WITH(Trainer(second.model(), options).fit(data), mentions("another adapter"));
}

TEST_CASE("A trainer with another head does not save over a checkpoint", "[api][checkpoint]") {
  const Folder folder;
  TensorDataset data = clusters("abcd", 2, 1);
  Trainer(cluster_model(), {}, data).save_checkpoint(folder / "checkpoint");
  Trainer without_data(cluster_model(), {});
  CHECK_THROWS_WITH(without_data.save_checkpoint(folder / "checkpoint"), mentions("another head"));
  REQUIRE(without_data.load_checkpoint(folder / "checkpoint"));
  CHECK(without_data.model().class_names() == data.class_names());
}

// These fixtures come from other code than today's, with no option set: each is a run that was stopped, and the
// adapter that the same code ended with when it was not.
//   other-defaults  Other rates, lengths, batches and decay; it froze the biases, and took bce for class numbers.
//   v2-trial        State version 2, stopped while the trial trained everything.
//   v2-head-alone   State version 2, on too few examples for a trial.
TEST_CASE("A run goes on by its own recipe, whatever the defaults are now", "[api][checkpoint]") {
  const auto [name, count] =
      GENERATE(table<std::string, int64_t>({{"other-defaults", 40}, {"v2-trial", 40}, {"v2-head-alone", 20}}));
  const bool is_loaded = GENERATE(false, true);
  CAPTURE(name, is_loaded);
  const Folder folder;
  copy_fixture(name, folder);
  const Model base = Model::load(REGIO_API_FIXTURES "/perceptron.onnx");
  TensorDataset data(separable_examples(count, 4), {"a", "b", "c", "d"});
  Trainer resumed(base, {.checkpoint_directory = is_loaded ? "" : folder / "checkpoint"}, data);
  if (is_loaded) REQUIRE(resumed.load_checkpoint(folder / "checkpoint"));
  int64_t first_step = 0;
  resumed.fit(data, nullptr,
              {.on_step = [&](const StepReport& report) { first_step = first_step > 0 ? first_step : report.step; }});
  CHECK(first_step == 5);
  if (!is_loaded) CHECK(stored_precision(folder) == "float32");

  const Tensors inputs = separable_examples(5).inputs;
  const Model ended = base.with_adapter(REGIO_API_FIXTURES "/checkpoint-" + name + "/ended.safetensors");
  const Tensor wanted = Runner(ended).run(inputs).at("y");
  if (name == "v2-trial") {  // after the steps that were left, the head is solved and not stepped
    CHECK(resumed.evaluate(data).loss <= evaluate(ended, data).loss);
    return;
  }
  CHECK(distance(resumed.run(inputs).at("y"), wanted) < 1e-3);  // another instruction set may have written it
  if (name != "other-defaults") return;
  Trainer today(base, {}, data);
  today.fit(data);
  CHECK(distance(today.run(inputs).at("y"), wanted) > 0.1);
  CHECK(resumed.weight_names() != today.weight_names());
}

}  // namespace
}  // namespace regio::test
