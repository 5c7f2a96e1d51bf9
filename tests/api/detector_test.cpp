#include <cmath>

#include "tests/api/tiny_detector.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

Batch blank_scenes(int64_t count, const std::vector<float>& labels) {
  return {{{"images", Tensor(DType::Float32, {count, 3, kSceneSide, kSceneSide})}},
          Tensor::of({count, std::ssize(labels) / count / 5, 5}, labels)};
}

/// Each shows two squares, of two of three colours. `classes` has the label of each colour, or -1 for none.
Batch square_scenes(int64_t count, const std::array<float, 3>& classes) {
  Batch scenes = blank_scenes(count, std::vector<float>(count * 10));
  const std::span<float> pixels = scenes.inputs["images"].values<float>();
  const std::vector<float> chance = noise({2 * count, 3}, 5, 0.5).to_vector<float>();
  for (int64_t k = 0; k < 2 * count; ++k) {
    const auto drawn = [&](int64_t which, int64_t most) { return std::lround((chance[3 * k + which] + 0.5) * most); };
    const int64_t side = 9 + drawn(0, 4);
    const int64_t left = 16 * (k % 2) + drawn(1, 16 - side);
    const int64_t top = drawn(2, kSceneSide - side);
    for (int64_t at = 0; at < side * side; ++at)
      pixels[((k / 2 * 3 + k % 3) * kSceneSide + top + at / side) * kSceneSide + left + at % side] = 1;
    const std::span<float> label = scenes.labels.values<float>().subspan(5 * k);
    label[0] = classes[k % 3];
    for (size_t at = 1; const int64_t edge : {left, top, left + side, top + side})
      label[at++] = static_cast<float>(edge);
  }
  return scenes;
}

Tensor output_for(const Model& model, const Batch& scenes) { return Runner(model).run(scenes.inputs).at("output0"); }

TEST_CASE("The loss of a detector is that of the papers, however the batch is cut", "[api][boxes]") {
  // Every anchor gives a square of three strides. Only that at (14, 14) lies in the box, and their IoU is a quarter.
  const Model model = TinyDetector(0).built().model();
  TensorDataset data(blank_scenes(2, {1, 11, 11, 17, 17, -1, 0, 0, 0, 0}));
  const double background = 2 * kSceneAnchors * std::log1p(std::exp(-3));
  const double object = 0.25 * (3 + 7.5 * 0.75 + 1.5 * std::log(4));
  const int64_t batch_size = GENERATE(1, 2);
  const Evaluation found = evaluate(model, data, {.batch_size = batch_size});
  CHECK(std::abs(found.loss - (2 * background + object) / 10 / 2) < 1e-5);
}

TEST_CASE("Boxes are suppressed by class, and ranked for the average precision", "[api][boxes]") {
  // The four coarse anchors give squares of 64. Neighbours overlap by 0.6, and opposite ones by 0.39.
  TinyDetector detector(0);
  detector.bin_logits = {0, 0, 50, 0};
  detector.class_logits = {-20, 0};
  const Model model = detector.built().model();
  CHECK(model.finds_boxes());

  class Halved : public TensorDataset {
   public:
    using TensorDataset::TensorDataset;
    std::optional<Placement> placement(int64_t /*row*/) const override { return Placement{0, 4, 0.5, 0.5, 100, 90}; }
  };
  Halved data(blank_scenes(1, {0, 0, 4, 40, 40}), {"dog", "cat"});
  std::vector<FoundBox> boxes;
  Predictor(model).predict_each(data, [&](int64_t /*row*/, const Prediction& one) { boxes = one.boxes.value(); });
  REQUIRE(boxes.size() == 4);
  CHECK(boxes[0].name + boxes[1].name + boxes[2].name + boxes[3].name == "catcatdogdog");
  CHECK(std::abs(boxes[0].probability - 0.5) < 1e-6);
  CHECK(distance(Tensor::of<double>({4}, {boxes[0].edges[0], boxes[0].edges[1], boxes[0].edges[2], boxes[0].edges[3]}),
                 Tensor::of<double>({4}, {0, 0, 80, 72})) < 1e-3);
  CHECK(std::abs(evaluate(model, data).map.value() - 1) < 1e-9);  // the first dog, as far as the photo goes

  // The cat is the second of its class. The dog is the first, with an IoU of 0.81, which passes 7 of 10 thresholds.
  TensorDataset unbounded(blank_scenes(1, {1, -8, -8, 56, 56, 0, -24, -24, 40, 28}), {"dog", "cat"});
  const Evaluation found = evaluate(model, unbounded);
  CHECK(found.classes.at(0).ap50 == 0.5);
  CHECK(found.classes.at(1).ap50 == 1);
  CHECK(found.map50 == 0.75);
  CHECK(std::abs(found.map.value() - (0.5 + 0.7) / 2) < 1e-9);
}

TEST_CASE("A detector learns new classes, and keeps them when another is added", "[api][boxes]") {
  const Model published = TinyDetector().built().model();
  TensorDataset first(square_scenes(12, {0, 1, -1}), {"red", "green"});
  Trainer whole(published, {.learning_rate = 1e-2, .batch_size = 6, .steps = 200, .threads = 1}, &first);
  whole.fit(first);
  const Folder folder;
  whole.save_model(folder / "two.onnx");
  const Model two = Model::load(folder / "two.onnx");
  CHECK(two.metadata().at("names") == R"({0: "red", 1: "green"})");
  CHECK(evaluate(two, first).map50.value() > 0.95);
  for (const char* constant : {"anchors", "strides", "bins"})
    CHECK(distance(two.weight(constant), published.weight(constant)) == 0);

  // The old classes are in the photos and among the names, but have no boxes.
  TensorDataset second(square_scenes(12, {-1, -1, 0}), {"blue", "red"});
  Trainer branch(two, {.learning_rate = 2e-2, .batch_size = 6, .steps = 200, .threads = 1}, &second);
  branch.fit(second);
  branch.save_model(folder / "three.onnx");
  const Model three = Model::load(folder / "three.onnx");
  CHECK(three.class_names() == std::vector<std::string>{"red", "green", "blue"});
  const Evaluation tuned = evaluate(three, second);
  CHECK(tuned.map50.value() > 0.9);
  // So they count in no loss, unless one is named.
  CHECK(std::abs(tuned.loss / branch.evaluate(second).loss - 1) < 1e-5);
  CHECK(tuned.loss == evaluate(three, second, {.loss = {.class_weights = {0, 0, 1}}}).loss);
  CHECK(tuned.loss < evaluate(three, second, {.loss = {.kind = Loss::Detection}}).loss);

  const Batch scene = square_scenes(1, {0, 1, 2});
  const std::vector<float> before = output_for(two, scene).to_vector<float>();
  const std::vector<float> after = output_for(three, scene).to_vector<float>();
  for (int64_t at = 0; at < 6 * kSceneAnchors; ++at) {
    const int64_t anchor = at % kSceneAnchors;
    const bool is_found = std::max(before[4 * kSceneAnchors + anchor], before[5 * kSceneAnchors + anchor]) > 0.05;
    if (is_found || at >= 4 * kSceneAnchors) REQUIRE(std::abs(after[at] - before[at]) < 1e-5);
  }

  branch.save_adapter(folder / "blue.safetensors");
  CHECK(distance(output_for(two.with_adapter(folder / "blue.safetensors"), scene), output_for(three, scene)) < 1e-5);
}

TEST_CASE("A detector's fit resumes to the same weights, and LoRA spares its decoding", "[api][boxes]") {
  const Model model = TinyDetector().built().model();
  TensorDataset data(square_scenes(4, {0, 1, -1}), {"dog", "cat"});
  const Folder folder;
  TrainOptions options{.batch_size = 2, .steps = 6, .lora = {.rank = 2}, .threads = 1};
  Trainer straight(model, options, &data);
  straight.fit(data);
  CHECK(straight.weight_names().size() == 2 * 12);
  options.checkpoint_directory = folder / "run";
  Trainer stopped(model, options, &data);
  fit_for(stopped, data, 3);
  Trainer resumed(model, options, &data);
  resumed.fit(data);
  CHECK(distance(straight, resumed) == 0);
}

TEST_CASE("A detector's fit stops early only if it is given a patience, be it the usual one", "[api][boxes]") {
  const Model model = TinyDetector().built().model();
  TensorDataset data(square_scenes(2, {0, 1, -1}), {"cat", "dog"});
  const auto steps_with = [&](std::optional<int64_t> patience) {
    const TrainOptions options{.learning_rate = 0, .epochs = 9, .patience = patience, .threads = 1};
    return Trainer(model, options, &data).fit(data, &data).steps;
  };
  CHECK(steps_with(std::nullopt) == 9);
  CHECK(steps_with(3) == 1 + 3);  // the first validation is the one to beat
}

TEST_CASE("Data that only numbers a detector's classes tunes those that it evaluates", "[api][boxes]") {
  const Model model = TinyDetector().built().model();
  TensorDataset data(square_scenes(2, {0, 1, -1}), {"0", "1"});
  Trainer trainer(model, {}, &data);
  CHECK(trainer.model().class_names() == std::vector<std::string>{"cat", "dog"});
  CHECK(std::abs(trainer.evaluate(data).loss / evaluate(model, data).loss - 1) < 1e-6);
}

TEST_CASE("Kept classes of one name keep their own scores", "[api][boxes]") {
  const Model model = TinyDetector().built().metadata("names", "{0: 'unused', 1: 'unused'}").model();
  TensorDataset data(square_scenes(2, {0, -1, -1}), {"red"});
  const Batch scene = square_scenes(1, {0, 1, 2});
  const Tensor grown = output_for(Trainer(model, {}, &data).model(), scene).reshaped({7, kSceneAnchors});
  CHECK(distance(grown.rows(4, 6), output_for(model, scene).reshaped({6, kSceneAnchors}).rows(4, 6)) < 1e-6);
}

TEST_CASE("A classifier is no detector for its one box, or for what it was made from", "[api][boxes]") {
  OnnxBuilder model;
  model.input("x", {-1, 3}).output("logits", {-1, 2}).output("boxes", {-1, 4});
  model.weight("w", noise({3, 2}, 1)).weight("v", noise({3, 4}, 2));
  model.node("MatMul", "x w", "logits").node("MatMul", "x v", "boxes");
  const Tensors inputs{{"x", noise({2, 3}, 3)}};
  CHECK_FALSE(model.model().finds_boxes());

  model.metadata("stride", "32").metadata("names", "{0: 'cat', 1: 'dog'}").metadata("task", "detect");
  CHECK(model.model().finds_boxes());
  TensorDataset data(Batch{inputs, Tensor::of<int64_t>({2}, {0, 1})});
  Trainer trainer(model.model(), {.steps = 1}, &data);
  trainer.fit(data);
  CHECK_FALSE(trainer.model().finds_boxes());
  CHECK(Predictor(trainer.model()).predict(inputs, 0).at(0).classes.size() == 2);
}

TEST_CASE("Another kind of detector and a wrong box are refused by name", "[api][boxes]") {
  OnnxBuilder other =
      OnnxBuilder().input("images", {-1, 3, 32, 32}).output("y", {-1, 3, 32, 32}).node("Relu", "images", "y");
  CHECK_FALSE(other.model().finds_boxes());
  other.metadata("stride", "32").metadata("names", "{0: 'cat'}");
  TensorDataset data(blank_scenes(1, {0, 1, 1, 9, 9}));
  CHECK_THROWS_WITH(Trainer(other.model(), {}, &data), mentions("objectness"));
  other.metadata("task", "pose");
  CHECK_THROWS_WITH(evaluate(other.model(), data), mentions("poses"));
  CHECK_THROWS_WITH(Predictor(other.model()).predict(data.read(Shape{0}, {}).inputs), mentions("poses"));

  const Model model = TinyDetector().built().model();
  TensorDataset inverted(blank_scenes(1, {0, 9, 1, 1, 9}));
  CHECK_THROWS_WITH(evaluate(model, inverted), mentions("row 0: 9, 1, 1, 9 are not the left"));
  TensorDataset unknown(blank_scenes(1, {2, 1, 1, 9, 9}));
  CHECK_THROWS_WITH(evaluate(model, unknown), mentions("class 2 is none"));
}

}  // namespace
}  // namespace regio::test
