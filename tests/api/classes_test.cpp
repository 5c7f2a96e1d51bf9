// Learning classes from little data, and without forgetting the others.
#include <cmath>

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
  CHECK_THAT(notes, mentions(has_record ? "replayed" : "imprinted"));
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

TEST_CASE("A second fit goes on from the first, also where the head trains alone", "[api][classes]") {
  TensorDataset one = clusters("abcd", 5, 1);
  TensorDataset other = clusters("abcd", 5, 2);
  const auto first_loss = [&](Trainer& trainer) {
    std::vector<double> losses;
    trainer.fit(other, nullptr, {.on_step = [&](const StepReport& report) { losses.push_back(report.loss); }});
    return losses.at(0);
  };
  Trainer fresh(cluster_model(), {}, one);
  Trainer taught(cluster_model(), {}, one);
  taught.fit(one);
  CHECK(first_loss(fresh) > 1);
  CHECK(first_loss(taught) < 0.2);
  CHECK(distance(taught.weight("body"), cluster_model().weight("body")) == 0);
}

TEST_CASE("No later fit goes back on an earlier one, or on a weight that was set", "[api][classes]") {
  TensorDataset few = clusters("abcd", 5, 1);
  TensorDataset many = clusters("abcd", 12, 1, 2.5);  // on these, the trial fails
  Trainer taught(cluster_model(), {}, few);
  taught.fit(few);
  int64_t polls = 0;  // the first three are for checking the examples
  const FitCallbacks stop_at_once{.on_step = [&](const StepReport&) { FAIL("it trained"); },
                                  .cancelled = [&] { return ++polls > 3; }};
  REQUIRE(taught.fit(many, nullptr, stop_at_once).end == FitEnd::Cancelled);
  TensorDataset others = clusters("abcd", 12, 2, 2.5);
  CHECK(taught.fit(others).steps == 150);  // one stage, from the weights as they are

  Trainer edited(cluster_model(), {}, many);
  bool is_in_second_stage = false;
  edited.fit(
      many, nullptr,
      {.on_note = [&](const std::string& note) { is_in_second_stage |= note.starts_with("Trained the new head"); },
       .cancelled = [&] { return is_in_second_stage; }});
  const Tensor body = noise({kClusterFeatures, 64}, 9);
  edited.set_weight("body", body);
  edited.fit(many);
  CHECK(distance(edited.weight("body"), body) < 0.1);
}

TEST_CASE("Steps count through the stages, and each stage can be cancelled", "[api][classes]") {
  const int64_t each = GENERATE(4, 12);  // the head alone, or a trial that fails
  TensorDataset data = clusters("abcd", each, 1, 2.5);
  Trainer trainer(cluster_model(), {.threads = 1}, data);
  int64_t steps = 0;
  int64_t allowed = 0;
  FitCallbacks callbacks{.on_step = [&](const StepReport& report) { REQUIRE(report.step == ++steps); }};
  callbacks.cancelled = [&] { return steps >= allowed; };
  FitResult result;
  do {
    allowed += 7;
    result = trainer.fit(data, nullptr, callbacks);
    REQUIRE(steps <= allowed);
  } while (result.end == FitEnd::Cancelled);
  CHECK(result.steps == steps);
  CHECK(result.kept_step == steps);
  CHECK(distance(trainer.weight("body"), cluster_model().weight("body")) == 0);
}

TEST_CASE("The default recipe is no worse than the head alone", "[api][classes]") {
  constexpr float kScatter = 2.5;  // enough for the whole model to learn a few examples by heart
  const int64_t each = GENERATE(4, 12);
  const Model head_alone = fitted(cluster_model(), clusters("abcd", each, 1, kScatter), {.train = {.head = true}});
  const Model by_default = fitted(cluster_model(), clusters("abcd", each, 1, kScatter));
  CHECK(accuracy_on(by_default, "abcd", kScatter) >= accuracy_on(head_alone, "abcd", kScatter));
}

TEST_CASE("The default recipe waits for the other weights only where enough is held out", "[api][classes]") {
  const int64_t each = GENERATE(40, 80);
  TensorDataset data = clusters("abcd", each, 1, 2.5);
  TrainOptions options;
  options.patience = 1;
  std::vector<double> losses;  // from the best of the head alone on
  double head_alone = INFINITY;
  FitCallbacks callbacks;
  callbacks.on_note = [&](const std::string& note) {
    if (note.starts_with("Trained the new head alone")) losses = {head_alone};
  };
  callbacks.on_validation = [&](int64_t /*step*/, const Evaluation& found) {
    head_alone = std::min(head_alone, found.loss);
    losses.push_back(found.loss);
  };
  Trainer(cluster_model(), options, data).fit(data, nullptr, callbacks);
  REQUIRE(losses.at(1) >= losses[0]);
  CHECK((losses.size() > 2) == (each == 80));
}

TEST_CASE("The default recipe goes on past the head where that helps", "[api][classes]") {
  // The features barely see the input, so no head can do much with them.
  OnnxBuilder weak = OnnxBuilder().input("x", {-1, kClusterFeatures}).output("y", {-1, 7});
  weak.weight("body", noise({kClusterFeatures, 64}, 2, 1e-4F)).weight("head", noise({64, 7}, 3));
  weak.node("MatMul", "x body", "f").node("MatMul", "f head", "y");
  const Model tuned = fitted(weak.model(), clusters("abcd", 20, 1));
  CHECK(distance(tuned.weight("body"), weak.model().weight("body")) > 0);
  TensorDataset test = clusters("abcd", 50, 9);
  const Model head_alone = fitted(weak.model(), clusters("abcd", 20, 1), {.train = {.head = true}});
  CHECK(evaluate(tuned, test).loss < evaluate(head_alone, test).loss / 2);
}

}  // namespace
}  // namespace regio::test
