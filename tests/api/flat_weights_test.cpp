// Flat weights and deltas, as a fleet exchanges them.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/api/models.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

using Floats = std::vector<float>;

Floats flat_of(const Trainer& trainer) { return trainer.flat_weights().to_vector<float>(); }

double length_of(const Tensor& vector) {
  const std::vector<double> values = vector.to_vector<double>();
  return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
}

Floats after_round(Trainer& trainer, const Floats& start) {
  TensorDataset data(perceptron().model(), separable_examples(40));
  trainer.set_flat_weights(start);
  trainer.fit(data);
  return flat_of(trainer);
}

TEST_CASE("Flat weights are row-major and in the order of their names", "[api][flat]") {
  Trainer trainer(convolutional(6, 4).model(), plain_sgd());
  trainer.step(image_examples(4, 6));  // which lays the filters out anew
  const Floats given = noise({trainer.flat_size()}, 1).to_vector<float>();
  trainer.set_flat_weights(given);
  Floats joined;
  for (const std::string& name : trainer.weight_names()) {
    const Floats part = trainer.weight(name).to_vector<float>();
    joined.insert(joined.end(), part.begin(), part.end());
  }
  CHECK(std::ranges::is_sorted(trainer.weight_names()));
  CHECK(joined == given);
  CHECK(flat_of(trainer) == given);
}

TEST_CASE("Bad flat weights are refused, and change nothing", "[api][flat]") {
  Trainer trainer(perceptron().model(), plain_sgd());
  const Floats before = flat_of(trainer);
  Floats bad(before.size(), 1);
  bad.back() = NAN;
  CHECK_THROWS_WITH(trainer.set_flat_weights(bad), mentions("value 82 of the given weights is not finite"));
  CHECK_THROWS_WITH(trainer.flat_delta(bad), mentions("not finite"));
  CHECK_THROWS_WITH(trainer.set_flat_weights(Floats(5)), mentions("5 flat weights were given, but 83"));
  CHECK(flat_of(trainer) == before);
  const Folder folder;
  Trainer resuming(perceptron().model(), {.checkpoint_directory = folder / "run"});
  CHECK_THROWS_WITH(resuming.set_flat_weights(before), mentions("checkpoint_directory"));
}

TEST_CASE("A round depends on its weights, and not on the rounds before it", "[api][flat]") {
  const TrainOptions options{.steps = 6, .lora = {.rank = 2}, .validation_split = 0.25};
  Trainer veteran(perceptron().model(), options);
  Trainer newcomer(perceptron().model(), options);
  CHECK(flat_of(veteran) == flat_of(newcomer));
  const Floats second = after_round(veteran, flat_of(veteran));
  const Floats third = after_round(veteran, second);
  CHECK(third != second);
  CHECK(after_round(newcomer, second) == third);
}

TEST_CASE("Rounds that are shorter than an epoch draw other examples", "[api][flat]") {
  TrainOptions options = plain_sgd();
  options.steps = 1;
  options.batch_size = 4;
  Trainer trainer(perceptron().model(), options);
  Floats start = flat_of(trainer);
  const Tensor first = Tensor::of({trainer.flat_size()}, after_round(trainer, start));
  start[0] += 1e-6F;
  CHECK(distance(Tensor::of({trainer.flat_size()}, after_round(trainer, start)), first) > 1e-3);
}

TEST_CASE("The default recipe for a new head starts from the weights that were set", "[api][flat]") {
  Trainer trainer(perceptron().model(), {.head_classes = 4});
  const Tensor given = noise({trainer.flat_size()}, 1);
  trainer.set_flat_weights(given.values<float>());
  const Folder folder;
  trainer.save_checkpoint(folder / "run");
  Trainer restored(perceptron().model(), {.head_classes = 4});
  REQUIRE(restored.load_checkpoint(folder / "run"));

  const Batch batch = separable_examples(16);
  TensorDataset data(perceptron().model(), batch);
  const double expected = trainer.evaluate(data).loss;
  for (Trainer* each : {&trainer, &restored}) {
    std::vector<double> losses;
    each->fit(data, nullptr, {.on_step = [&](const StepReport& report) { losses.push_back(report.loss); }});
    CHECK(std::abs(losses.at(0) - expected) < 1e-5);
  }
  CHECK(flat_of(restored) == flat_of(trainer));
}

TEST_CASE("A delta is clipped only if it is too long", "[api][flat]") {
  Trainer trainer(perceptron().model(), plain_sgd());
  const Floats start = flat_of(trainer);
  Floats moved = after_round(trainer, start);
  std::ranges::transform(moved, start, moved.begin(), std::minus());
  const double length = length_of(trainer.flat_delta(start));
  CHECK(trainer.flat_delta(start).to_vector<float>() == moved);
  CHECK(trainer.flat_delta(start, 2 * length).to_vector<float>() == moved);
  const float share = GENERATE(0.9F, 0.3F, 0.01F);
  for (float& value : moved) value *= share;
  const Tensor clipped = trainer.flat_delta(start, share * length);
  CHECK(length_of(clipped) <= share * length);
  CHECK(distance(clipped, Tensor::of({trainer.flat_size()}, moved)) < 1e-6);
}

TEST_CASE("Noise is normal, and new each time", "[api][flat]") {
  OnnxBuilder wide = OnnxBuilder().input("x", {-1, 200}).output("y", {-1, 200}).weight("w", noise({200, 200}, 1));
  const Trainer trainer(wide.node("MatMul", "x w", "y").model(), {});
  const Floats start = flat_of(trainer);
  const Floats drawn = trainer.flat_delta(start, 4, 0.5).to_vector<float>();
  const auto mean_of = [&](const auto& function) {
    return std::transform_reduce(drawn.begin(), drawn.end(), 0.0, std::plus(), function) / 40000;
  };
  // Each bound is over seven standard errors.
  CHECK(std::abs(mean_of([](double x) { return x; })) < 0.08);
  CHECK(std::abs(mean_of([](double x) { return x * x; }) - 4) < 0.2);
  CHECK(std::abs(mean_of([](double x) { return std::abs(x) < 2 ? 1.0 : 0.0; }) - 0.6827) < 0.02);
  CHECK(trainer.flat_delta(start, 4, 0.5).to_vector<float>() != drawn);
  CHECK(flat_of(trainer) == start);
  CHECK_THROWS_WITH(trainer.flat_delta(start, 0, 1), mentions("noise needs a clipping norm"));
  CHECK_THROWS_WITH(trainer.flat_delta(start, NAN), mentions("must be finite"));
  CHECK_THROWS_WITH(trainer.flat_delta(start, -1), mentions("at least 0"));
}

TEST_CASE("Running statistics follow the weights, and take no noise", "[api][flat]") {
  OnnxBuilder model = OnnxBuilder().input("x", {-1, 2}).output("y", {-1, 2});
  model.weight("scale", Tensor::of<float>({2}, {1, 2})).weight("shift", Tensor::of<float>({2}, {3, 4}));
  model.weight("mean", Tensor::of<float>({2}, {5, 6})).weight("variance", Tensor::of<float>({2}, {7, 8}));
  model.node("BatchNormalization", "x scale shift mean variance", "y");
  const Trainer trainer(model.model(), {.train_mode = true});
  CHECK(flat_of(trainer) == Floats{1, 2, 3, 4, 5, 6, 7, 8});
  CHECK_THROWS_WITH(trainer.flat_delta(flat_of(trainer), 1, 1), mentions("running variance"));
}

}  // namespace
}  // namespace regio::test
