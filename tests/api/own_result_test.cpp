// Neither padding, nor the batch, nor a budget changes what a model makes of an example.
#include <algorithm>
#include <cmath>
#include <set>

#include "tests/api/models.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

using Steps = std::vector<float>;

/// Sequences x [N, steps, 1] that are padded with zeros, with a mask if asked.
class Clips : public Dataset {
 public:
  explicit Clips(std::vector<Steps> given) : clips(std::move(given)) {}

  int64_t size() const override { return std::ssize(clips); }
  int64_t length(int64_t row) const override { return std::ssize(clips[row]); }
  Batch read(std::span<const int64_t> rows, std::optional<uint64_t> /*augmentation*/) override {
    int64_t longest = 0;
    for (const int64_t row : rows) longest = std::max(longest, length(row));
    return batch_of(rows, length_bucket(longest));
  }
  Batch read_unpadded(std::span<const int64_t> rows, std::optional<uint64_t> /*augmentation*/) override {
    unpadded_reads += std::ssize(rows);
    return batch_of(rows, length(rows[0]));
  }

  std::vector<Steps> clips;
  bool has_mask = false;
  std::function<Tensor(int64_t rows, int64_t width, const Steps& x)> labels = [](int64_t rows, int64_t, const Steps&) {
    return Tensor(DType::Float32, {rows, 1});
  };
  int64_t unpadded_reads = 0;

 private:
  Batch batch_of(std::span<const int64_t> rows, int64_t width) const {
    Steps x;
    Steps mask;
    for (const int64_t row : rows) {
      x.insert(x.end(), clips[row].begin(), clips[row].end());
      mask.resize(x.size(), 1);
      x.resize(x.size() + width - length(row));
      mask.resize(x.size());
    }
    const Shape shape{std::ssize(rows), width, 1};
    Batch batch{{{"x", Tensor::of(shape, x)}}, labels(shape[0], width, x)};
    if (has_mask) batch.inputs["mask"] = Tensor::of(shape, mask);
    return batch;
  }
};

/// Their means are 1, 2, 3 and 4.
Clips level_clips() { return Clips({Steps(3, 1), Steps(20, 2), Steps(3, 3), Steps(7, 4)}); }

/// y = w * pooled(x), with w = 0.5.
OnnxBuilder pooling(const std::string& op, int64_t batch = -1) {
  OnnxBuilder model = OnnxBuilder().input("x", {batch, -1, 1}).output("y", {batch, 1});
  model.weight("w", Tensor::of<float>({1, 1}, {0.5})).node("Transpose", "x", "t", {{"perm", {0, 2, 1}}});
  return model.node(op, "t", "p").node("Flatten", "p", "f").node("MatMul", "f w", "y");
}

Steps predicted_values(const Model& model, Dataset& data, int64_t batch_size = 16) {
  Steps values;
  const auto listener = [&](int64_t /*row*/, const Prediction& prediction) {
    for (const float value : prediction.values.to_vector<float>()) values.push_back(value);
  };
  Predictor(model).predict_each(data, listener, 0, batch_size);
  return values;
}

TEST_CASE("A model without a mask never sees padding", "[api][own]") {
  const Model model = pooling("GlobalAveragePool", GENERATE(-1, 2)).model();
  const int64_t budget = GENERATE(int64_t{0}, int64_t{1} << 40);
  Clips data = level_clips();
  CHECK(distance(Tensor::of({4}, predicted_values(model, data)), Tensor::of<float>({4}, {0.5, 1, 1.5, 2})) < 1e-6);
  for (const int64_t batch_size : {1, 3, 16}) {
    CHECK(evaluate(model, data, {.batch_size = batch_size, .memory_budget_bytes = budget}).loss == Approx(7.5 / 4));
  }

  // The loss is 7.5 w^2, so each step takes 15% off w.
  TrainOptions options = plain_sgd(0.01);
  options.steps = 3;
  options.memory_budget_bytes = budget;
  options.shuffle = GENERATE(false, true);
  if (GENERATE(false, true)) options.loss.terms = {"output=y,labels=labels,loss=mse"};
  Trainer trainer(model, options, data);
  const FitResult result = trainer.fit(data, &data);
  const double w = 0.5 * std::pow(0.85, 3);
  CHECK(trainer.weight("w").values<float>()[0] == Approx(w));
  CHECK(result.after.value().loss == Approx(7.5 * w * w));
  CHECK(trainer.evaluate(data).loss == Approx(7.5 * w * w));
}

TEST_CASE("BatchNormalization trains on unpadded sequences in batches of one", "[api][own]") {
  OnnxBuilder model = OnnxBuilder().input("x", {-1, -1, 1}).output("y", {-1, 1});
  for (const char* name : {"gain", "variance"}) model.weight(name, Tensor::of<float>({1}, {1}));
  for (const char* name : {"shift", "mean"}) model.weight(name, Tensor::of<float>({1}, {0}));
  model.node("Transpose", "x", "t", {{"perm", {0, 2, 1}}})
      .node("BatchNormalization", "t gain shift mean variance", "n");
  model.node("GlobalAveragePool", "n", "p").node("Flatten", "p", "y");
  Clips data({Steps(3, 2), Steps(5, 2)});
  Trainer trainer(model.model(), {.batch_size = 1, .steps = 1, .train_mode = true}, data);
  trainer.fit(data);
  CHECK(trainer.model().weight("mean").values<float>()[0] == Approx(0.2));
}

TEST_CASE("Padding that the shortest example hides is still left out", "[api][own]") {
  const Model model = pooling("GlobalMaxPool").input("mask", {-1, -1, 1}).model();
  Clips data({Steps(2, 4), Steps(3, 4), Steps(4, -2), Steps(20, 0)});
  data.has_mask = true;
  CHECK(predicted_values(model, data) == Steps{2, 2, -1, 0});
  CHECK(evaluate(model, data).loss == Approx(9.0 / 4));
}

TEST_CASE("Padding that only some lengths show to a strided layer is left out", "[api][own]") {
  // The means of pairs of steps, summed under the mask. An odd length ends in half a pair.
  const OnnxBuilder::Integers pairs{{"kernel_shape", {2, 1}}, {"strides", {2, 1}}, {"ceil_mode", {1}}};
  OnnxBuilder model = OnnxBuilder().input("x", {-1, -1, 1}).input("mask", {-1, -1, 1}).output("y", {-1, 1});
  model.constant("one", Tensor::of<int64_t>({1}, {1})).constant("steps", Tensor::of<int64_t>({2}, {1, 2}));
  model.node("Unsqueeze", "x one", "image").node("AveragePool", "image", "means", pairs);
  model.node("Unsqueeze", "mask one", "shown")
      .node("MaxPool", "shown", "kept", pairs)
      .node("Mul", "means kept", "masked");
  model.node("ReduceSum", "masked steps", "y", {{"keepdims", {0}}});
  Clips data({Steps(2, 1), Steps(4, 1), Steps(5, 1), Steps(8, 1)});
  data.has_mask = true;
  CHECK(predicted_values(model.model(), data) == Steps{1, 2, 3, 4});
  CHECK(evaluate(model.model(), data).loss == Approx(7.5));
}

TEST_CASE("Steps that the model masks do not count in a mean", "[api][own]") {
  OnnxBuilder model = OnnxBuilder().input("x", {-1, -1, 1}).input("mask", {-1, -1, 1}).output("y", {-1, -1, 1});
  Clips data({Steps(3, 2), Steps(20, 2)});
  data.has_mask = true;
  data.labels = [](int64_t rows, int64_t width, const Steps&) { return Tensor(DType::Float32, {rows, width, 1}); };
  CHECK(evaluate(model.node("Mul", "x mask", "y").model(), data).loss == Approx(4));
}

TEST_CASE("A model that masks its padding keeps whole batches", "[api][own]") {
  OnnxBuilder model = OnnxBuilder().input("x", {-1, -1, 1}).input("mask", {-1, -1, 1}).output("y", {-1, 1});
  model.weight("w", Tensor::of<float>({1, 1}, {0.5})).constant("axes", Tensor::of<int64_t>({1}, {1}));
  model.node("Mul", "x mask", "kept").node("ReduceSum", "kept axes", "sum", {{"keepdims", {0}}});
  model.node("ReduceSum", "mask axes", "count", {{"keepdims", {0}}}).node("Div", "sum count", "mean");
  model.node("MatMul", "mean w", "y");
  Clips data = level_clips();
  data.has_mask = true;
  CHECK(evaluate(model.model(), data).loss == Approx(7.5 / 4));
  CHECK(data.unpadded_reads == 2);  // for the trial
  CHECK(predicted_values(model.model(), data) == Steps{0.5, 1, 1.5, 2});
  CHECK(data.unpadded_reads == 4);
}

TEST_CASE("The pooled features of sequences are cached, without their padding", "[api][own]") {
  OnnxBuilder model = OnnxBuilder().input("x", {-1, -1, 1}).output("y", {-1, 1});
  model.weight("body", noise({1, 64}, 1)).weight("head", noise({64, 1}, 2, 0.1F)).node("MatMul", "x body", "h");
  model.node("Transpose", "h", "t", {{"perm", {0, 2, 1}}}).node("GlobalAveragePool", "t", "p");
  model.node("Flatten", "p", "f").node("MatMul", "f head", "y");
  Clips data({Steps(30, 1), Steps(90, -1), Steps(50, 0.5)});
  TrainOptions options = plain_sgd(0.01);
  options.steps = 4;
  options.train.head = true;
  Trainer cached(model.model(), options, data);
  cached.fit(data);
  CHECK_THAT(cached.notes().back(), mentions("cached"));
  options.cache_frozen_prefix = false;
  Trainer plain(model.model(), options, data);
  plain.fit(data);
  CHECK(distance(cached, plain) < 1e-6);
  CHECK(distance(cached.weight("head"), noise({64, 1}, 2, 0.1F)) > 1e-4);
}

/// Scores for each step: y = x w.
Model stepwise(const Steps& w) {
  OnnxBuilder model = OnnxBuilder().input("x", {-1, -1, 1}).output("y", {-1, -1, std::ssize(w)});
  return model.weight("w", Tensor::of({1, std::ssize(w)}, w)).node("MatMul", "x w", "y").model();
}

TEST_CASE("The padding of targets for each step does not count", "[api][own]") {
  Clips data = level_clips();
  data.labels = [filler = GENERATE(-100.0F, 0.0F)](int64_t rows, int64_t width, Steps x) {
    for (float& value : x) value = value == 0 ? filler : 2 * value + 0.5F;
    return Tensor::of({rows, width, 1}, x);
  };
  CHECK(evaluate(stepwise({2}), data).loss == Approx(0.25));
  CHECK(predicted_values(stepwise({2}), data).size() == 33);
}

TEST_CASE("Padding gives CTC no frames", "[api][own]") {
  Clips data({Steps(2, 1), Steps(4, 1)});
  Shape spelt{1};
  data.labels = [&](int64_t rows, int64_t, const Steps&) {
    Shape all;
    for (int64_t row = 0; row < rows; ++row) all.insert(all.end(), spelt.begin(), spelt.end());
    return Tensor::of({rows, std::ssize(spelt)}, all);
  };
  // Of the 2^T equally likely alignments, T (T + 1) / 2 spell one label.
  const Model model = stepwise({0, 0});
  const double wanted = -(std::log(3.0 / 4) + std::log(10.0 / 16)) / 2;
  for (const int64_t batch_size : {1, 16}) {
    CHECK(evaluate(model, data, {.loss = {.kind = Loss::Ctc}, .batch_size = batch_size}).loss == Approx(wanted));
  }

  spelt = {1, 1};
  const auto names_it = mentions("row 0: its labels need 3 frames, but the model gives 2");
  CHECK_THROWS_WITH(evaluate(model, data, {.loss = {.kind = Loss::Ctc}}), names_it);
  CHECK_THROWS_WITH(Trainer(model, {.loss = {.kind = Loss::Ctc}}, data).fit(data), names_it);
}

TEST_CASE("Dynamic quantisation takes its scale from each example alone", "[api][own]") {
  const int64_t batch = GENERATE(-1, 2);
  const int64_t budget = GENERATE(int64_t{0}, int64_t{1} << 40);
  OnnxBuilder graph = OnnxBuilder().input("x", {batch, 1}).output("y", {batch, 1});
  graph.weight("w", Tensor::of<float>({1, 1}, {1})).node("DynamicQuantizeLinear", "x", "codes scale zero");
  const Model model = graph.node("DequantizeLinear", "codes scale zero", "h").node("MatMul", "h w", "y").model();
  // Beside 1000, the 1 would round to 0.
  TensorDataset data({{{"x", Tensor::of<float>({2, 1}, {1, 1000})}}, Tensor::of<float>({2, 1}, {0, 1000})});
  CHECK(predicted_values(model, data)[0] == Approx(1));
  CHECK(evaluate(model, data, {.memory_budget_bytes = budget}).loss == Approx(0.5));
  TrainOptions options = plain_sgd();
  options.memory_budget_bytes = budget;
  CHECK(Trainer(model, options).step(data.read(Shape{0, 1}, std::nullopt)).loss == Approx(0.5));
}

/// It records which rows are read for training.
class Watched : public TensorDataset {
 public:
  using TensorDataset::TensorDataset;
  Batch read(std::span<const int64_t> rows, std::optional<uint64_t> augmentation) override {
    if (augmentation) trained.insert(rows.begin(), rows.end());
    return TensorDataset::read(rows, augmentation);
  }
  std::set<int64_t> trained;
};

TEST_CASE("Identical examples stay on one side of a split", "[api][own]") {
  constexpr int64_t kDistinct = 10;
  Shape copies;
  for (int64_t row = 0; row < 4 * kDistinct; ++row) copies.push_back(row % kDistinct);
  TensorDataset distinct(separable_examples(kDistinct));
  Watched data(distinct.read(copies, std::nullopt));
  TrainOptions options{.epochs = 1, .seed = GENERATE(0U, 1U, 2U), .validation_split = 0.3};
  CHECK(Trainer(perceptron().model(), options, data).fit(data).after.value().examples == 12);
  REQUIRE(data.trained.size() == 28);
  for (const int64_t row : data.trained) CHECK(data.trained.contains((row + kDistinct) % data.size()));

  Watched same(distinct.read(Shape(8, 0), std::nullopt));
  CHECK_THROWS_WITH(Trainer(perceptron().model(), options, same).fit(same), mentions("identical"));

  // Nobody has asked for the split of a new head's trial, so it refuses nothing.
  Watched many(distinct.read(Shape(30, 0), std::nullopt));
  CHECK(Trainer(perceptron().model(), {.head_classes = 4}, many).fit(many).steps > 0);
}

TEST_CASE("A run whose steps were all skipped fails", "[api][own]") {
  // The loss is finite, but the gradient of the root at 0 is not.
  OnnxBuilder model =
      OnnxBuilder().input("x", {-1, 1}).output("y", {-1, 1}).weight("w", Tensor(DType::Float32, {1, 1}));
  model.node("MatMul", "x w", "h").node("Sqrt", "h", "y");
  TensorDataset data({{{"x", Tensor::of<float>({2, 1}, {1, 2})}}, Tensor::of<float>({2, 1}, {1, 1})});
  TrainOptions options{.learning_rate = 0.001, .steps = GENERATE(2, 100)};
  Trainer trainer(model.model(), options, data);
  CHECK_THROWS_WITH(trainer.fit(data, GENERATE(false, true) ? &data : nullptr),
                    mentions("steps in a row were not finite"));
}

}  // namespace
}  // namespace regio::test
