// Losses beyond one label and the three that labels imply, and train mode.
#include <cmath>
#include <fstream>

#include "regio/custom.hpp"
#include "tests/api/models.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

/// y = x + shift, where the shift starts at zero, so that one step of SGD at rate 1 leaves minus its gradient.
OnnxBuilder shifted_scores(Shape shape, int64_t batch = -1) {
  const Tensor zeros(DType::Float32, shape);
  shape.insert(shape.begin(), batch);
  return OnnxBuilder().input("x", shape).weight("shift", zeros).node("Add", "x shift", "y").output("y", shape);
}

TrainOptions shift_by(const LossOptions& loss) {
  TrainOptions options = plain_sgd(1);
  options.loss = loss;
  options.train.pattern = "shift";
  return options;
}

/// The mean of (y - wanted)^2.
OnnxBuilder squared_error_graph(OnnxBuilder graph, const std::string& wanted) {
  return graph.input(wanted, {-1, 2})
      .node("Sub", "y " + wanted, "error")
      .node("Mul", "error error", "square")
      .node("ReduceMean", "square", "loss", {{"keepdims", {0}}})
      .output("loss", {});
}

const Tensor kTwoRows = Tensor::of<float>({2, 2}, {1, 2, 3, -4});
const Tensor kTwoTargets = Tensor::of<float>({2, 2}, {0, 4, 0, 0});

void check_first_step(const Model& model, const LossOptions& loss, const Batch& batch, double want,
                      const std::vector<float>& shift) {
  Trainer trainer(model, shift_by(loss));
  CHECK(trainer.step(batch).loss == Approx(want));
  CHECK(distance(trainer.weight("shift").reshaped({std::ssize(shift)}), Tensor::of({std::ssize(shift)}, shift)) < 1e-5);
}

TEST_CASE("L1 is the mean absolute error", "[api][losses]") {
  check_first_step(shifted_scores({2}).model(), {.kind = Loss::L1}, {{{"x", kTwoRows}}, kTwoTargets}, 2.5, {-0.5, 0.5});
}

TEST_CASE("A loss may come from a file, a rule or the model itself", "[api][losses]") {
  const Folder folder;
  const std::string file = folder / "loss.onnx";
  std::ofstream(to_path(file), std::ios::binary)
      << squared_error_graph(OnnxBuilder().input("y", {-1, 2}), "wanted").bytes();
  const Model model = shifted_scores({2}).model();
  const Batch named{{{"x", kTwoRows}, {"wanted", kTwoTargets}}};
  const Batch labelled{{{"x", kTwoRows}}, kTwoTargets};
  check_first_step(model, {.file = file}, named, 7.5, {-2, 3});
  check_first_step(model, {.file = file}, labelled, 7.5, {-2, 3});
  check_first_step(squared_error_graph(shifted_scores({2}), "labels").model(), {.minimize = "loss"}, labelled, 7.5,
                   {-2, 3});

  const auto rule = [](const custom::Node& node) {
    const custom::Value error = node.input(0) - node.input(1);
    const custom::Indices i = custom::loops(error.shape());
    return custom::Values{custom::sum({}, i, error(i), error(i)) / 4.0};
  };
  check_first_step(model, {.rule = custom::as_loss(rule)}, labelled, 7.5, {-2, 3});

  TensorDataset data(named);
  CHECK(evaluate(model, data, {.loss = {.file = file}, .batch_size = 1}).loss == Approx(7.5));
  CHECK_THROWS_WITH(Trainer(model, shift_by({.file = file})).step({{{"x", kTwoRows}}}),
                    mentions("no array \"wanted\""));
  CHECK_THROWS_WITH(Trainer(model, shift_by({})).step({named.inputs, kTwoTargets}), mentions("no input \"wanted\""));
  CHECK_THROWS_WITH(Trainer(model, shift_by({.minimize = "y"})).step(labelled), mentions("one float"));
  CHECK_THROWS_WITH(Trainer(shifted_scores({2}, 1).model(), shift_by({.file = file})).step(named),
                    mentions("fixed at 1"));
}

TEST_CASE("Terms over several outputs add up", "[api][losses]") {
  const Model model = shifted_scores({2}).node("Neg", "y", "other").output("other", {-1, 2}).model();
  const Tensor x(DType::Float32, {2, 2});
  const Batch batch{{{"x", x}, {"kinds", Tensor::of<int64_t>({2}, {1, -100})}, {"boxes", kTwoTargets}}};
  const LossOptions loss{.terms = {"output=y,labels=kinds", "output=other,labels=boxes,loss=mse,weight=3"}};
  check_first_step(model, loss, batch, std::log(2) + 3 * 4, {-0.5, 0.5 - 3 * 2});
  CHECK_THROWS_WITH(Trainer(model, shift_by({.terms = {"output=y,wieght=2"}})), mentions("wieght"));
}

TEST_CASE("CTC sums over every alignment", "[api][losses]") {
  // With even scores over the blank and one label, each of the 2^6 paths is as likely. One run of the label can lie
  // in 21 ways, and two runs in 35. Frame t (from 1) is within the one run in t * (7 - t) of them.
  const Model model = shifted_scores({6, 2}).model();
  std::vector<float> shift;
  for (int t = 1; t <= 6; ++t) {
    const float surplus = static_cast<float>(t * (7 - t)) / 21 - 0.5F;
    shift.insert(shift.end(), {-surplus, surplus});
  }
  const Tensor even(DType::Float32, {1, 6, 2});
  const auto spelling = [&](const std::vector<int64_t>& labels) {
    return Batch{{{"x", even}}, Tensor::of({1, std::ssize(labels)}, labels)};
  };
  const LossOptions ctc{.kind = Loss::Ctc};
  check_first_step(model, ctc, spelling({1, -100}), std::log(64.0 / 21), shift);
  CHECK(Trainer(model, shift_by(ctc)).step(spelling({1, 1})).loss == Approx(std::log(64.0 / 35) / 2));
  CHECK(Trainer(model, shift_by(ctc)).step(spelling({-100})).loss == Approx(std::log(64.0)));
  CHECK_THROWS_WITH(Trainer(model, shift_by(ctc)).step(spelling({1, 1, 1, 1})), mentions("need 7 frames"));
  CHECK_THROWS_WITH(Trainer(model, shift_by(ctc)).step(spelling({1, 0})), mentions("blank"));

  const Tensor heard =
      Tensor::of<float>({2, 6, 2}, {0, 1, 0, 1, 1, 0, 0, 1, 1, 0, 1, 0, 0, 1, 0, 1, 0, 1, 0, 1, 1, 0, 1, 0});
  TensorDataset data({{{"x", heard}}, Tensor::of<int64_t>({2, 2}, {1, 1, 1, 1})});
  CHECK(evaluate(model, data, {.loss = ctc}).accuracy == 0.5);
}

TEST_CASE("Masks are scored by their intersection over union", "[api][losses]") {
  TensorDataset masks(
      {{{"x", Tensor::of<float>({1, 1, 2, 2}, {1, 1, -1, -1})}}, Tensor::of<uint8_t>({1, 1, 2, 2}, {1, 0, 1, 0})});
  CHECK(evaluate(shifted_scores({1, 2, 2}).model(), masks).iou.value_or(0) == Approx(1.0 / 3));
  const Tensor scores = Tensor::of<float>({1, 2, 2, 2}, {1, 1, 1, 0, 0, 0, 0, 1});
  TensorDataset classes({{{"x", scores}}, Tensor::of<int64_t>({1, 2, 2}, {0, 0, 1, 1})});
  CHECK(evaluate(shifted_scores({2, 2, 2}).model(), classes).iou.value_or(0) == Approx((2.0 / 3 + 0.5) / 2));
  TensorDataset rows(separable_examples(4));
  CHECK_FALSE(evaluate(perceptron().model(), rows).iou);
}

TEST_CASE("An evaluation gives its errors beside those of guessing", "[api][losses]") {
  const auto evaluated = [](const Shape& shape, const Tensor& labels, int64_t batch_size) {
    TensorDataset data({{{"x", Tensor::of<float>(shape, {1, 2, 3, 4, 5, 6})}}, labels});
    return evaluate(shifted_scores({shape.begin() + 1, shape.end()}).model(), data, {.batch_size = batch_size});
  };
  const int64_t batch_size = GENERATE(2, 16);
  const Evaluation numbers = evaluated({3, 2}, Tensor::of<float>({3, 2}, {1, 10, 3, 13, 2, 16}), batch_size);
  CHECK(numbers.rmse.value_or(0) == Approx(std::sqrt((64 + 81 + 9 + 100) / 6.0)));
  CHECK(numbers.mae.value_or(0) == Approx((8 + 9 + 3 + 10) / 6.0));
  CHECK(numbers.guess_rmse.value_or(0) == Approx(std::sqrt((2 + 18) / 6.0)));
  CHECK_FALSE(numbers.guess_accuracy);

  const Evaluation channels =
      evaluated({1, 2, 1, 3}, Tensor::of<float>({1, 2, 1, 3}, {1, 3, 2, 10, 13, 16}), batch_size);
  CHECK(channels.guess_rmse.value_or(0) == Approx(std::sqrt((2 + 18) / 6.0)));

  const Evaluation classes = evaluated({3, 2}, Tensor::of<int64_t>({3}, {0, 1, 0}), batch_size);
  CHECK(classes.guess_accuracy.value_or(0) == Approx(2.0 / 3));
  CHECK_FALSE(classes.rmse);
}

/// As an exporter writes a layer that has not learnt yet: equal tensors are stored once.
Model normalizing_model(bool drops_out) {
  return OnnxBuilder()
      .input("x", {-1, 6})
      .weight("w0", noise({6, 6}, 3))
      .weight("gain", Tensor::of({6}, std::vector<float>(6, 1)))
      .weight("bias", Tensor(DType::Float32, {6}))
      .weight("mean", noise({6}, 4))
      .weight("w", noise({6, 3}, 2))
      .node("Identity", "gain", "variance")
      .node("MatMul", "x w0", "features")
      .node("BatchNormalization", "features gain bias mean variance", "normal")
      .node(drops_out ? "Dropout" : "Identity", "normal", "kept")
      .node("MatMul", "kept w", "y")
      .output("y", {-1, 3})
      .model();
}

TEST_CASE("Train mode moves the statistics, which are saved", "[api][losses][mode]") {
  TrainOptions options = plain_sgd(0);
  options.train_mode = true;
  options.train.pattern = "^w$";
  const Model model = normalizing_model(false);
  Trainer trainer(model, options);
  const Batch batch = separable_examples(8);
  for (int step = 0; step < 200; ++step) trainer.step(batch);

  // The statistics have become the batch's, but for the unbiased variance; and a skipped step leaves them.
  Batch broken = batch;
  broken.inputs.begin()->second = Tensor::of({8, 6}, std::vector<float>(48, 3e38F));
  CHECK(trainer.step(broken).skipped);
  const Tensor by_batch = Runner(trainer.model()).run(batch.inputs).at("y");
  const Tensor scaled = by_batch.clone();
  for (float& score : scaled.values<float>()) score *= std::sqrt(8.0F / 7);
  TensorDataset normalised({{{"x", scaled}}, batch.labels});
  CHECK(evaluate(shifted_scores({3}).model(), normalised).loss == Approx(trainer.step(batch).loss).epsilon(1e-4));
  CHECK(distance(trainer.model().weight("gain"), model.weight("gain")) == 0);

  const Folder folder;
  trainer.save_model(folder / "tuned.onnx");
  trainer.save_adapter(folder / "adapter");
  const Tensor want = trainer.run(batch.inputs).at("y");
  CHECK(distance(Runner(Model::load(folder / "tuned.onnx")).run(batch.inputs).at("y"), want) < 1e-5);
  CHECK(distance(Runner(model.with_adapter(folder / "adapter")).run(batch.inputs).at("y"), want) < 1e-5);
}

TEST_CASE("A run in train mode has the same bits after a resume, at any thread count, and with the cache",
          "[api][losses][mode]") {
  const Model model = normalizing_model(true);
  TensorDataset data(separable_examples(20));
  TrainOptions options{.batch_size = 8,
                       .steps = 9,
                       .train = {.pattern = "^w$"},
                       .cache_frozen_prefix = false,
                       .threads = 1,
                       .train_mode = true};
  Trainer undisturbed(model, options);
  undisturbed.fit(data);

  const Folder folder;
  options.checkpoint_directory = folder / "run";
  options.cache_frozen_prefix = true;
  options.threads = 3;
  int64_t done = 0;
  const FitCallbacks stop_at_four{.on_step = [&](const StepReport& report) { done = report.step; },
                                  .cancelled = [&] { return done == 4; }};
  REQUIRE(Trainer(model, options).fit(data, nullptr, stop_at_four).end == FitEnd::Cancelled);
  Trainer resumed(model, options);
  resumed.fit(data);
  const Tensors inputs = separable_examples(4).inputs;
  CHECK(distance(resumed.run(inputs).at("y"), undisturbed.run(inputs).at("y")) == 0);

  options.train_mode = false;
  CHECK_THROWS_WITH(Trainer(model, options).fit(data), mentions("another recipe"));
}

TEST_CASE("Dropout's mask changes with the step and the seed, but not with micro-batches", "[api][losses][mode]") {
  const auto losses = [](int64_t batch, uint64_t seed) {
    const Model model =
        shifted_scores({6}, batch).node("Dropout", "y", "dropped").output("dropped", {batch, 6}).model();
    TrainOptions options = shift_by({.output = "dropped"});
    options.learning_rate = 0;
    options.train_mode = true;
    options.seed = seed;
    Trainer trainer(model, options);
    const double first = trainer.step(separable_examples(8)).loss;
    return std::pair(first, trainer.step(separable_examples(8)).loss);
  };
  const auto [first, second] = losses(-1, 0);
  CHECK(first != Approx(second));
  CHECK(first != Approx(losses(-1, 1).first));
  CHECK(second == Approx(losses(3, 0).second));
}

}  // namespace
}  // namespace regio::test
