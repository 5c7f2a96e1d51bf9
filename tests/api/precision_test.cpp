// Which work is in mixed precision, and which stays in float32.
#include <algorithm>
#include <cmath>

#include "tests/api/models.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

constexpr int64_t kWide = 256;
constexpr int64_t kWideRows = 128;

/// x -> two products that are large enough to round -> a head -> y [batch, 3].
Model wide_model() {
  OnnxBuilder builder;
  builder.input("x", {-1, kWide}).output("y", {-1, 3});
  builder.weight("w1", noise({kWide, kWide}, 2, 0.1)).weight("w2", noise({kWide, kWide}, 3, 0.1));
  builder.weight("head", noise({kWide, 3}, 4, 0.1));
  builder.node("MatMul", "x w1", "a").node("Tanh", "a", "b").node("MatMul", "b w2", "c").node("Tanh", "c", "d");
  return builder.node("MatMul", "d head", "y").model();
}

Batch wide_examples(uint32_t seed = 1) {
  return {{{"x", noise({kWideRows, kWide}, seed)}}, separable_examples(kWideRows).labels};
}

/// Some ARM processors have no narrower product, so that both precisions may give the same bits.
bool processor_rounds() {
  const auto rounds = [](const CommandProfile& command) { return command.runner.find("16") != std::string::npos; };
  static const bool found = std::ranges::any_of(
      Runner(wide_model(), {.precision = Precision::Mixed}).profile(wide_examples().inputs, 1), rounds);
  return found;
}

/// Of a result in mixed precision from that in float32, where `size` is that of the result.
void check_rounding(double error, double size) {
  if (processor_rounds()) CHECK(error > 0);
  CHECK(error < 0.02 * size);
}

void check_rounding(const Tensor& mixed, const Tensor& exact) {
  check_rounding(distance(mixed, exact), distance(exact, Tensor(DType::Float32, exact.shape())));
}

TEST_CASE("Inference is in float32, unless mixed precision is asked for", "[api][precision]") {
#ifdef __x86_64__
  REQUIRE(processor_rounds());
#endif
  const Model model = wide_model();
  const Tensors inputs = wide_examples().inputs;
  Runner exact(model);
  Runner mixed(model, {.precision = Precision::Mixed});
  check_rounding(mixed.run(inputs).at("y"), exact.run(inputs).at("y"));
  const Tensors arriving{{"y", noise({kWideRows, 3}, 5)}};
  check_rounding(mixed.gradients(inputs, arriving, "w1").at("w1"), exact.gradients(inputs, arriving, "w1").at("w1"));

  TensorDataset data(wide_examples());
  const double loss = evaluate(model, data, {.batch_size = kWideRows}).loss;
  const double mixed_loss = evaluate(model, data, {.batch_size = kWideRows, .precision = Precision::Mixed}).loss;
  check_rounding(std::abs(mixed_loss - loss), loss);
}

TEST_CASE("Steps and the features of a solve are in mixed precision by default", "[api][precision]") {
  const bool solves = GENERATE(false, true);
  const Model model = wide_model();
  TensorDataset data(wide_examples());
  const std::string name = solves ? "head" : "w1";
  const auto weight_after = [&](std::optional<Precision> precision) {
    TrainOptions options = solves ? TrainOptions{.train = {.head = true}} : plain_sgd();
    options.batch_size = kWideRows;
    options.steps = solves ? 0 : 2;
    options.precision = precision;
    Trainer trainer(model, options);
    CHECK(trainer.fit(data).steps == options.steps);
    return trainer.weight(name);
  };
  const Tensor mixed = weight_after(Precision::Mixed);
  const Tensor exact = weight_after(Precision::Float32);
  CHECK(distance(weight_after(std::nullopt), mixed) == 0);
  check_rounding(distance(mixed, exact), distance(exact, model.weight(name)));
}

TEST_CASE("Inputs whose numbers differ much in size train in float32, unless mixed is asked for", "[api][precision]") {
  const Batch batch = wide_examples();
  const std::span<float> x = batch.inputs.at("x").values<float>();
  for (size_t at = 7; at < x.size(); at += 500) x[at] = -9999;
  const bool gives_gradients = GENERATE(false, true);
  const auto weight_after = [&](std::optional<Precision> precision) {
    TrainOptions options = plain_sgd();
    options.precision = precision;
    Trainer trainer(wide_model(), options);
    gives_gradients ? trainer.step(batch.inputs, {{"y", noise({kWideRows, 3}, 5)}}) : trainer.step(batch);
    return trainer.weight("w1");
  };
  const Tensor exact = weight_after(Precision::Float32);
  CHECK(distance(weight_after(std::nullopt), exact) == 0);
  if (processor_rounds()) CHECK(distance(weight_after(Precision::Mixed), exact) > 0);
}

TEST_CASE("A fit in mixed precision validates in float32", "[api][precision]") {
  const bool caches_prefix = GENERATE(false, true);
  TensorDataset data(wide_examples());
  TensorDataset validation(wide_examples(2));
  const auto figures_in = [&](Precision precision) {
    TrainOptions options = plain_sgd(0);
    options.batch_size = kWideRows;
    options.epochs = 2;
    options.train.pattern = caches_prefix ? "w2" : "";
    options.precision = precision;
    Trainer trainer(wide_model(), options);
    const FitResult result = trainer.fit(data, &validation);
    std::vector<double> figures = trainer.run(wide_examples().inputs).at("y").to_vector<double>();
    figures.insert(figures.end(), {result.before.value().loss, result.after.value().loss, trainer.evaluate(data).loss});
    return figures;
  };
  CHECK(figures_in(Precision::Mixed) == figures_in(Precision::Float32));
}

TEST_CASE("A graph branches on float32 results in mixed precision too", "[api][precision]") {
  const Tensor x = wide_examples().inputs.at("x");
  OnnxBuilder product;
  product.input("x", x.shape()).weight("w", noise({kWide, kWide}, 2, 0.1)).node("MatMul", "x w", "p");
  const Tensor exact = Runner(OnnxBuilder(product).output("p", x.shape()).model()).run({{"x", x}}).at("p");
  const auto constant = [](const std::string& name, float value) {
    return OnnxBuilder().constant(name, Tensor::of<float>({}, {value})).output(name, {});
  };
  product.input("guess", x.shape()).output("y", {}).weight("slack", Tensor::of<float>({}, {2e-5F}));
  product.node("Sub", "p guess", "error").node("ReduceMax", "error", "worst", {{"keepdims", {0}}});
  product.node("Less", "worst slack", "is_right").branch("is_right", "y", constant("yes", 1), constant("no", 0));
  Runner mixed(product.model(), {.precision = Precision::Mixed});
  CHECK(mixed.run({{"x", x}, {"guess", x}}).at("y").values<float>()[0] == 0);
  CHECK(mixed.run({{"x", x}, {"guess", exact}}).at("y").values<float>()[0] == 1);
}

}  // namespace
}  // namespace regio::test
