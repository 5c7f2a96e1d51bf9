// Datasets by callback, with named classes.
#include <cmath>
#include <cstring>

#include "tests/capi/handles.hpp"

namespace regio::test {
namespace {

/// Gives the rows of `batch` through one pair of buffers, as an app would.
struct Callback : Handles {
  static regio_status read(void* user, int64_t row, uint64_t seed, regio_examples* example, regio_error* error) {
    Callback& self = *static_cast<Callback*>(user);
    self.seeds[row].insert(seed);
    self.row_input = self.batch.inputs.at("x").rows(row, row + 1).clone();
    self.row_label = self.batch.labels.rows(row, row + 1).clone();
    const regio_status status = row == 5 && self.spoil ? self.spoil(error) : REGIO_OK;
    self.row_view = view(self.row_input);
    *example = {&self.row_view, 1, view(self.row_label)};
    return status;
  }

  void name_classes(std::vector<const char*> given) {
    names = std::move(given);
    data.class_names = names.data();
    data.class_count = names.size();
  }

  /// Trains a new trainer, and puts its model in the place of `model`.
  void tune() {
    regio_trainer_free(trainer);
    REQUIRE(regio_trainer_create_for(model, &options, &data, &trainer, &error) == REGIO_OK);
    REQUIRE(regio_trainer_fit_dataset(trainer, &data, nullptr, &error) == REGIO_OK);
    regio_model_free(model);
    REQUIRE(regio_trainer_model(trainer, &model, &error) == REGIO_OK);
  }

  regio_dataset data{sizeof data, 32, read, this};
  std::vector<const char*> names;
  std::function<regio_status(regio_error*)> spoil;  ///< Changes row 5.
  std::map<int64_t, std::set<uint64_t>> seeds;
  Tensor row_input;
  Tensor row_label;
  regio_tensor row_view{};
};

TEST_CASE_METHOD(Callback, "a dataset trains and evaluates as that of the C++ API does") {
  if (GENERATE(false, true)) data = {.struct_size = sizeof data, .examples = &examples};
  name_classes({"ant", "bee", "cat"});
  const regio_entry entry{"app.version", "7"};
  data.metadata = &entry;
  data.metadata_count = 1;
  tune();
  TensorDataset same(batch, {"ant", "bee", "cat"});
  Trainer twin(perceptron().model(), plain_sgd(), same);
  twin.fit(same);
  CHECK(distance(first_weight(), twin.weight("w1")) == 0);
  size_t count = 0;
  const regio_entry* entries = regio_model_entries(model, &count);
  REQUIRE(count > 0);
  CHECK(std::string(entries[0].key) + "=" + entries[0].value == "app.version=7");

  regio_evaluation result{sizeof result};
  REQUIRE(regio_trainer_evaluate_dataset(trainer, &data, &result, &error) == REGIO_OK);
  const Evaluation wanted = twin.evaluate(same);
  CHECK(result.loss == wanted.loss);
  REQUIRE(result.class_count == 3);
  for (size_t k = 0; k < 3; ++k) {
    const regio_class_result& one = result.classes[k];
    const ClassResult& other = wanted.classes[k];
    CHECK(std::tie(other.name, other.labelled, other.predicted, other.correct) ==
          std::tuple(std::string(one.name), one.labelled, one.predicted, one.correct));
  }
}

TEST_CASE_METHOD(Callback, "a second fine-tune grows the head, and keeps the classes that its data lacks") {
  name_classes({"ant", "bee", "cat"});
  tune();
  const Tensor first = run(model);
  batch = separable_examples(32, 2, 9);
  const Batch original = separable_examples(32);
  input = view(original.inputs.at("x"));
  name_classes({"dog", "bee"});
  tune();
  CHECK(std::string(regio_model_class_name(model, 3)) == "dog");
  Tensor second(DType::Float32, {32, 4});
  const regio_tensor output = view(second);
  REQUIRE(regio_trainer_run(trainer, &input, 1, &output, 1, &error) == REGIO_OK);
  CHECK(second.values<float>()[0] == Approx(first.values<float>()[0]));
  CHECK(second.values<float>()[1] != Approx(first.values<float>()[1]));

  name_classes({"dog", "eel"});
  CHECK(regio_trainer_fit_dataset(trainer, &data, nullptr, &error) == REGIO_INVALID);
  CHECK_THAT(error.message, mentions("\"eel\", which is none of the model's 4 classes"));
}

TEST_CASE_METHOD(Callback, "a fit that stops after it has imprinted new classes goes on as if it had not stopped") {
  load(perceptron().metadata("regio.classes", R"({"0": "ant", "1": "bee", "2": "cat"})").bytes());
  batch = separable_examples(32, 2, 9);
  name_classes({"dog", "eel"});
  options.steps = 2;
  options.batch_size = 32;
  options.shuffle = 0;
  data.augments = 1;  // so that only the steps read with a seed
  const auto tuned_scores = [&](bool stops) {
    regio_trainer_free(trainer);
    REQUIRE(regio_trainer_create_for(model, &options, &data, &trainer, &error) == REGIO_OK);
    seeds.clear();
    spoil = [&](regio_error*) { return seeds[5].size() > 1 ? REGIO_CANCELLED : REGIO_OK; };
    if (stops) REQUIRE(regio_trainer_fit_dataset(trainer, &data, nullptr, &error) == REGIO_CANCELLED);
    spoil = nullptr;
    REQUIRE(regio_trainer_fit_dataset(trainer, &data, nullptr, &error) == REGIO_OK);
    Tensor scores(DType::Float32, {32, 5});
    const regio_tensor given = view(batch.inputs.at("x"));
    const regio_tensor output = view(scores);
    REQUIRE(regio_trainer_run(trainer, &given, 1, &output, 1, &error) == REGIO_OK);
    return scores;
  };
  CHECK(distance(tuned_scores(true), tuned_scores(false)) == 0);
}

TEST_CASE_METHOD(Callback, "each epoch has its own seed for a row, if the dataset augments") {
  data.augments = GENERATE(0, 1);
  options.epochs = 3;
  tune();
  CHECK(seeds[7].size() == (data.augments != 0 ? 4 : 1));
  CHECK(seeds[7].contains(0));
  CHECK((seeds[7] == seeds[8]) == (data.augments == 0));
}

TEST_CASE_METHOD(Callback, "each input is stacked along its own batch axis, if it has one") {
  OnnxBuilder stateful;
  stateful.input("x", {-1, 6}).input("state", {2, -1, 6}).input("gain", {}).output("y", {-1, 3});
  stateful.weight("w", noise({6, 3}, 1)).weight("one", Tensor::of<int64_t>({}, {1}));
  stateful.node("Gather", "state one", "last").node("Add", "x last", "sum").node("MatMul", "sum w", "scores");
  load(stateful.node("Mul", "scores gain", "y").bytes());
  batch.inputs.insert({{"state", noise({2, 32, 6}, 2)}, {"gain", noise({}, 3)}});
  TensorDataset same(stateful.model(), batch);
  struct Source {
    TensorDataset& all;
    Batch row;
    std::vector<regio_tensor> inputs;
  } source{same};
  data.user = &source;
  data.read = [](void* user, int64_t row, uint64_t, regio_examples* example, regio_error*) {
    Source& from = *static_cast<Source*>(user);
    from.row = from.all.read({&row, 1}, std::nullopt);
    from.inputs.clear();
    for (const auto& [name, tensor] : from.row.inputs) from.inputs.push_back(view(tensor, name.c_str()));
    *example = {from.inputs.data(), from.inputs.size(), view(from.row.labels)};
    return REGIO_OK;
  };
  REQUIRE(regio_trainer_create(model, &options, &trainer, &error) == REGIO_OK);
  regio_evaluation result{sizeof result};
  REQUIRE(regio_trainer_evaluate_dataset(trainer, &data, &result, &error) == REGIO_OK);
  CHECK(result.loss == evaluate(stateful.model(), same).loss);
}

TEST_CASE_METHOD(Callback, "a wrong row or dataset is named, and nothing trains") {
  REQUIRE(regio_trainer_create(model, &options, &trainer, &error) == REGIO_OK);
  const Tensor before = first_weight();
  const auto refusal = [&](regio_status status = REGIO_INVALID) {
    CHECK(regio_trainer_fit_dataset(trainer, &data, nullptr, &error) == status);
    return std::string(error.message);
  };
  const auto with_row = [&](Tensor& tensor, const Tensor& value) {
    spoil = [&](regio_error*) { return tensor = value, REGIO_OK; };
    return refusal();
  };
  CHECK_THAT(with_row(row_input, noise({1, 7}, 1)), mentions("row 5: tensor \"x\" is float32 [1, 7], unlike"));
  CHECK_THAT(with_row(row_input, noise({2, 6}, 1)), mentions("axis 0 must count one example"));
  CHECK_THAT(with_row(row_input, noise({1, 6}, 1, NAN)),
             mentions("row 5: input \"x\" holds a value that is not finite"));
  CHECK_THAT(with_row(row_label, Tensor::of<int64_t>({1}, {3})), mentions("row 5"));
  CHECK_THAT(with_row(row_label, Tensor::of<float>({1}, {1})), mentions("row 5: the tensor of labels is float32"));
  spoil = [](regio_error* to) { return std::strcpy(to->message, "the card is gone"), REGIO_IO; };
  CHECK(refusal(REGIO_IO) == "reading row 5 failed: the card is gone");
  spoil = nullptr;

  const regio_entry entry{"regio.image.size", "8,8"};
  data.metadata = &entry;
  data.metadata_count = 1;
  CHECK_THAT(refusal(), mentions("make it with regio_trainer_create_for"));
  name_classes({"ant", "ant"});
  CHECK_THAT(refusal(), mentions("two classes called \"ant\""));
  data = {sizeof data, 0, read, this};
  CHECK_THAT(refusal(), mentions("no examples"));
  data.read = nullptr;
  CHECK_THAT(refusal(), mentions("needs one of"));
  CHECK(distance(first_weight(), before) == 0);
}

}  // namespace
}  // namespace regio::test
