// What an inspection says of the recipe, and what a tuned file remembers of it.
#include <cmath>

#include "tests/api/clusters.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

/// It goes through a file.
Model tuned_with(const Model& model, Dataset& data, const LossOptions& loss) {
  const Folder folder;
  Trainer trainer(model, {.loss = loss, .steps = 3, .threads = 1}, data);
  trainer.fit(data);
  trainer.save_model(folder / "tuned.onnx");
  const std::string bytes = contents_of(folder / "tuned.onnx");
  return Model::from_bytes(std::as_bytes(std::span(bytes)));
}

Tensor yes_or_no(const Shape& shape) {
  Tensor labels = noise(shape, 5);
  for (float& label : labels.values<float>()) label = label > 0 ? 1 : 0;
  return labels;
}

TEST_CASE("An inspection gives the recipe that a fit follows", "[api][recipe]") {
  TensorDataset data = clusters("abcd", 10, 1);
  const TrainOptions options{.epochs = 4, .validation_split = 0.2};
  const std::string recipe = inspect(cluster_model(), options, {&data}).recipe;
  CHECK_THAT(recipe, mentions(R"("head": {"kind": "resize", "classes": 4)"));
  CHECK_THAT(recipe, mentions(R"("trained": ["bias", "body", "head"])"));
  CHECK_THAT(recipe, mentions(R"("task": "classification")") && mentions(R"("kind": "cross_entropy")"));
  CHECK_THAT(recipe, mentions(R"("stages": [{"method": "solve")"));
  CHECK_THAT(recipe, mentions(R"("steps": 8, "learning_rate": 0.001, "head_rate": 0.001, "tries_rate": true)"));
  StepReport first;
  Trainer trainer(cluster_model(), options, data);
  trainer.fit(data, nullptr, {.on_step = [&](const StepReport& report) { first = report.step == 1 ? report : first; }});
  CHECK(first.total_steps == 8);
  CHECK(first.learning_rate == Approx(0.001));

  TensorDataset more = clusters("abcd", 20, 1);
  const auto holds_out = mentions(R"("held_out_share": 0.2)");
  CHECK_THAT(inspect(cluster_model(), {}, {&more}).recipe, holds_out);
  CHECK_THAT(inspect(cluster_model(), {}, {.data = &more, .validation = &data}).recipe, !holds_out);
}

TEST_CASE("A tuned file is evaluated with the loss that trained it", "[api][recipe]") {
  const Tensors inputs = separable_examples(12).inputs;
  const Batch dense{inputs, yes_or_no({12, 3})};
  Batch classes = separable_examples(12);
  classes.labels.values<int64_t>()[3] = 255;
  const std::pair<LossOptions, Batch> cases[] = {
      {{.kind = Loss::BinaryCrossEntropy}, dense},
      {{.kind = Loss::L1}, dense},
      {{.label_smoothing = 0.2, .ignore_index = 255, .balance_classes = true}, classes},
      {{.terms = {"labels=kinds,loss=bce,weight=3"}}, {{{"x", inputs.at("x")}, {"kinds", dense.labels}}}}};
  const auto& [loss, batch] = cases[GENERATE(0, 1, 2, 3)];
  TensorDataset data(batch);
  const Model tuned = tuned_with(perceptron().model(), data, loss);
  const double told = evaluate(tuned, data, {.loss = loss}).loss;
  CHECK(evaluate(tuned, data).loss == told);
  CHECK(tuned.needs_labels() == loss.terms.empty());
  if (!loss.terms.empty()) return;
  CHECK(evaluate(tuned, data, {.loss = {.kind = Loss::MeanSquaredError, .ignore_index = 255}}).loss != Approx(told));
}

TEST_CASE("A later fine-tune keeps independent labels, and nothing else of the earlier loss", "[api][recipe]") {
  const Batch dense{separable_examples(12).inputs, yes_or_no({12, 3})};
  const Batch classes = separable_examples(12);
  const auto later_kind = [](const Batch& first, const LossOptions& loss, const Batch& later, int64_t head = 0) {
    TensorDataset first_data(first);
    TensorDataset later_data(later);
    return inspect(tuned_with(perceptron().model(), first_data, loss), {.head_classes = head}, {&later_data}).recipe;
  };
  const LossOptions independent{.kind = Loss::BinaryCrossEntropy};
  CHECK_THAT(later_kind(dense, independent, dense), mentions(R"("kind": "binary_cross_entropy")"));
  CHECK_THAT(later_kind(dense, independent, dense, 3), mentions(R"("kind": "mse")"));
  CHECK_THAT(later_kind(dense, {.kind = Loss::L1}, classes), mentions(R"("kind": "cross_entropy")"));
  CHECK_THAT(later_kind(classes, {.label_smoothing = 0.1, .ignore_index = 2}, classes),
             mentions(R"("label_smoothing": 0, "ignore_index": -100)"));
  CHECK_THAT(later_kind(classes, {.terms = {"loss=mse,weight=2"}}, classes), !mentions("mse"));
}

TEST_CASE("A trainer that has only evaluated records no loss", "[api][recipe]") {
  TensorDataset data(separable_examples(4));
  Trainer trainer(perceptron().model(), {});
  trainer.evaluate(data);
  CHECK(!trainer.model().metadata().contains("regio.loss"));
}

TEST_CASE("Labels are matched to their own batch, whatever lengths came before", "[api][recipe]") {
  OnnxBuilder builder = OnnxBuilder().input("x", {-1, -1, 2}).output("y", {-1, -1, 5}).weight("w", noise({2, 5}, 1));
  Trainer trainer(builder.node("MatMul", "x w", "y").model(), {});
  trainer.step({{"x", noise({4, 7, 2}, 1)}}, {{"y", noise({4, 7, 5}, 2)}});
  CHECK(trainer.step({{{"x", Tensor(DType::Float32, {4, 9, 2})}}, Tensor(DType::Int64, {4, 9})}).loss ==
        Approx(std::log(5)));
}

TEST_CASE("A tuned file predicts what it was trained for", "[api][recipe][predictor]") {
  const Tensors inputs = separable_examples(12).inputs;
  const auto prediction_after = [&](const std::string& activation, const Tensor& labels, Loss kind) {
    TensorDataset data({inputs, labels});
    const Model tuned = tuned_with(perceptron(-1, activation).model(), data, {.kind = kind});
    return std::pair(Predictor(tuned).predict(inputs).at(2),
                     Runner(tuned).run(inputs).at("y").rows(2, 3).reshaped({3}));
  };
  const auto [labels, logits] = prediction_after("", yes_or_no({12, 3}), Loss::BinaryCrossEntropy);
  REQUIRE(labels.classes.size() == 3);
  for (const ClassProbability& one : labels.classes)
    CHECK(one.probability == Approx(1 / (1 + std::exp(-logits.values<float>()[one.index]))));

  const Tensor pixels = noise({12, 3}, 1);
  for (float& pixel : pixels.values<float>()) pixel = std::abs(pixel);
  for (const char* activation : {"", "Sigmoid"}) {
    const auto [reconstruction, output] = prediction_after(activation, pixels, Loss::Auto);
    CHECK(reconstruction.classes.empty());
    CHECK(distance(reconstruction.values, output) < 1e-6);
  }
  CHECK(prediction_after("Sigmoid", yes_or_no({12, 3}), Loss::Auto).first.classes.size() == 3);
}

TEST_CASE("A file that was tuned with CTC predicts what its frames spell", "[api][recipe][predictor]") {
  OnnxBuilder builder = OnnxBuilder().input("x", {-1, 5, 3}).output("y", {5, -1, 3});  // with time first
  builder.weight("w", Tensor::of<float>({3, 3}, {9, 0, 0, 0, 9, 0, 0, 0, 9})).node("MatMul", "x w", "scores");
  const Tensor x(DType::Float32, {2, 5, 3});
  for (int64_t frame = 0; const int64_t best : {1, 1, 0, 1, 2, 0, 0, 2, 2, 0})
    x.values<float>()[3 * frame++ + best] = 1;
  TensorDataset data({{{"x", x}}, Tensor::of<int64_t>({2, 3}, {1, 1, 2, 2, -100, -100})});
  const Model model = builder.node("Transpose", "scores", "y", {{"perm", {1, 0, 2}}}).model();
  const Model tuned = tuned_with(model, data, {.kind = Loss::Ctc});
  const std::vector<Prediction> spelt = Predictor(tuned).predict({{"x", x}});
  CHECK(spelt.at(0).values.to_vector<int64_t>() == Shape{1, 1, 2});
  CHECK(spelt.at(1).values.to_vector<int64_t>() == Shape{2});
  CHECK(evaluate(tuned, data).accuracy == 1);
}

TEST_CASE("A loss of the caller's is not in the file, and an evaluation says so", "[api][recipe]") {
  const Folder folder;
  TensorDataset data(separable_examples(12));
  const Model tuned = tuned_with(perceptron().model(), data, {.file = cross_entropy_file(folder)});
  CHECK_THAT(tuned.metadata().at("regio.loss"), !mentions("loss.onnx"));
  std::string notes;
  evaluate(tuned, data, {.on_note = [&](const std::string& note) { notes += note; }});
  CHECK_THAT(notes, mentions("a loss of your own"));
  CHECK(Predictor(tuned).predict(separable_examples(1).inputs).at(0).values.size() == 3);
}

TEST_CASE("Version 1 of the record of the loss is read, and a later or damaged one is named", "[api][recipe]") {
  TensorDataset data({separable_examples(12).inputs, yes_or_no({12, 3})});
  const auto loss_under = [&](const std::string& record) {
    return evaluate(perceptron().metadata("regio.loss", record).model(), data).loss;
  };
  CHECK(loss_under(R"({"version": 1, "task": "regression", "terms": [{"source": "labels", "output": "y", "kind": "l1",
                       "labels": "labels", "dense": true, "label_smoothing": 0, "ignore_index": -100,
                       "balances_classes": false}]})") ==
        evaluate(perceptron().model(), data, {.loss = {.kind = Loss::L1}}).loss);
  CHECK_THROWS_WITH(loss_under(R"({"version": 2, "stages": 1})"), mentions("regio.loss") && mentions("later regio"));
  CHECK_THROWS_WITH(loss_under(R"({"version": 1, "task": "boxes"})"), mentions("\"boxes\" is unknown"));
  CHECK_THROWS_WITH(loss_under("["), mentions("regio.loss"));
}

}  // namespace
}  // namespace regio::test
