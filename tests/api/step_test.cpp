// Losses, optimisers and schedules, against their definitions.
#include <cmath>
#include <numbers>

#include "tests/api/models.hpp"
#include "tests/support/catch.hpp"

using namespace regio;
using namespace regio::test;

namespace {

using Numbers = std::vector<double>;

/// y = x + b with b = 0 at first: the input is the scores, and one SGD step at rate 1 leaves minus b's gradient.
Model biased_scores(const Shape& shape, const Shape& bias, const std::string& activation = "Identity") {
  OnnxBuilder builder;
  builder.input("x", shape).output("y", shape).weight("b", Tensor(DType::Float32, bias));
  return builder.node("Add", "x b", "scores").node(activation, "scores", "y").model();
}

/// PyTorch's cross_entropy over rows of `classes` scores.
double reference_cross_entropy(const Numbers& scores, const std::vector<int64_t>& labels, const LossOptions& options) {
  const size_t classes = scores.size() / labels.size();
  const auto weight = [&](size_t k) { return options.class_weights.empty() ? 1 : options.class_weights[k]; };
  double loss = 0;
  double total = 0;
  for (size_t row = 0; row < labels.size(); ++row) {
    if (labels[row] == options.ignore_index) continue;
    double partition = 0;
    for (size_t k = 0; k < classes; ++k) partition += std::exp(scores[row * classes + k]);
    for (size_t k = 0; k < classes; ++k) {
      const double share = (k == labels[row] ? 1 - options.label_smoothing : 0) + options.label_smoothing / classes;
      loss += share * weight(k) * (std::log(partition) - scores[row * classes + k]);
    }
    total += weight(labels[row]);
  }
  return loss / total;
}

/// Checks a step's loss, and its gradient against central differences of `loss` in the bias of the last axis.
void check_loss(const Model& model, const LossOptions& loss_options, const Batch& batch,
                const std::function<double(const Numbers&)>& loss) {
  TrainOptions options = plain_sgd(1);
  options.loss = loss_options;
  options.train.pattern = "b";
  Trainer trainer(model, options);
  const Numbers scores = batch.inputs.at("x").to_vector<double>();
  TensorDataset data(batch);
  CHECK(evaluate(model, data, {loss_options, 3}).loss == Approx(loss(scores)).epsilon(1e-5));
  CHECK(trainer.step(batch).loss == Approx(loss(scores)).epsilon(1e-5));
  const Numbers moved = trainer.weight("b").to_vector<double>();
  for (size_t k = 0; k < moved.size(); ++k) {
    const auto shifted = [&](double shift) {
      Numbers values = scores;
      for (size_t i = k; i < values.size(); i += moved.size()) values[i] += shift;
      return loss(values);
    };
    CHECK(-moved[k] == Approx((shifted(1e-5) - shifted(-1e-5)) / 2e-5).margin(1e-5));
  }
}

}  // namespace

TEST_CASE("Cross-entropy has PyTorch's smoothing, class weights and ignored labels", "[api][loss]") {
  const LossOptions options{.label_smoothing = GENERATE(0.0, 0.2),
                            .class_weights = GENERATE(Numbers{}, Numbers{1, 3, 0.5})};
  const std::vector<int64_t> labels{0, 2, -100, 1, 1, 2, -100, 0};
  const auto loss = [&](const Numbers& scores) { return reference_cross_entropy(scores, labels, options); };
  for (const char* activation : {"Identity", "Softmax", "LogSoftmax"}) {
    check_loss(biased_scores({-1, 3}, {3}, activation), options,
               {{{"x", noise({8, 3}, 1, 4)}}, Tensor::of({8}, labels)}, loss);
  }
  check_loss(biased_scores({-1, 2, 3}, {3}), options, {{{"x", noise({4, 2, 3}, 1, 4)}}, Tensor::of({4, 2}, labels)},
             loss);
}

TEST_CASE("Cross-entropy finds an image's classes on axis 1, and bears a score of minus infinity", "[api][loss]") {
  const Tensor scores = Tensor::of<float>({1, 2, 1, 2}, {0, 1, -INFINITY, 3});
  Trainer trainer(biased_scores({-1, 2, 1, 2}, {2, 1, 1}), {.train = {.pattern = "b"}});
  const StepReport report = trainer.step({{{"x", scores}}, Tensor::of<int64_t>({1, 1, 2}, {0, 0})});
  CHECK(!report.skipped);
  CHECK(report.loss == Approx(std::log(1 + std::exp(2.0)) / 2));
}

TEST_CASE("MSE and binary cross-entropy are means over all elements", "[api][loss]") {
  const Tensor targets = Tensor::of<float>({4, 2}, {0, 1, 1, 1, 0.25, 0, 1, 0});
  const Batch batch{{{"x", noise({4, 2}, 1, 30)}}, targets};
  const auto mean_of = [&](const std::function<double(double, double)>& term) {
    return [&targets, term](const Numbers& scores) {
      double total = 0;
      for (size_t i = 0; i < scores.size(); ++i) total += term(scores[i], targets.values<float>()[i]);
      return total / scores.size();
    };
  };
  const auto binary =
      mean_of([](double x, double t) { return t * std::log1p(std::exp(-x)) + (1 - t) * std::log1p(std::exp(x)); });
  check_loss(biased_scores({-1, 2}, {2}), {}, batch, mean_of([](double x, double t) { return (x - t) * (x - t); }));
  check_loss(biased_scores({-1, 2}, {2}, "Sigmoid"), {}, batch, binary);
  check_loss(biased_scores({-1, 2}, {2}), {Loss::BinaryCrossEntropy}, batch, binary);
}

TEST_CASE("A lone logit with class numbers is a binary classifier", "[api][loss]") {
  TensorDataset data({{{"x", Tensor::of<float>({4, 1}, {2, -1, 3, -4})}}, Tensor::of<uint8_t>({4}, {1, 1, 0, 0})});
  const Evaluation result = evaluate(biased_scores({-1, 1}, {1}), data);
  const auto softplus = [](double x) { return std::log1p(std::exp(x)); };
  CHECK(result.loss == Approx((softplus(-2) + softplus(1) + softplus(3) + softplus(-4)) / 4));
  CHECK(result.accuracy == 0.5);
  REQUIRE(result.classes.size() == 2);
  CHECK(result.classes[1].correct == 1);
}

TEST_CASE("The optimisers follow PyTorch's equations, with decay and clipping", "[api][optimizer]") {
  const bool adam = GENERATE(false, true);
  const double clip = GENERATE(0.0, 0.7);
  TrainOptions options = plain_sgd(0.05);
  options.optimizer = adam ? Optimizer::AdamW : Optimizer::Sgd;
  options.momentum = adam ? 0 : 0.9;
  options.weight_decay = 0.1;
  options.clip_norm = clip;
  Trainer trainer(biased_scores({-1, 2}, {2}), options);
  Numbers weight{1, -2};
  Numbers mean(2);
  Numbers square(2);
  trainer.set_weight("b", Tensor::of({2}, weight));
  for (uint32_t step = 1; step <= 6; ++step) {
    const Tensor arriving = noise({1, 2}, step);
    const Numbers gradient = arriving.to_vector<double>();
    const double norm = std::hypot(gradient[0], gradient[1]);
    CHECK(trainer.step({{"x", noise({1, 2}, 9)}}, {{"y", arriving}}).gradient_norm == Approx(norm));
    for (size_t k = 0; k < 2; ++k) {
      const double g = gradient[k] * (clip > 0 ? std::min(1.0, clip / (norm + 1e-6)) : 1);
      mean[k] = 0.9 * mean[k] + (adam ? 0.1 * g : g + 0.1 * weight[k]);
      square[k] = 0.999 * square[k] + 0.001 * g * g;
      const double corrected =
          mean[k] / (1 - std::pow(0.9, step)) / (std::sqrt(square[k] / (1 - std::pow(0.999, step))) + 1e-8);
      weight[k] -= 0.05 * (adam ? corrected + 0.1 * weight[k] : mean[k]);
    }
  }
  CHECK(distance(trainer.weight("b"), Tensor::of({2}, weight)) < 1e-6);
}

TEST_CASE("Schedules warm up and then fall", "[api][optimizer]") {
  const auto rates = [](Schedule schedule, std::optional<int64_t> warmup, int64_t steps) {
    Trainer trainer(perceptron().model(),
                    {.learning_rate = 1e-3, .schedule = schedule, .warmup_steps = warmup, .steps = steps});
    Numbers all(steps);
    for (double& rate : all) rate = std::round(trainer.step(separable_examples(2)).learning_rate * 1e5) / 100;
    if (schedule != Schedule::Constant) CHECK_THROWS_WITH(trainer.step(separable_examples(2)), mentions("are over"));
    return all;
  };
  CHECK(rates(Schedule::Constant, {}, 2) == Numbers{1, 1});
  CHECK(rates(Schedule::Linear, 2, 6) == Numbers{0.5, 1, 1, 0.75, 0.5, 0.25});
  CHECK(rates(Schedule::Cosine, {}, 3) == Numbers{1, 0.75, 0.25});
  CHECK(rates(Schedule::Auto, {}, 20)[0] == 0.5);
}

TEST_CASE("A step that is not finite, or is cancelled at any point, changes nothing", "[api][step]") {
  const Model model = perceptron(GENERATE(-1, 1)).model();
  const Batch batch = separable_examples(4);
  Trainer disturbed(model, {.threads = 1});
  Trainer calm(model, {.threads = 1});
  disturbed.step(batch);
  Batch poisoned = separable_examples(4);
  poisoned.inputs["x"].values<float>()[7] = NAN;
  CHECK(disturbed.step(poisoned).skipped);
  int cancels = 0;
  for (bool done = false; !done;) {
    try {
      disturbed.step(batch, [asked = 0, cancels]() mutable { return asked++ == cancels; });
      done = true;
    } catch (const Error& error) {
      REQUIRE(error.kind() == ErrorKind::Cancelled);
      ++cancels;
    }
  }
  CHECK(cancels > 3);
  calm.step(batch);
  calm.step(batch);
  CHECK(distance(disturbed, calm) == 0);
}

TEST_CASE("A file with a fixed batch trains as one that takes any", "[api][step]") {
  TrainOptions options = plain_sgd();
  options.momentum = 0.9;
  options.loss.class_weights = {1, 2, 3};
  Trainer whole(perceptron().model(), options);
  Trainer in_parts(perceptron(GENERATE(1, 3, 8)).model(), options);
  for (const int64_t rows : {7, 2, 7}) {
    const Batch batch = separable_examples(rows);
    CHECK(in_parts.step(batch).loss == Approx(whole.step(batch).loss).epsilon(1e-5));
    const Tensors arriving{{"y", noise({rows, 3}, 5, 0.1)}};
    whole.step(batch.inputs, arriving);
    in_parts.step(batch.inputs, arriving);
  }
  CHECK(distance(whole, in_parts) < 1e-5);
}

TEST_CASE("Training gives the same bits at any thread count", "[api][step]") {
  const Model model = convolutional(24, 16).model();
  Trainer one(model, {.threads = 1});
  Trainer three(model, {.threads = 3});
  for (Trainer* trainer : {&one, &three, &one, &three}) trainer->step(image_examples(6, 24));
  CHECK(distance(one, three) == 0);
}

TEST_CASE("16-bit weights train in float32 and are saved in their own type", "[api][step]") {
  const Folder folder;
  OnnxBuilder builder;
  builder.input("x", {-1, 2}, DType::Float16).output("y", {-1, 2}, DType::Float16).node("Add", "x b", "y");
  Trainer trainer(builder.weight("b", Tensor::of<float>({2}, {1, 1.5}).cast(DType::Float16)).model(), plain_sgd(1e-4));
  const Tensors x{{"x", noise({1, 2}, 1)}};
  // Each of these is below half a float16's spacing.
  for (int step = 0; step < 100; ++step) trainer.step(x, {{"y", Tensor::of<float>({1, 2}, {-1, 0})}});
  trainer.save_model(folder / "tuned.onnx");
  const Tensor saved = Model::load(folder / "tuned.onnx").weight("b");
  CHECK(saved.dtype() == DType::Float16);
  CHECK(distance(saved, Tensor::of<float>({2}, {1.01, 1.5})) < 5e-4);

  trainer.set_weight("b", Tensor::of<float>({2}, {1e6, 0}));
  CHECK_THROWS_WITH(trainer.save_model(folder / "tuned.onnx"), mentions("\"b\""));
  trainer.set_weight("b", Tensor::of<float>({2}, {NAN, 0}));
  CHECK_THROWS_WITH(trainer.save_model(folder / "tuned.onnx"), mentions("not finite"));
  CHECK(distance(Model::load(folder / "tuned.onnx").weight("b"), saved) == 0);
}

TEST_CASE("A weight that only chooses stays as it is, while the rest trains", "[api][step]") {
  const int64_t rows_in_file = GENERATE(-1, 2);  // the second adds up micro-batches
  const Tensor chooser = noise({6, 3}, 1);
  const Tensor scorer = noise({6, 3}, 2);
  const Model model = OnnxBuilder()
                          .input("x", {rows_in_file, 6})
                          .output("y", {rows_in_file, 3})
                          .weight("chooser", chooser)
                          .weight("scorer", scorer)
                          .node("MatMul", "x chooser", "votes")
                          .node("ArgMax", "votes", "winner", {{"axis", {1}}})
                          .node("Cast", "winner", "gain", {{"to", {1}}})
                          .node("MatMul", "x scorer", "scores")
                          .node("Mul", "scores gain", "y")
                          .model();
  TrainOptions options = plain_sgd();
  options.weight_decay = 0.1;
  Trainer trainer(model, options);
  trainer.step(separable_examples(4));
  CHECK(trainer.weight("chooser").to_vector<float>() == chooser.to_vector<float>());
  CHECK(trainer.weight("scorer").to_vector<float>() != scorer.to_vector<float>());
}
