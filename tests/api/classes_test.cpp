// Learning classes from little data, and without forgetting the others.
#include "tests/api/models.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

constexpr int64_t kClusterFeatures = 24;

/// x -> a layer -> Relu -> a head of 7 classes, as a pretrained classifier is.
Model cluster_model() {
  OnnxBuilder model = OnnxBuilder().input("x", {-1, kClusterFeatures}).output("y", {-1, 7});
  model.weight("body", noise({kClusterFeatures, 64}, 2, 0.4))
      .weight("head", noise({7, 64}, 3))
      .weight("bias", noise({7}, 4));
  return model.node("MatMul", "x body", "h")
      .node("Relu", "h", "f")
      .node("Gemm", "f head bias", "y", {{"transB", {1}}})
      .model();
}

/// Each letter names a class, whose examples scatter around a centre of its own.
TensorDataset clusters(const std::string& letters, int64_t each, uint32_t seed, float scatter = 1) {
  const int64_t count = each * std::ssize(letters);
  Batch batch{{{"x", noise({count, kClusterFeatures}, seed, scatter)}}, Tensor(DType::Int64, {count})};
  for (int64_t row = 0; row < count; ++row) {
    const int64_t label = batch.labels.values<int64_t>()[row] = row % std::ssize(letters);
    const std::vector<float> centre = noise({kClusterFeatures}, letters[label]).to_vector<float>();
    for (int64_t k = 0; k < kClusterFeatures; ++k)
      batch.inputs["x"].values<float>()[row * kClusterFeatures + k] += centre[k];
  }
  std::vector<std::string> names;
  for (const char letter : letters) names.emplace_back(1, letter);
  return TensorDataset(batch, names);
}

Model fitted(const Model& model, TensorDataset data, TrainOptions options = {}, std::string* notes = nullptr) {
  options.threads = 1;
  Trainer trainer(model, options, data);
  trainer.fit(data);
  for (const std::string& note : trainer.notes()) {
    if (notes != nullptr) *notes += note;
  }
  return trainer.model();
}

double accuracy_on(const Model& model, const std::string& letters, float scatter = 1) {
  TensorDataset data = clusters(letters, 100, 99, scatter);
  return evaluate(model, data).accuracy.value();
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
