// What comes into a fine-tune and what goes out: batch axes, guessed sizes, and results that must be sound.
#include <cmath>

#include "regio/options.hpp"
#include "tests/api/models.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

/// y = (x + the first of two states) w * gain. The state has its examples on axis 1, and the gain has no batch axis.
Model stateful_classifier(int64_t batch, const Shape& gain) {
  OnnxBuilder builder;
  builder.input("gain", gain).input("x", {batch, 6}).input("state", {2, batch, 6}).output("y", {batch, 3});
  builder.weight("w", noise({6, 3}, 1)).weight("zero", Tensor::of<int64_t>({}, {0}));
  builder.node("Gather", "state zero", "first").node("Add", "x first", "sum").node("MatMul", "sum w", "scores");
  return builder.node("Mul", "scores gain", "y").model();
}

/// y = x / |x| w, which is NaN for a row of zeros.
Model normalising_classifier() {
  OnnxBuilder builder;
  builder.input("x", {-1, 6}).output("y", {-1, 3}).weight("w", noise({6, 3}, 1));
  builder.node("Abs", "x", "size").node("Div", "x size", "unit").node("MatMul", "unit w", "y");
  return builder.model();
}

TEST_CASE("Inputs without a batch axis serve every example, and others are cut along theirs", "[api][batch]") {
  const int64_t rows = GENERATE(2, 3, 7);  // two of which are also the extents of other axes
  const auto [fixed, gain_shape] = GENERATE(table<int64_t, Shape>({{-1, {}}, {-1, {3}}, {4, {}}}));
  const Model model = stateful_classifier(fixed, gain_shape);
  CHECK(!model.inputs()[0].batch_axis);
  CHECK(model.inputs()[2].batch_axis == 1);

  const Batch plain = separable_examples(rows);
  const Tensor state = noise({2, rows, 6}, 5);
  const Tensor gain = Tensor::of(gain_shape, std::vector<float>(element_count(gain_shape), 1));
  TensorDataset data(model, {{{"gain", gain}, {"x", plain.inputs.at("x")}, {"state", state}}, plain.labels});
  const Tensor sum = plain.inputs.at("x").clone();
  for (int64_t i = 0; i < sum.size(); ++i) sum.values<float>()[i] += state.values<float>()[i];
  TensorDataset summed({{{"x", sum}}, plain.labels});

  OnnxBuilder linear;
  linear.input("x", {-1, 6}).output("y", {-1, 3}).weight("w", noise({6, 3}, 1)).node("MatMul", "x w", "y");
  TrainOptions options = plain_sgd();
  options.batch_size = 5;
  options.epochs = 2;
  Trainer trainer(model, options);
  Trainer reference(linear.model(), options);
  trainer.fit(data);
  reference.fit(summed);
  CHECK(distance(trainer, reference) < 1e-6);
  CHECK(trainer.evaluate(data).loss == Approx(reference.evaluate(summed).loss).epsilon(1e-5));
  CHECK(inspect(model).train_blockers.empty());
}

TEST_CASE("A size that inspect guessed is no blocker", "[api][batch]") {
  const auto inspect_window = [](int64_t taps) {
    OnnxBuilder builder;
    builder.input("x", {-1, 1, -1}).output("y", {-1, 3, 1}).weight("w", noise({3, 1, taps}, 1));
    return inspect(builder.node("Conv", "x w", "c").node("GlobalAveragePool", "c", "y").model());
  };
  const Inspection found = inspect_window(400);
  CHECK(found.run_blockers.empty());
  CHECK(found.forward_flops > 0);
  const Inspection unknown = inspect_window(20'000);
  CHECK(unknown.run_blockers.empty());
  CHECK(unknown.train_blockers.empty());
  CHECK_THAT(unknown.notes.back(), mentions("InspectOptions::data"));
}

TEST_CASE("A batch size that the graph has baked in does not stop the prefix cache", "[api][batch]") {
  const int64_t baked = GENERATE(1, 4);
  OnnxBuilder builder;
  builder.input("x", {-1, 2, 3}).output("y", {-1, 3}).weight("shape", Tensor::of<int64_t>({2}, {baked, 6}));
  builder.weight("w1", noise({6, 64}, 1)).weight("w2", noise({64, 3}, 2));
  builder.node("Reshape", "x shape", "flat").node("MatMul", "flat w1", "h").node("Relu", "h", "r");
  const Model model = builder.node("MatMul", "r w2", "y").model();
  TensorDataset data({{{"x", noise({8, 2, 3}, 3)}}, separable_examples(8).labels});
  TrainOptions options{.batch_size = baked, .epochs = 2, .train = {.head = true}};
  Trainer cached(model, options);
  options.cache_frozen_prefix = false;
  Trainer plain(model, options);
  cached.fit(data);
  plain.fit(data);
  CHECK(distance(cached, plain) < 1e-6);
}

TEST_CASE("The tuned model knows which output was trained", "[api][result]") {
  OnnxBuilder builder;
  builder.input("x", {-1, 6}).output("embedding", {-1, 8}).output("logits", {-1, 3});
  builder.weight("w1", noise({6, 8}, 1)).weight("w2", noise({8, 3}, 2));
  const Model model = builder.node("MatMul", "x w1", "embedding").node("MatMul", "embedding w2", "logits").model();
  CHECK(model.scored_output() == "embedding");
  TensorDataset data(separable_examples(8));
  Trainer trainer(model, {.loss = {.output = "logits"}, .steps = 2});
  trainer.fit(data);
  CHECK(trainer.model().scored_output() == "logits");
  CHECK(evaluate(trainer.model(), data).loss == Approx(trainer.evaluate(data).loss));
}

TEST_CASE("The last update is checked, and divergence names the first node that was not finite", "[api][result]") {
  OnnxBuilder builder;
  builder.input("x", {-1, 1}).output("y", {-1, 1}).weight("w", Tensor::of<float>({1, 1}, {1}));
  builder.node("MatMul", "x w", "h").node("Exp", "h", "e").node("Neg", "e", "y");
  TrainOptions options = plain_sgd(1);
  options.steps = GENERATE(1, 20);
  TensorDataset data({{{"x", Tensor::of<float>({1, 1}, {1})}}, Tensor::of<float>({1, 1}, {-1000})});
  CHECK_THROWS_WITH(Trainer(builder.model(), options).fit(data), mentions("diverged") && mentions("(Exp)"));
}

TEST_CASE("A gradient that is not finite is traced to its node", "[api][result]") {
  OnnxBuilder builder;
  builder.input("x", {-1, 1}).output("y", {-1, 1}).weight("w", Tensor::of<float>({1, 1}, {0}));
  builder.node("MatMul", "x w", "h").node("Sqrt", "h", "r").node("Neg", "r", "y");
  TensorDataset data({{{"x", Tensor::of<float>({1, 1}, {1})}}, Tensor::of<float>({1, 1}, {1})});
  for (const TrainOptions& solved_or_stepped : {TrainOptions(), TrainOptions{.learning_rate = 0.001}})
    CHECK_THROWS_WITH(Trainer(builder.model(), solved_or_stepped).fit(data),
                      mentions("the gradient of") && mentions("(Sqrt)"));
}

TEST_CASE("An example that gives NaN in validation or evaluation is named", "[api][result]") {
  TensorDataset sound(separable_examples(8));
  Batch batch = separable_examples(40);
  batch.inputs["x"].values<float>()[37 * 6] = 0;
  TensorDataset unsound(batch);
  const Model model = normalising_classifier();
  CHECK_THROWS_WITH(evaluate(model, unsound), mentions("row 37:") && mentions("(Div)"));
  CHECK_THROWS_WITH(Trainer(model, {}).fit(sound, &unsound), mentions("row 37:"));
}

TEST_CASE("The final figures are those of the weights as they are saved", "[api][result]") {
  const Folder folder;
  OnnxBuilder builder;
  builder.input("x", {-1, 1}).output("y", {-1, 1}).weight("w", Tensor::of<float>({1, 1}, {1}).cast(DType::BFloat16));
  builder.node("Cast", "w", "wide", {{"to", {1}}}).node("MatMul", "x wide", "y");
  // The best weight lies between 1 and the next bfloat16, and nearer to 1.
  TensorDataset data({{{"x", Tensor::of<float>({1, 1}, {1})}}, Tensor::of<float>({1, 1}, {1.003})});
  TrainOptions options = plain_sgd(0.4);
  options.steps = 3;
  Trainer trainer(builder.model(), options);
  const FitResult result = trainer.fit(data, &data);
  trainer.save_model(folder / "tuned.onnx");
  CHECK(result.after.value().loss == Approx(0.003 * 0.003).epsilon(1e-3));
  CHECK(result.after.value().loss == evaluate(Model::load(folder / "tuned.onnx"), data).loss);
}

TEST_CASE("Each API has its own names for the options in a message", "[api][options]") {
  const std::string message = "set Lora::rank, not Lora::ranks, or TrainOptions::checkpoint_every";
  CHECK(with_options_as(OptionStyle::Flag, message) == "set --lora, not Lora::ranks, or --checkpoint-every");
  CHECK(with_options_as(OptionStyle::Name, message) == "set lora_rank, not Lora::ranks, or checkpoint_every");
}

}  // namespace
}  // namespace regio::test
