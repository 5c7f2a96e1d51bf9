// What a fit does when it is told little: the solved head, the rate that it finds, its length and its summary.
#include <cmath>

#include "core/os/pages.hpp"
#include "core/variable.hpp"
#include "tests/api/clusters.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

constexpr float kWideScatter = 2.5;  ///< Enough for the whole model to learn a few examples by heart.
const Trainables kHeadAlone{.head = true};

struct Tuned {
  Tuned(const Model& given, TensorDataset data, TrainOptions options = {}, Dataset* validation = nullptr)
      : model(given) {
    options.threads = 1;
    Trainer trainer(given, options, data);
    result = trainer.fit(data, validation,
                         {.on_step = [&](const StepReport& report) { rate = std::max(rate, report.learning_rate); }});
    model = trainer.model();
  }

  Model model;
  FitResult result;
  double rate = 0;  ///< The highest.
};

Model linear_model(int64_t features, int64_t outputs) {
  OnnxBuilder model = OnnxBuilder().input("x", {-1, features}).output("y", {-1, outputs});
  model.weight("w", noise({features, outputs}, 1, 0.1)).weight("b", noise({outputs}, 2, 0.1));
  return model.node("Gemm", "x w b", "y").model();
}

/// The cluster model, with a body that is `scale` times as large and gives the same features.
Model rescaled_body(float scale, int64_t width = 64) {
  OnnxBuilder model = OnnxBuilder().input("x", {-1, kClusterFeatures}).output("y", {-1, 7});
  model.weight("body", noise({kClusterFeatures, width}, 2, 0.4F * scale)).weight("head", noise({width, 7}, 3));
  model.weight("scale", Tensor::of<float>({}, {scale})).node("MatMul", "x body", "h").node("Div", "h scale", "g");
  return model.node("Relu", "g", "f").node("MatMul", "f head", "y").model();
}

TEST_CASE("A new head is solved without a step, after the model as it was has been validated", "[api][defaults]") {
  TensorDataset validation = clusters("abcd", 25, 7);
  const Tuned tuned(cluster_model(), clusters("abcd", 10, 1), {.train = kHeadAlone}, &validation);
  CHECK(tuned.result.steps == 0);
  CHECK(tuned.result.before.value().loss == Approx(std::log(4)).margin(0.1));
  CHECK(tuned.result.after.value().accuracy > 0.95);
  CHECK(tuned.result.after->loss == Approx(evaluate(tuned.model, validation).loss));
  CHECK(distance(tuned.model.weight("body"), cluster_model().weight("body")) == 0);
  CHECK_THAT(tuned.result.summary, mentions("Kept the solved head") && mentions("On 100 validation examples") &&
                                       mentions("guessing the commonest class gets 25.0%."));
}

TEST_CASE("A head for numbers is solved, whatever their offset and size", "[api][defaults]") {
  const auto [offset, size] = GENERATE(table<float, float>({{0, 1}, {4000, 800}, {0, 1e-6F}}));
  const Tensor x = noise({60, 3}, 5);
  const Tensor y(DType::Float32, {60, 1});
  for (int64_t row = 0; row < 60; ++row)
    y.values<float>()[row] = offset + size * (x.values<float>()[3 * row] - 2 * x.values<float>()[3 * row + 2]);
  TensorDataset data({{{"x", x}}, y});
  const Tuned tuned(linear_model(3, 1), data);
  CHECK(tuned.result.steps == 0);
  CHECK(evaluate(tuned.model, data).rmse.value() < 0.01 * size);
  CHECK_THAT(tuned.result.summary, mentions("cross-validation on 60 examples") && mentions("guessing the mean"));
}

TEST_CASE("The solve copes with one example, one class and constant features", "[api][defaults]") {
  const TrainOptions options{.train = kHeadAlone, .head_classes = 3};
  const auto fits = [&](const Tensor& x, const std::vector<int64_t>& labels) {
    TensorDataset data({{{"x", x}}, Tensor::of({std::ssize(labels)}, labels)});
    return evaluate(Tuned(cluster_model(), data, options).model, data);
  };
  CHECK(fits(noise({1, kClusterFeatures}, 1), {2}).accuracy == 1);
  CHECK(fits(noise({4, kClusterFeatures}, 1), {1, 1, 1, 1}).accuracy == 1);
  CHECK(fits(noise({3, kClusterFeatures}, 1), {2, 0, 1}).accuracy == 1);
  const Evaluation constant = fits(Tensor(DType::Float32, {8, kClusterFeatures}), {0, 1, 1, 1, 1, 2, 2, 0});
  CHECK(constant.loss == Approx(1.5 * std::log(2)).margin(0.03));  // the entropy of the labels
}

TensorDataset numbered(const std::string& letters, int64_t each, uint32_t seed, float scatter = 0.5) {
  TensorDataset named = clusters(letters, each, seed, scatter);
  const Batch batch = named.read(iota(named.size()), {});
  for (int64_t& label : batch.labels.values<int64_t>()) label = letters[label] - 'a';
  return TensorDataset(batch);
}

TEST_CASE("The solved head learns a rare class, at any weight of the loss", "[api][defaults]") {
  TrainOptions options{.train = kHeadAlone, .head_classes = GENERATE(0, 2)};
  if (GENERATE(false, true)) options.loss.terms = {"output=y,labels=labels,weight=0.01"};
  TensorDataset rare = numbered("b", 100, 2);
  CHECK(evaluate(Tuned(cluster_model(2), numbered(std::string(200, 'a') + "b", 10, 1), options).model, rare).accuracy >
        0.8);
}

TEST_CASE("A trained head is not solved on some of its numbered classes", "[api][defaults]") {
  const Model trained = Tuned(cluster_model(4), numbered("abcd", 20, 1, 1.5)).model;
  TensorDataset absent = numbered("cd", 100, 3, 1.5);
  const Tuned again(trained, numbered("ab", GENERATE(10, 40), 2, 1.5));
  CHECK(evaluate(again.model, absent).accuracy >= evaluate(trained, absent).accuracy.value() - 0.05);
}

TEST_CASE("A few labels among ignored ones are enough", "[api][defaults]") {
  TensorDataset all = numbered("abc", 40, 1);
  const Batch batch = all.read(iota(120), {});
  std::ranges::fill(batch.labels.values<int64_t>().subspan(3), -100);
  TensorDataset sparse(batch);
  CHECK(evaluate(Tuned(cluster_model(3), sparse, {.train = {.head = GENERATE(false, true)}}).model, sparse).accuracy ==
        1);
}

TEST_CASE("The summary tells of copies, and of steps that gained nothing", "[api][defaults]") {
  TensorDataset few = numbered("abc", 10, 1);
  std::vector<int64_t> rows = iota(150);
  for (int64_t& row : rows) row %= 30;
  const Tuned tuned(cluster_model(3), TensorDataset(few.read(rows, {})), {.train = kHeadAlone});
  CHECK_THAT(tuned.result.summary, mentions("120 of 150 examples repeat another"));

  const Tuned ruinous(tuned.model, numbered("abc", 30, 2, 1),
                      {.optimizer = Optimizer::Sgd, .learning_rate = 1, .weight_decay = 1});
  CHECK_THAT(ruinous.result.summary, mentions("Kept the weights as they were"));
  CHECK(distance(ruinous.model.weight("body"), tuned.model.weight("body")) == 0);
}

TEST_CASE("The solved head follows the loss", "[api][defaults]") {
  TensorDataset data({{{"x", Tensor(DType::Float32, {4, 2})}}, Tensor::of<int64_t>({4}, {0, 1, 0, 1})});
  const Tuned tuned(linear_model(2, 3), data, {.loss = {.class_weights = {3, 1}}, .head_classes = 2});
  const std::vector<float> scores =
      Runner(tuned.model).run({{"x", Tensor(DType::Float32, {1, 2})}}).at("y").to_vector<float>();
  CHECK(scores[0] - scores[1] == Approx(std::log(3)).margin(0.1));
}

TEST_CASE("The rate follows what the model bears", "[api][defaults]") {
  const auto tuned = [](float scale) { return Tuned(rescaled_body(scale), clusters("abcd", 10, 1)); };
  const Tuned delicate = tuned(1e-4F);
  CHECK(delicate.rate < 2e-4);
  CHECK(tuned(1e-5F).rate == Approx(delicate.rate / 10).epsilon(0.3));
  CHECK(tuned(1).rate == Approx(1e-3));
}

TEST_CASE("A short run on a large model takes its share of the rate that was found", "[api][defaults]") {
  const auto rate_for = [](int64_t steps) {
    return Tuned(rescaled_body(1e-5F, 1 << 15), clusters("abcd", 10, 1), {.batch_size = 40, .steps = steps}).rate;
  };
  CHECK(rate_for(4) == Approx(rate_for(16) / 4).epsilon(0.05));
}

// A forecast starts from the resident memory, which a sanitizer keeps changing.
#ifndef REGIO_SANITIZED
TEST_CASE("A forecast counts the moments of a table as far as the run can touch them", "[api][defaults]") {
  constexpr int64_t kTableBytes = int64_t{1 << 15} * 64 * 4;
  const bool is_tied = GENERATE(false, true);
  OnnxBuilder builder = OnnxBuilder().input("ids", {-1}, DType::Int64).output("y", {-1, is_tied ? 1 << 15 : 4});
  builder.weight("table", noise({1 << 15, 64}, 1)).node("Gather", "table ids", "rows");
  is_tied ? builder.node("Transpose", "table", "head") : builder.weight("head", noise({64, 4}, 2));
  const Model model = builder.node("MatMul", "rows head", "y").model();
  const Tensor numbers = Tensor::of<int64_t>({4}, {0, 1, 2, 3});
  TensorDataset data({{{"ids", numbers}}, numbers});
  const auto peak_for = [&](int64_t steps) {
    return inspect(model, {.learning_rate = 1e-3, .steps = steps}, {&data}).peak_bytes;
  };
  peak_for(1);  // the first call reads code
  const auto added_bytes = static_cast<double>(peak_for(10'000) - peak_for(1));
  CHECK(added_bytes == Approx(is_tied || !kUnwrittenPagesAreFree ? 0 : 2 * kTableBytes).margin(kTableBytes / 2.0));
}
#endif

TEST_CASE("No length and no rate throws the solved head away", "[api][defaults]") {
  const int64_t each = GENERATE(8, 30);
  const TrainOptions options[] = {{},
                                  {.steps = 1},
                                  {.epochs = 2},
                                  {.learning_rate = 30},
                                  {.optimizer = Optimizer::Sgd, .learning_rate = 1000, .steps = 5},
                                  {.learning_rate = 10, .steps = 5, .train = kHeadAlone}};
  const int number = GENERATE(range(0, 6));
  CAPTURE(each, number);
  const TensorDataset data = clusters("abcd", each, 1);
  const double head_alone = accuracy_on(Tuned(cluster_model(), data, {.train = kHeadAlone}).model, "abcd");
  // A head of the right size that was never trained is as good as new.
  if (number < 3) CHECK(accuracy_on(Tuned(cluster_model(4), data, options[number]).model, "abcd") >= head_alone - 0.02);
  CHECK(accuracy_on(Tuned(cluster_model(), data, options[number]).model, "abcd") >= head_alone - 0.02);
}

TEST_CASE("Steps at a ruinous rate are kept only if they clearly beat the solved head", "[api][defaults]") {
  const int64_t each = GENERATE(8, 30);
  const uint32_t seed = GENERATE(range(2, 6));
  const TrainOptions options[] = {{.learning_rate = 30},
                                  {.optimizer = Optimizer::Sgd, .learning_rate = 1000, .steps = 5},
                                  {.steps = 5, .train = kHeadAlone, .head_learning_rate = 10},
                                  {.loss = {.class_weights = {1, 2, 1, 2}}, .learning_rate = 30}};
  const int number = GENERATE(range(0, 4));
  CAPTURE(each, seed, number);
  CHECK(Tuned(cluster_model(), clusters("abcd", each, seed), options[number]).result.kept_step == 0);
}

TEST_CASE("Steps at a ruinous rate run out of patience, and a rate that nothing takes is none", "[api][defaults]") {
  const TensorDataset data = clusters("abcd", 8, 1);
  TensorDataset validation = clusters("abcd", 8, 2, 0.1F);
  const FitResult hopeless = Tuned(cluster_model(), data, {.learning_rate = 1, .epochs = 50}, &validation).result;
  CHECK(hopeless.steps == 3 * 2);
  CHECK(hopeless.kept_step == 0);
  const TrainOptions head_alone{.learning_rate = 1, .steps = 5, .train = kHeadAlone, .head_learning_rate = 1e-4};
  CHECK(Tuned(cluster_model(), data, head_alone).result.kept_step == 5);
}

TEST_CASE("Steps at a high rate are kept where the solved head cannot do the job", "[api][defaults]") {
  const int64_t count = GENERATE(40, 300);
  const double rate = GENERATE(0.15, 0.3, 1.0);
  CAPTURE(count, rate);
  const Tensor x = noise({count, 1}, 5);
  const Tensor labels(DType::Int64, {count});
  for (int64_t row = 0; row < count; ++row)
    labels.values<int64_t>()[row] = std::abs(x.values<float>()[row]) > 0.5F ? 1 : 0;
  // Its features start out linear in x, so no head tells the middle from both ends.
  OnnxBuilder model = OnnxBuilder().input("x", {-1, 1}).output("y", {-1, 7});
  model.weight("body", noise({1, 16}, 2, 0.9F)).weight("bias", Tensor::of<float>({16}, std::vector<float>(16, 1)));
  model.weight("head", noise({16, 7}, 3)).weight("offset", noise({7}, 4)).node("Gemm", "x body bias", "h");
  model.node("Abs", "h", "f").node("Gemm", "f head offset", "y");
  TensorDataset data({{{"x", x}}, labels}, {"middle", "end"});
  const Tuned tuned(model.model(), data, {.learning_rate = rate, .steps = 300, .patience = 0});
  CHECK(tuned.result.kept_step > 0);
  CHECK(evaluate(tuned.model, data).accuracy > 0.9);
}

TEST_CASE("Steps that fit their own examples a little worse than the solved head are kept", "[api][defaults]") {
  // So strong a decay shrinks every score, which raises the loss and changes no class.
  const TrainOptions options{.learning_rate = 1e-6, .weight_decay = 1e5, .schedule = Schedule::Constant, .steps = 2};
  CHECK(Tuned(cluster_model(), clusters("abcd", 10, 1), options).result.kept_step == 2);
}

TEST_CASE("After a solve, the most accurate weights are kept, and of those the last", "[api][defaults]") {
  TensorDataset data = clusters("abcd", 10, 1, kWideScatter);
  TensorDataset validation = clusters("abcd", 10, 2, kWideScatter);
  std::vector<std::pair<double, int64_t>> seen;
  Trainer trainer(cluster_model(), {.epochs = 30, .patience = 0}, data);
  const FitResult result = trainer.fit(data, &validation, {.on_validation = [&](int64_t step, const Evaluation& found) {
                                         seen.emplace_back(found.accuracy.value(), step);
                                       }});
  CHECK(std::pair(result.after.value().accuracy.value(), result.kept_step) == *std::ranges::max_element(seen));
}

TEST_CASE("Head and body take rates apart", "[api][defaults]") {
  const Model model = cluster_model(4);
  const auto largest_changes = [&](double rate, double head_rate) {
    const TrainOptions options{.learning_rate = rate,
                               .weight_decay = 0,
                               .schedule = Schedule::Constant,
                               .steps = 1,
                               .head_learning_rate = head_rate};
    const Model tuned = Tuned(model, clusters("abcd", 4, 1), options).model;
    return std::pair(distance(tuned.weight("body"), model.weight("body")),
                     distance(tuned.weight("bias"), model.weight("bias")));
  };
  const auto [body, head] = largest_changes(0.001, 0.1);  // AdamW's first step is as long as the rate
  CHECK(body == Approx(0.001).epsilon(0.01));
  CHECK(head == Approx(0.1).epsilon(0.01));
  CHECK(largest_changes(0, 0.1).first == 0);
  CHECK_THROWS_WITH(Trainer(model, {.train = {.pattern = "body"}, .head_learning_rate = 0.1}),
                    mentions("no head trains"));
}

TEST_CASE("Cheap steps go on until the held-out loss settles", "[api][defaults]") {
  // No head on these few features can tell the quadrants apart, and 150 steps are too few to change them.
  OnnxBuilder narrow = OnnxBuilder().input("x", {-1, 2}).output("y", {-1, 1});
  narrow.weight("body", noise({2, 16}, 2, 0.05F))
      .weight("head", noise({16, 1}, 3, 0.1F))
      .weight("shift", noise({16}, 4));
  const Model model =
      narrow.node("Gemm", "x body shift", "h").node("Tanh", "h", "f").node("MatMul", "f head", "y").model();
  const auto waves = [](int64_t count, uint32_t seed) {
    const Batch batch{{{"x", noise({count, 2}, seed, 2)}}, Tensor(DType::Float32, {count, 1})};
    for (int64_t row = 0; row < count; ++row)
      batch.labels.values<float>()[row] = std::cos(2 * batch.inputs.at("x").values<float>()[2 * row]);
    return TensorDataset(batch);
  };
  TensorDataset test = waves(200, 2);
  const Tuned settled(model, waves(200, 1));
  CHECK(evaluate(settled.model, test).loss <
        evaluate(Tuned(model, waves(200, 1), {.steps = 150}).model, test).loss / 10);
  CHECK_THAT(settled.result.summary, mentions("On 40 held-out examples") && mentions("solved again"));
  // Noise leaves nothing to wait for.
  CHECK(Tuned(cluster_model(), clusters("abcd", 20, 1, 1000)).result.steps < 1000);
}

TEST_CASE("The default is no worse than the head alone", "[api][defaults]") {
  const TensorDataset data = clusters("abcd", GENERATE(4, 12, 40), 1, kWideScatter);
  CHECK(accuracy_on(Tuned(cluster_model(), data).model, "abcd", kWideScatter) >=
        accuracy_on(Tuned(cluster_model(), data, {.train = kHeadAlone}).model, "abcd", kWideScatter) - 0.025);
}

TEST_CASE("No later fit goes back on an earlier one, or on a weight that was set", "[api][defaults]") {
  TensorDataset first = clusters("abcd", 10, 1);
  TensorDataset validation = clusters("abcd", 10, 3);
  Trainer trainer(cluster_model(), {}, first);
  trainer.fit(first);
  const Tensor learnt = trainer.weight("body");
  const double loss = trainer.evaluate(validation).loss;
  int64_t most_polls = 0;
  FitResult result{FitEnd::Cancelled};
  for (bool has_stepped = false; !has_stepped; ++most_polls) {  // it stops everywhere up to the first step
    CHECK(distance(trainer.weight("body"), learnt) == 0);
    int64_t polls = 0;
    result = trainer.fit(first, &validation,
                         {.on_step = [&](const StepReport&) { has_stepped = true; },
                          .cancelled = [&] { return has_stepped || ++polls > most_polls; }});
    most_polls += most_polls / 4;
  }
  CHECK(result.before.value().loss == loss);

  const Tensor body = noise({kClusterFeatures, 64}, 9);
  trainer.set_weight("body", body);
  trainer.fit(first, &validation);
  CHECK(distance(trainer.weight("body"), body) < 0.2);
}

TEST_CASE("Steps count through the stages, and each stage can be cancelled", "[api][defaults]") {
  TensorDataset data = clusters("abcd", GENERATE(4, 20), 1, kWideScatter);
  Trainer trainer(cluster_model(), {.threads = 1}, data);
  int64_t steps = 0;
  int64_t allowed = 0;
  FitCallbacks callbacks{.on_step = [&](const StepReport& report) { REQUIRE(report.step == ++steps); }};
  callbacks.cancelled = [&] { return steps >= allowed; };
  FitResult result;
  do {
    allowed += 37;
    result = trainer.fit(data, nullptr, callbacks);
    REQUIRE(steps <= allowed);
  } while (result.end == FitEnd::Cancelled);
  const Tuned calm(cluster_model(), data);
  CHECK(result.steps == steps);
  CHECK(result.summary == calm.result.summary);
  CHECK(distance(trainer.weight("head"), calm.model.weight("head")) == 0);
}

}  // namespace
}  // namespace regio::test
