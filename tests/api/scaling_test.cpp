// Tables in their own units.
#include <algorithm>
#include <cmath>

#include "tests/api/models.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

struct Column {
  double centre;
  double spread;
};
const std::vector<Column> kBirds{{44, 5}, {0.002, 0.0003}, {2008, 1}, {7000, 0}};
const std::vector<Column> kGrams{{4200, 800}};

/// Target k follows column k.
Batch table_of(int64_t rows, const std::vector<Column>& targets = kGrams, uint32_t seed = 1) {
  const int64_t width = std::ssize(targets);
  Batch batch{{{"x", noise({rows, 4}, seed, 1.7F)}}, Tensor(DType::Float32, {rows, width})};
  for (int64_t at = 0; float& x : batch.inputs["x"].values<float>()) {
    const auto [row, k] = std::div(at++, int64_t{4});
    if (k < width) batch.labels.values<float>()[row * width + k] = targets[k].centre + targets[k].spread * x;
    x = kBirds[k].centre + kBirds[k].spread * x;
  }
  return batch;
}

/// `features` -> y, with weights as PyTorch draws them, times `gain`.
OnnxBuilder& add_layers(OnnxBuilder& builder, const std::string& features, int64_t inputs, int64_t outputs,
                        float gain = 1, const std::string& output = "y") {
  builder.output("y", {-1, outputs});
  builder.weight("w1", noise({inputs, 16}, 2, gain / std::sqrt(inputs))).weight("b1", noise({16}, 3, 0.25));
  builder.weight("w2", noise({16, outputs}, 4, gain / 4)).weight("b2", noise({outputs}, 5, 0.25));
  return builder.node("Gemm", features + " w1 b1", "h").node("Relu", "h", "r").node("Gemm", "r w2 b2", output);
}

Model new_model(int64_t outputs = 1, float gain = 1) {
  return add_layers(OnnxBuilder().input("x", {-1, 4}), "x", 4, outputs, gain).model();
}

TrainOptions short_run() { return {.learning_rate = 0.02, .steps = 100}; }

Trainer fit_table(const Model& model, const Batch& examples, const TrainOptions& options = short_run()) {
  TensorDataset data(examples);
  Trainer trainer(model, options);
  trainer.fit(data);
  return trainer;
}

bool has_scaled(const Trainer& trainer, const std::string& what = "") {
  return std::ranges::any_of(trainer.notes(),
                             [&](const auto& note) { return note.find("now scale " + what) != std::string::npos; });
}

Tensor results_of(const Model& model, const Batch& examples) { return Runner(model).run(examples.inputs).at("y"); }

/// The largest over the targets, as a share of its spread.
double error_of(const Model& model, const std::vector<Column>& targets = kGrams) {
  const Batch test = table_of(40, targets, 9);
  const std::vector<double> results = results_of(model, test).to_vector<double>();
  std::vector<double> squares(targets.size());
  for (size_t at = 0; at < results.size(); ++at) {
    const size_t k = at % targets.size();
    squares[k] += std::pow((results[at] - test.labels.values<float>()[at]) / targets[k].spread, 2) / 40;
  }
  return std::sqrt(std::ranges::max(squares));
}

/// Class 1 where the first column is above its centre.
Batch with_classes(Batch table) {
  const std::vector<double> grams = table.labels.to_vector<double>();
  table.labels = Tensor(DType::Int64, {std::ssize(grams)});
  std::ranges::transform(grams, table.labels.values<int64_t>().begin(), [](double one) { return one > 4200; });
  return table;
}

double accuracy_of(const Model& model) {
  TensorDataset test(with_classes(table_of(100, kGrams, 9)));
  return evaluate(model, test).accuracy.value();
}

TEST_CASE("A table trains in its own units, and the tuned file takes and gives them", "[api][scaling]") {
  const std::vector<Column> kinds[] = {kGrams, {{3e-6, 1e-6}}, {{5e9, 1e9}, {0, 1e-6}}};
  const std::vector<Column>& targets = kinds[GENERATE(0, 1, 2)];
  TrainOptions options = short_run();
  options.loss.kind = GENERATE(Loss::Auto, Loss::L1);
  const float gain = GENERATE(1, 2);  // the second is no framework's first draw
  const Folder folder;
  fit_table(new_model(std::ssize(targets), gain), table_of(64, targets), options).save_model(folder / "tuned.onnx");
  CHECK(error_of(Model::load(folder / "tuned.onnx"), targets) < 0.2);
}

TEST_CASE("Classes are learnt from columns in their own units", "[api][scaling]") {
  TensorDataset data(with_classes(table_of(64)), {"light", "heavy"});
  Trainer trainer(new_model(GENERATE(1, 2, 5)), short_run(), data);
  trainer.fit(data);
  CHECK(accuracy_of(trainer.model()) > 0.9);
}

TEST_CASE("Indices beside the columns are not scaled", "[api][scaling]") {
  OnnxBuilder builder;
  builder.input("x", {-1, 4}).input("id", {-1}, DType::Int64).weight("table", noise({900, 2}, 6, 0.1));
  builder.node("Gather", "table id", "embedded").node("Concat", "embedded x", "joined", {{"axis", {1}}});
  Batch table = table_of(64);
  table.inputs["id"] = Tensor::of({64}, std::vector<int64_t>(64, 899));
  TensorDataset data(table);
  const Evaluation found = fit_table(add_layers(builder, "joined", 6, 1).model(), table).evaluate(data);
  CHECK(found.rmse.value() < 0.1 * found.guess_rmse.value());
}

TEST_CASE("A model that scales in its graph, or has learnt in these units, keeps its inputs", "[api][scaling]") {
  OnnxBuilder builder;
  builder.input("x", {-1, 4}).weight("mean", Tensor::of<float>({4}, {44, 0.002, 2008, 6999}));
  builder.weight("spread", Tensor::of<float>({4}, {5, 0.0003, 1, 1}));
  builder.node("Sub", "x mean", "centred").node("Div", "centred spread", "standard");
  const Trainer own = fit_table(add_layers(builder, "standard", 4, 1).model(), table_of(64));
  CHECK(has_scaled(own, "its results"));
  CHECK(error_of(own.model()) < 0.2);

  OnnxBuilder exact;
  exact.input("x", {-1, 4}).output("y", {-1, 1}).node("Gemm", "x w b", "y");
  exact.weight("w", Tensor::of<float>({4, 1}, {160, 0, 0, 0})).weight("b", Tensor::of<float>({1}, {4200 - 44 * 160}));
  const double drift = GENERATE(0, 9000);
  CHECK_FALSE(has_scaled(fit_table(exact.model(), table_of(GENERATE(12, 64), {{4200 + drift, 800}}), {.steps = 1})));
}

TEST_CASE("The figures before a scaled fit are those of the model as it was given", "[api][scaling]") {
  TensorDataset data(table_of(64));
  TensorDataset held_out(table_of(20, kGrams, 2));
  Trainer trainer(new_model(), short_run());
  const FitResult result = trainer.fit(data, &held_out);
  CHECK(result.before.value().loss == Approx(evaluate(new_model(), held_out).loss));
  CHECK(result.after.value().loss == Approx(evaluate(trainer.model(), held_out).loss));
  CHECK(result.after->loss == Approx(std::pow(result.after->rmse.value(), 2)));
  CHECK_THAT(inspect(new_model(), {}, {.data = &data}).recipe, mentions("\"divisors\": [4, "));
}

TEST_CASE("Targets of different scales count alike in the choice of the best weights", "[api][scaling]") {
  const std::vector<Column> targets{{0, 1024}, {0, 1}};
  Trainer trainer = fit_table(new_model(2), table_of(64, targets), {.steps = 1});
  Batch off = table_of(8, targets);
  off.labels = results_of(trainer.model(), off).clone();
  for (int64_t row = 0; row < 8; ++row) off.labels.values<float>()[2 * row + 1] += 1;
  TensorDataset data(off);
  const Evaluation found = trainer.evaluate(data);
  CHECK(found.loss == Approx(0.5).epsilon(1e-3));
  CHECK(found.balanced_loss.value() == Approx(0.5 * (1024 * 1024 + 1) / 2).epsilon(1e-3));
}

TEST_CASE("A scaled model is tuned again, and its adapters hold the scaling", "[api][scaling]") {
  const Folder folder;
  TrainOptions options = short_run();
  options.lora.rank = GENERATE(0, 2);
  const auto through_adapter = [&](const Trainer& trainer) {
    trainer.save_adapter(folder / "adapter");
    trainer.save_model(folder / "tuned.onnx");
    Model adapted = new_model().with_adapter(folder / "adapter");
    const Tensor wanted = results_of(Model::load(folder / "tuned.onnx"), table_of(5));
    CHECK(distance(results_of(adapted, table_of(5)), wanted) < 0.01);
    return adapted;
  };
  const Model first = through_adapter(fit_table(new_model(), table_of(64), options));

  options.train.pattern = options.lora.rank == 0 ? "." : "";
  const Trainer again = fit_table(first, table_of(64, kGrams, 2), options);
  CHECK_FALSE(has_scaled(again));
  CHECK(error_of(through_adapter(again)) < 0.2);
  const std::vector<Column> metres{{0.2, 0.01}};
  CHECK(error_of(through_adapter(fit_table(first, table_of(64, metres), options)), metres) < 0.2);
  CHECK(accuracy_of(through_adapter(fit_table(first, with_classes(table_of(64)), options))) > 0.9);
  options.head_classes = 2;
  CHECK(accuracy_of(through_adapter(fit_table(first, with_classes(table_of(64)), options))) > 0.9);
}

TEST_CASE("A scaled fit resumes from its checkpoint", "[api][scaling]") {
  const Folder folder;
  TensorDataset data(table_of(64));
  TrainOptions options = short_run();
  options.validation_split = 0.25;
  Trainer whole(new_model(), options);
  const FitResult wanted = whole.fit(data);
  options.checkpoint_directory = folder / "run";
  Trainer interrupted(new_model(), options);
  fit_for(interrupted, data, 5);
  Trainer resumed(new_model(), options);
  CHECK(resumed.fit(data).before.value().rmse == wanted.before.value().rmse);
  CHECK(distance(results_of(resumed.model(), table_of(5)), results_of(whole.model(), table_of(5))) == 0);
}

TEST_CASE("A fit that ends before it trains leaves no scaling", "[api][scaling]") {
  TensorDataset data(table_of(64));
  TensorDataset bad(table_of(8, {{NAN, 1}}));
  Trainer trainer(new_model(), short_run());
  CHECK_THROWS_WITH(trainer.fit(bad), mentions("row 0: label"));
  CHECK_THROWS_WITH(trainer.fit(data, &bad), mentions("row 0: label"));
  CHECK(trainer.fit(data, nullptr, {.cancelled = [] { return true; }}).end == FitEnd::Cancelled);
  CHECK(distance(results_of(trainer.model(), table_of(5)), results_of(new_model(), table_of(5))) == 0);
}

TEST_CASE("Nothing is scaled in a fleet, or in a run that is spelt out", "[api][scaling]") {
  CHECK_FALSE(has_scaled(
      fit_table(new_model(), table_of(64), {.learning_rate = 1e-3, .schedule = Schedule::Constant, .steps = 2})));
  TensorDataset data(table_of(64));
  Trainer first(new_model(), short_run(), data);
  const std::vector<float> start = first.flat_weights().to_vector<float>();
  first.fit(data);
  CHECK_FALSE(has_scaled(first));

  Trainer veteran = fit_table(new_model(), table_of(64, kGrams, 2));
  CHECK_THROWS_WITH(veteran.flat_weights(), mentions("scaled the table"));
  CHECK_THROWS_WITH(veteran.flat_delta(start), mentions("scaled the table"));
  for (Trainer* device : {&first, &veteran}) {
    device->set_flat_weights(start);
    device->fit(data);
  }
  CHECK(distance(results_of(first.model(), table_of(5)), results_of(veteran.model(), table_of(5))) == 0);
}

TEST_CASE("Of fewer than ten rows, a scaling holds only powers of two", "[api][scaling]") {
  TensorDataset data(table_of(GENERATE(1, 9)));
  CHECK_THAT(
      inspect(new_model(), {}, {.data = &data}).recipe,
      mentions("\"offsets\": [32, 0.001953125, 2048, 8192]") || mentions("\"offsets\": [64, 0.001953125, 2048, 8192]"));
}

TEST_CASE("Whole numbers in the output's shape are targets, unless all are 0 or 1", "[api][scaling]") {
  std::vector<int64_t> counts(40, 1);
  const auto evaluated = [&] {
    TensorDataset data({table_of(40).inputs, Tensor::of({40}, counts)});
    return evaluate(new_model(), data);
  };
  counts[20] = -100;
  CHECK(evaluated().accuracy);
  counts[20] = 2;  // beyond the first batch
  CHECK(evaluated().mae);
  CHECK_NOTHROW(fit_table(new_model(), {table_of(40).inputs, Tensor::of({40}, counts)}, plain_sgd(1e-12)));
}

TEST_CASE("An autoencoder gives values in its inputs' units, also through a Sigmoid", "[api][scaling]") {
  OnnxBuilder builder;
  add_layers(builder.input("x", {-1, 4}), "x", 4, 4, 1, "z").node(GENERATE("Identity", "Sigmoid"), "z", "y");
  Tensor rows = table_of(64).inputs.at("x");
  if (GENERATE(false, true)) {
    rows = noise({64, 4}, 1, 0.5);
    for (float& share : rows.values<float>()) share += 0.5;
  }
  TensorDataset data({{{"x", rows}}, rows});
  const Evaluation found =
      evaluate(fit_table(builder.model(), {{{"x", rows}}, rows}, {.learning_rate = 0.02, .steps = 400}).model(), data);
  CHECK(found.rmse.value() < 0.5 * found.guess_rmse.value());
}

}  // namespace
}  // namespace regio::test
