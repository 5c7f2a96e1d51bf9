// What a weight is must not depend on where the file keeps it.
#include <cmath>
#include <numbers>

#include "regio/custom.hpp"
#include "tests/api/models.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/onnx_bytes.hpp"

namespace regio::test {
namespace {

using WeightNames = std::vector<std::string>;

Tensor matrix_of(int64_t rows, int64_t columns, const std::function<double(double, double)>& element) {
  Tensor matrix(DType::Float32, {rows, columns});
  for (int64_t k = 0; k < matrix.size(); ++k) {
    const int64_t row = k / columns;
    matrix.values<float>()[k] = static_cast<float>(element(static_cast<double>(row), static_cast<double>(k % columns)));
  }
  return matrix;
}

/// Takes a step, and checks that the saved file computes what the trainer does. Returns that file.
Model step_and_save(Trainer& trainer, const Batch& batch, const Folder& folder) {
  const Tensor before = trainer.run(batch.inputs).at("y");
  trainer.step(batch);
  trainer.save_model(folder / "tuned.onnx");
  Model saved = Model::load(folder / "tuned.onnx");
  const Tensor after = trainer.run(batch.inputs).at("y");
  CHECK(distance(before, after) > 1e-4);
  CHECK(distance(Runner(saved).run(batch.inputs).at("y"), after) < 1e-5);
  return saved;
}

TEST_CASE("Weights in Constant nodes train, and are saved there", "[api][weights]") {
  OnnxBuilder model = OnnxBuilder().input("x", {-1, 6}).output("y", {-1, 3});
  model.constant("w1", noise({8, 6}, 2, 0.5)).constant("b1", noise({8}, 3, 0.1));
  model.constant("w2", noise({8, 3}, 4, 0.5)).constant("b2", noise({3}, 5, 0.1));
  model.node("Gemm", "x w1 b1", "h", {{"transB", {1}}}).node("Tanh", "h", "t").node("MatMul", "t w2", "p");
  Trainer trainer(model.node("Add", "p b2", "y").model(), plain_sgd());
  Trainer usual(perceptron().model(), plain_sgd());
  const Folder folder;
  step_and_save(trainer, separable_examples(8), folder);
  usual.step(separable_examples(8));
  CHECK(trainer.weight_names() == usual.weight_names());
  CHECK(distance(trainer, usual) == 0);
  CHECK_THAT(contents_of(folder / "tuned.onnx"), mentions("Constant"));
}

TEST_CASE("A Constant node beside initializers is a number of the formula", "[api][weights]") {
  OnnxBuilder model = perceptron(-1, "Identity").constant("anchors", noise({3}, 6)).node("Mul", "y anchors", "boxes");
  CHECK(Trainer(model.output("boxes", {-1, 3}).model(), {}).weight_names() == WeightNames{"b1", "b2", "w1", "w2"});
}

TEST_CASE("Branches that reuse names train, take LoRA and heads, and are saved", "[api][weights][lora][head]") {
  const auto branch = [](uint32_t seed) {
    OnnxBuilder body = OnnxBuilder().weight("w", noise({6, 5}, seed)).constant("v", noise({5, 3}, seed + 1));
    return body.node("MatMul", "x w", "h").node("Tanh", "h", "t").node("MatMul", "t v", "out").output("out", {-1, 3});
  };
  const bool first = GENERATE(false, true);
  OnnxBuilder model = OnnxBuilder().input("x", {-1, 6}).output("y", {-1, 3});
  model.weight("pick", Tensor::of<int64_t>({}, {first ? 1 : 0}).cast(DType::Bool))
      .branch("pick", "y", branch(2), branch(4));
  TrainOptions options = plain_sgd();
  size_t trained = 4;
  SECTION("whole") {}
  SECTION("LoRA") {
    options.lora.rank = 2;
    trained = 8;
  }
  SECTION("a new head") { options.head_classes = 4; }
  Trainer trainer(model.model(), options);
  CHECK(trainer.weight_names().size() == trained);
  const Folder folder;
  CHECK(step_and_save(trainer, separable_examples(8), folder).weight_names().size() == 5);
}

TEST_CASE("The head of a decoder that classifies lies before its choice of a token", "[api][weights][head]") {
  OnnxBuilder model = OnnxBuilder().input("x", {-1, 2, 3}).input("last", {-1}, DType::Int64).output("y", {-1, 3});
  model.weight("w", Tensor::of<float>({3, 3}, {1, 0, 0, 0, 1, 0, 0, 0, 1})).node("MatMul", "x w", "scores");
  model.node("Flatten", "scores", "rows", {{"axis", {2}}}).node("Gather", "rows last", "y");
  const Tensors inputs{{"x", Tensor::of<float>({1, 2, 3}, {9, 0, 0, 0, 0, 9})},
                       {"last", Tensor::of<int64_t>({1}, {1})}};
  CHECK(Predictor(model.model()).predict(inputs)[0].classes.at(0).index == 2);
  CHECK(Trainer(model.model(), {.head_classes = 5}).weight("w").shape() == Shape{3, 5});
}

TEST_CASE("Signal filters stay, unless they are named", "[api][weights]") {
  constexpr double kTurn = 2 * std::numbers::pi;
  const auto fourier = [](double bin, double tap) {
    return std::cos(kTurn * std::fmod(bin, 17) * tap / 32 + (bin < 17 ? 0 : kTurn / 4)) *
           (1 - std::cos(kTurn * tap / 32));
  };
  const auto mel = [](double band, double bin) { return std::max(0.0, 1 - std::abs(bin - 3 * band - 2) / 3); };
  const auto trains_filters = [](const Tensor& filters, bool by_rows, const TrainOptions& options = {}) {
    OnnxBuilder model = OnnxBuilder().input("x", {-1, 32}).output("y", {-1, 3}).weight("filters", filters);
    model.weight("w", noise({filters.shape()[by_rows ? 0 : 1], 3}, 2))
        .node("Gemm", "x filters", "f", {{"transB", {by_rows}}});
    return Trainer(model.node("MatMul", "f w", "y").model(), options).weight_names()[0].starts_with("filters");
  };
  CHECK_FALSE(trains_filters(matrix_of(34, 32, fourier), true));
  CHECK_FALSE(trains_filters(matrix_of(34, 32, fourier), true, {.lora = {.rank = 2}}));
  CHECK_FALSE(trains_filters(matrix_of(32, 34, [&](double tap, double bin) { return fourier(bin, tap); }), false));
  CHECK_FALSE(trains_filters(matrix_of(10, 32, mel), true));
  CHECK(trains_filters(matrix_of(10, 32, mel), true, {.train = {.pattern = "filters"}}));
  CHECK(trains_filters(noise({34, 32}, 3), true));
  CHECK(trains_filters(matrix_of(32, 32, [](double row, double column) { return row == column; }), true));
  CHECK(trains_filters(matrix_of(32, 32, [](double row, double column) { return std::sin(32 * row + column); }), true));
  CHECK(trains_filters(Tensor(DType::Float32, {32, 32}), true));
}

TEST_CASE("Frozen weights are left out of any choice", "[api][weights]") {
  const Model model = perceptron().model();
  CHECK(Trainer(model, {.train = {.freeze = "1"}}).weight_names() == WeightNames{"b2", "w2"});
  CHECK(Trainer(model, {.train = {.head = true, .freeze = "b"}}).weight_names() == WeightNames{"w2"});
  CHECK(Trainer(model, {.train = {.freeze = "w1"}, .lora = {.rank = 2}}).weight_names() ==
        WeightNames{"w2.lora_A", "w2.lora_B"});
  CHECK_THROWS_WITH(Trainer(model, {.train = {.freeze = "w3"}}), mentions("\"w3\" matches no float weight"));
}

TEST_CASE("A transposed copy of a table trains as one with it", "[api][weights]") {
  const Tensor table = noise({5, 4}, 2);
  const auto tied = [&](bool as_copy) {
    OnnxBuilder model = OnnxBuilder().input("x", {-1}, DType::Int64).output("y", {-1, 5}).weight("table", table);
    if (as_copy)
      model.weight("head",
                   matrix_of(4, 5, [&](double a, double b) { return table.values<float>()[std::lround(4 * b + a)]; }));
    if (!as_copy) model.node("Transpose", "table", "head");
    return model.node("Gather", "table x", "e").node("Tanh", "e", "t").node("MatMul", "t head", "y").model();
  };
  const Batch batch{{{"x", Tensor::of<int64_t>({3}, {0, 2, 4})}}, Tensor::of<int64_t>({3}, {1, 3, 0})};
  Trainer copied(tied(true), plain_sgd());
  Trainer shared(tied(false), plain_sgd());
  const Folder folder;
  const Model saved = step_and_save(copied, batch, folder);
  shared.step(batch);
  CHECK(distance(copied, shared) < 1e-7);
  CHECK(Trainer(saved, {}).weight_names() == WeightNames{"table"});
  copied.save_adapter(folder / "adapter");
  CHECK(distance(tied(true).with_adapter(folder / "adapter").weight("head"), saved.weight("head")) == 0);
}

TEST_CASE("An argument of a function is what the function's body makes of it", "[api][weights]") {
  const std::string body =
      proto::node("Sub", {"v", "m"}, {"c"}, "", 7) + proto::node("Mul", {"c", "k"}, {"out"}, "", 7);
  std::string function =
      proto::nested(1, "Scale") + body + proto::nested(5, "out") + proto::nested(9, proto::number(2, 17));
  for (const char* name : {"v", "m", "k"}) function += proto::nested(4, name);
  OnnxBuilder graph = OnnxBuilder().input("x", {-1, 6}).output("y", {-1, 6}).node("Scale", "x mean gain", "y");
  const std::string file =
      graph.weight("mean", noise({6}, 2)).weight("gain", noise({6}, 3)).bytes() + proto::nested(25, function);
  CHECK(Trainer(Model::from_bytes(std::as_bytes(std::span(file))), {}).weight_names() == WeightNames{"gain"});
}

TEST_CASE("A custom product trains by default, and takes LoRA", "[api][weights][custom][lora]") {
  const auto product = [](const custom::Node& node) {
    const custom::Value x = node.input(0) - node.input(2);
    const custom::Index row = custom::loop(x.shape()[0]);
    const custom::Index k = custom::loop(x.shape()[1]);
    const custom::Index n = custom::loop(node.input(1).shape()[0]);
    return custom::Values{custom::sum({row, n}, {k}, x({row, k}), node.input(1)({n, k}))};
  };
  OnnxBuilder graph = OnnxBuilder().input("x", {-1, 6}).output("y", {-1, 3}).node("Project", "x w mean", "y");
  graph.weight("w", noise({3, 6}, 2)).weight("mean", noise({1, 6}, 3));
  const Model model = custom::with_operator(graph.model(), "", "Project", product);
  CHECK(Trainer(model, {}).weight_names() == WeightNames{"w"});

  TrainOptions options = plain_sgd();
  options.lora.rank = 2;
  Trainer adapted(model, options);
  CHECK(adapted.weight_names() == WeightNames{"w.lora_A", "w.lora_B"});
  const Batch batch = separable_examples(8);
  const double first = adapted.step(batch).loss;
  CHECK(adapted.step(batch).loss < first);
  const Folder folder;
  adapted.save_model(folder / "tuned.onnx");
  const Model merged = custom::with_operator(Model::load(folder / "tuned.onnx"), "", "Project", product);
  CHECK(distance(Runner(merged).run(batch.inputs).at("y"), adapted.run(batch.inputs).at("y")) < 1e-5);
}

}  // namespace
}  // namespace regio::test
