// Learning classes from little data, and without forgetting the others.
#include <cmath>

#include "core/variable.hpp"
#include "tests/api/clusters.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

Model fitted(const Model& model, TensorDataset data, TrainOptions options = {}, std::string* notes = nullptr) {
  options.threads = 1;
  Trainer trainer(model, options, data);
  trainer.fit(data);
  for (const std::string& note : trainer.notes()) {
    if (notes != nullptr) *notes += note;
  }
  return trainer.model();
}

TEST_CASE("A class is added from its own examples, and the others are kept", "[api][classes]") {
  const bool has_record = GENERATE(true, false);
  const Model first =
      fitted(cluster_model(), clusters("abcd", 20, 1), {.train = {.head = true}, .record_classes = has_record});
  CHECK(first.metadata().contains("regio.class_features") == has_record);
  REQUIRE(accuracy_on(first, "abcd") > 0.95);

  std::string notes;
  const Model second = fitted(first, clusters("e", 20, 2), {}, &notes);
  CHECK(second.class_names() == std::vector<std::string>{"a", "b", "c", "d", "e"});
  CHECK_THAT(notes, mentions(R"(no example of 4 classes ("a", "b", "c", "d"), so these are not validated)"));
  CHECK_THAT(notes, mentions(has_record ? "replayed" : "no record of them"));
  CHECK(distance(second.weight("head").rows(0, 4), first.weight("head")) == 0);
  CHECK(distance(second.weight("body"), first.weight("body")) == 0);
  CHECK(accuracy_on(second, "abcd") > (has_record ? 0.95 : 0.85));
  CHECK(accuracy_on(second, "e") > (has_record ? 0.9 : 0.7));

  if (!has_record) return;
  const Model third = fitted(second, clusters("fb", 20, 3));  // the record has grown too
  CHECK(accuracy_on(third, "abcdef") > 0.93);
  const Model forgetful = fitted(first, clusters("e", 20, 2), {.epochs = 50, .keep_classes = false});
  CHECK(accuracy_on(forgetful, "abcd") < 0.6);
}

TEST_CASE("The old classes are kept under every way of stating the loss", "[api][classes]") {
  const Folder folder;
  const Model first = fitted(cluster_model(), clusters("abcd", 20, 1), {.train = {.head = true}});
  TrainOptions options{.head_change = HeadChange::Grow};
  const LossOptions losses[] = {{.terms = {"output=y,labels=labels"}},
                                {.terms = {"output=y,weight=20", "output=y,loss=mse,weight=0.001"}},
                                {.file = cross_entropy_file(folder)}};
  options.loss = losses[GENERATE(0, 1, 2)];
  const Model second = fitted(first, clusters("e", 20, 2), options);
  CHECK(distance(second.weight("head").rows(0, 4), first.weight("head")) == 0);
  CHECK(accuracy_on(second, "abcd") > 0.95);
  CHECK(accuracy_on(second, "e") > 0.9);
}

TEST_CASE("The old classes are kept under the caller's own gradients", "[api][classes]") {
  const Model first = fitted(cluster_model(), clusters("abcd", 20, 1), {.train = {.head = true}});
  TensorDataset data = clusters("e", 20, 2);
  const Tensors inputs = data.read(Shape{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}, {}).inputs;
  Trainer trainer(first, {.steps = 100, .threads = 1}, data);
  for (int step = 0; step < 100; ++step) {
    const Tensor gradient = trainer.run(inputs).at("y");
    for (int64_t row = 0; row < 10; ++row) {  // of the mean cross-entropy against class 4
      const std::span<float> scores = gradient.rows(row, row + 1).values<float>();
      float total = 0;
      for (const float score : scores) total += std::exp(score);
      for (float& score : scores) score = std::exp(score) / total / 10;
      scores[4] -= 0.1F;
    }
    trainer.step(inputs, {{"y", gradient}});
  }
  CHECK(accuracy_on(trainer.model(), "abcd") > 0.95);
  CHECK(accuracy_on(trainer.model(), "e") > 0.9);
}

TEST_CASE("A head with an adapter keeps its classes, and its next adapter loads", "[api][classes][lora]") {
  const Folder folder;
  const Model base = cluster_model(4);
  TensorDataset first = clusters("abcd", 20, 1);
  Trainer lora(base, {.learning_rate = 0.005, .lora = {.rank = 4}, .threads = 1}, first);
  lora.fit(first);
  lora.save_adapter(folder / "four");
  REQUIRE(accuracy_on(base.with_adapter(folder / "four"), "abcd") > 0.95);

  const std::string letters = GENERATE("e", "a");
  TensorDataset second = clusters(letters, 20, 2);
  Trainer trainer(base.with_adapter(folder / "four"), {.threads = 1}, second);
  trainer.fit(second);
  CHECK(trainer.weight_names() == std::vector<std::string>{"bias", "head"});
  trainer.save_adapter(folder / "next");
  const Model next = base.with_adapter(folder / "next");
  CHECK(accuracy_on(next, "bcd") > 0.95);
  CHECK(accuracy_on(next, letters) > 0.9);
}

TEST_CASE("Classes that no head can keep are not dropped unasked", "[api][classes]") {
  OnnxBuilder headless = OnnxBuilder().input("x", {-1, kClusterFeatures}).output("y", {-1, 2});
  headless.weight("w", noise({kClusterFeatures, 2}, 1)).node("MatMul", "x w", "h").node("Relu", "h", "y");
  const Model model = headless.metadata("regio.classes", R"({"0": "a", "1": "b"})").model();
  CHECK_THROWS_WITH(fitted(model, clusters("ef", 4, 1)), mentions(R"(would lose the model's 2 classes ("a", "b"))"));
  CHECK(fitted(model, clusters("ef", 4, 1), {.head_change = HeadChange::Attach}).class_names().at(0) == "e");
}

TEST_CASE("Kept classes do not stop train mode from updating the statistics", "[api][classes]") {
  OnnxBuilder builder = OnnxBuilder().input("x", {-1, kClusterFeatures}).output("y", {-1, 3});
  const Tensor ones = Tensor::of({kClusterFeatures}, std::vector<float>(kClusterFeatures, 1));
  builder.weight("gain", ones).weight("variance", ones).weight("head", noise({kClusterFeatures, 3}, 1));
  builder.weight("shift", noise({kClusterFeatures}, 2)).weight("mean", noise({kClusterFeatures}, 3));
  builder.node("BatchNormalization", "x gain shift mean variance", "f").node("MatMul", "f head", "y");
  const Model first = fitted(builder.model(), clusters("abc", 4, 1), {.steps = 1});
  const Model second = fitted(first, clusters("ab", 8, 2), {.steps = 5, .train_mode = true});
  CHECK(distance(second.weight("mean"), first.weight("mean")) > 0.1);
}

/// The keys of the entries.
std::vector<std::string> recorded_groups(const Model& model) {
  std::vector<std::string> keys;
  const std::string record =
      model.metadata().contains("regio.class_features") ? model.metadata().at("regio.class_features") : "";
  for (size_t end = record.find("\": \""); end != std::string::npos; end = record.find("\": \"", end + 1)) {
    const size_t begin = record.rfind('"', end - 1) + 1;
    keys.push_back(record.substr(begin, end - begin));
  }
  return keys;
}

TEST_CASE("The record describes no fewer than ten different examples", "[api][classes]") {
  using Keys = std::vector<std::string>;
  const auto groups = [](const std::string& letters, int64_t each, float scatter = 0.5) {
    TensorDataset mixed = clusters(letters, each, 1, scatter);
    Batch batch = mixed.read(iota(mixed.size()), {});
    for (int64_t& label : batch.labels.values<int64_t>()) label = letters[label] - 'a';
    std::vector<std::string> names;
    for (char letter = 'a'; letter <= letters.back(); ++letter) names.emplace_back(1, letter);
    return recorded_groups(fitted(cluster_model(), TensorDataset(batch, names), {.train = {.head = true}}));
  };
  CHECK(groups("abc", 10) == Keys{"0", "1", "2"});
  CHECK(groups("abc", 9) == Keys{"0,1,2"});
  CHECK(groups("abc", 3).empty());
  CHECK(groups("aabbc", 5) == Keys{"0", "1"});
  CHECK(groups("aabbcd", 5) == Keys{"0", "1", "2,3"});
  CHECK(groups("abc", 10, 0).empty());  // copies of three rows
}

TEST_CASE("A class is added from one example", "[api][classes]") {
  const Model first = fitted(cluster_model(), clusters("abcd", 20, 1), {.train = {.head = true}});
  TensorDataset one = clusters("e", 1, 2);
  const Model second = fitted(first, one);
  CHECK(evaluate(second, one).accuracy == 1);
  CHECK(accuracy_on(second, "abcd") > 0.95);
  CHECK(accuracy_on(second, "e") > 0.3);
}

TEST_CASE("Without a record, only a length adds steps to the solve", "[api][classes]") {
  const Model first =
      fitted(cluster_model(), clusters("abcd", 20, 1), {.train = {.head = true}, .record_classes = false});
  const Model with_rate = fitted(first, clusters("e", 20, 2), {.learning_rate = 0.01});
  CHECK(distance(with_rate.weight("head"), fitted(first, clusters("e", 20, 2)).weight("head")) == 0);
}

TEST_CASE("Small classes are kept by their joint record", "[api][classes]") {
  const Model first = fitted(cluster_model(), clusters("abcd", 5, 1), {.train = {.head = true}});
  std::string notes;
  const Model second = fitted(first, clusters("e", 20, 2), {}, &notes);
  CHECK_THAT(notes, mentions("replayed"));
  CHECK(recorded_groups(second) == std::vector<std::string>{"4", "0,1,2,3"});
  CHECK(accuracy_on(second, "abcd") > 0.95);
  CHECK(accuracy_on(second, "e") > 0.8);
}

// The release's adapter, from 30 examples of four classes.
TEST_CASE("A record of version 1 is replayed, and its small classes are not passed on", "[api][classes]") {
  const Model old =
      Model::load(REGIO_API_FIXTURES "/perceptron.onnx").with_adapter(REGIO_API_FIXTURES "/adapter-v2.safetensors");
  REQUIRE(recorded_groups(old).size() == 4);
  Batch added = separable_examples(1, 4);
  added.labels = Tensor(DType::Int64, {1});
  std::string notes;
  const Model next = fitted(old, TensorDataset(added, {"e"}), {}, &notes);
  CHECK_THAT(notes, mentions("replayed"));
  CHECK_THAT(next.metadata().at("regio.class_features"),
             mentions(R"("version": 2)") && !mentions(R"("4")") && !mentions(R"("0")"));
}

}  // namespace
}  // namespace regio::test
