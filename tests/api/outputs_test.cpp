// What an output is must not depend on how the file spells it.
#include <cmath>

#include "tests/api/models.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

/// x [batch, 6] -> z [batch, classes], to which a test adds the nodes that give y.
OnnxBuilder linear_scores(int64_t classes) {
  OnnxBuilder builder;
  builder.input("x", {-1, 6}).weight("w", noise({6, classes}, 2, 3)).node("MatMul", "x w", "z");
  builder.weight("last", Tensor::of<int64_t>({1}, {-1})).weight("one", Tensor::of<float>({}, {1}));
  return builder;
}

std::vector<double> two_losses(const OnnxBuilder& builder, const Batch& batch,
                               const TrainOptions& options = plain_sgd()) {
  Trainer trainer(builder.model(), options);
  const double first = trainer.step(batch).loss;
  return {first, trainer.step(batch).loss};
}

void check_same_losses(const std::vector<double>& got, const std::vector<double>& wanted) {
  for (size_t step = 0; step < wanted.size(); ++step) CHECK(got[step] == Approx(wanted[step]).epsilon(1e-4));
}

TEST_CASE("Every spelling of a softmax trains as its logits do", "[api][outputs]") {
  const Batch batch = separable_examples(9);
  const auto wanted = two_losses(linear_scores(3).node("Identity", "z", "y").output("y", {-1, 3}), batch);
  OnnxBuilder model = linear_scores(3).output("y", {-1, 3});
  SECTION("Exp and Div") { model.node("Exp", "z", "e").node("ReduceSum", "e last", "t").node("Div", "e t", "y"); }
  SECTION("the exponential of its logarithm") { model.node("LogSoftmax", "z", "l").node("Exp", "l", "y"); }
  SECTION("between transposes") {
    model.node("Transpose", "z", "t").node("Softmax", "t", "p", {{"axis", {0}}}).node("Transpose", "p", "y");
  }
  SECTION("the mean of an ensemble") { model.node("Softmax", "z", "p").node("Mean", "p p", "y"); }
  SECTION("rounded to eight bits") {
    model.weight("step", Tensor::of<float>({}, {1.0F / 256})).node("Softmax", "z", "p");
    model.node("QuantizeLinear", "p step", "q").node("DequantizeLinear", "q step", "y");
  }
  CHECK(model.model().gives_probabilities());
  check_same_losses(two_losses(model, batch), wanted);
}

TEST_CASE("A softmax that is certain and wrong still learns", "[api][outputs]") {
  const auto scaled = [](const char* last) {
    OnnxBuilder model = linear_scores(3).output("y", {-1, 3}).weight("huge", Tensor::of<float>({}, {1e3F}));
    return model.node("Mul", "z huge", "wild").node(last, "wild", "y");
  };
  const auto first_step = [](const OnnxBuilder& model) {
    return Trainer(model.model(), plain_sgd()).step(separable_examples(9));
  };
  CHECK(first_step(scaled("Softmax")).gradient_norm == Approx(first_step(scaled("Identity")).gradient_norm));
}

TEST_CASE("Every spelling of a sigmoid trains as its logit does", "[api][outputs]") {
  const Batch batch = separable_examples(9, 2);
  const auto wanted = two_losses(linear_scores(1).node("Identity", "z", "y").output("y", {-1, 1}), batch);
  OnnxBuilder model = linear_scores(1).output("y", {-1, 1});
  SECTION("by Exp") {
    model.node("Neg", "z", "n").node("Exp", "n", "e").node("Add", "e one", "d").node("Reciprocal", "d", "y");
  }
  SECTION("behind an If") {
    const OnnxBuilder branch = OnnxBuilder().node("Identity", "p", "out").output("out", {-1, 1});
    model.node("Sigmoid", "z", "p")
        .node("ReduceMax", "p", "top", {{"keepdims", {0}}})
        .node("Less", "top one", "unsure");
    model.branch("unsure", "y", branch, branch);
  }
  CHECK(model.model().gives_probabilities());
  check_same_losses(two_losses(model, batch), wanted);
}

TEST_CASE("Numbers that are only squashed or clipped are no probabilities", "[api][outputs]") {
  OnnxBuilder model = linear_scores(3).output("y", {-1, 3});
  SECTION("a rating") { model.node("Sigmoid", "z", "s").node("Add", "s s", "y"); }
  SECTION("a hyperbolic tangent") { model.node("Tanh", "z", "y"); }
  SECTION("a pixel") { model.node("Relu", "z", "r").node("Min", "r one", "y"); }
  SECTION("a gated value") { model.node("Sigmoid", "z", "s").node("Mul", "s z", "y"); }
  CHECK_FALSE(model.model().gives_probabilities());
}

TEST_CASE("Class and batch axes come from the graph, though all extents are equal", "[api][outputs]") {
  const auto sequences = [] {
    return OnnxBuilder().input("x", {-1, 3, 3, 6}).weight("w", noise({6, 3}, 2)).node("MatMul", "x w", "z");
  };
  Batch batch{{{"x", noise({3, 3, 3, 6}, 1)}}, separable_examples(27).labels.reshaped({3, 3, 3})};
  // The mean over all positions, as rows of one matrix.
  const Batch rows{{{"x", batch.inputs["x"].reshaped({27, 6})}}, batch.labels.reshaped({27})};
  const auto wanted = two_losses(
      OnnxBuilder().input("x", {-1, 6}).weight("w", noise({6, 3}, 2)).node("MatMul", "x w", "y").output("y", {-1, 3}),
      rows);
  const std::vector<int64_t> order = GENERATE(std::vector<int64_t>{0, 1, 2, 3}, std::vector<int64_t>{0, 3, 1, 2},
                                              std::vector<int64_t>{1, 0, 2, 3}, std::vector<int64_t>{1, 3, 2, 0});
  const bool softmax = GENERATE(false, true);
  OnnxBuilder model = sequences().node(softmax ? "Softmax" : "Identity", "z", "p");
  model.node("Transpose", "p", "y", {{"perm", order}}).output("y", {-1, -1, -1, -1});
  check_same_losses(two_losses(model, batch), wanted);
}

TEST_CASE("An attached head reads the features, wherever they lie", "[api][outputs][head]") {
  const std::vector<int64_t> order =
      GENERATE(std::vector<int64_t>{0, 1, 2}, std::vector<int64_t>{0, 2, 1}, std::vector<int64_t>{1, 0, 2});
  const auto embedding = [](const std::vector<int64_t>& axes) {
    OnnxBuilder builder = OnnxBuilder().input("x", {-1, 4, 6}).weight("w", noise({6, 4}, 2)).node("MatMul", "x w", "z");
    return builder.node("Relu", "z", "r").node("Transpose", "r", "y", {{"perm", axes}}).output("y", {-1, -1, -1});
  };
  const Batch batch{{{"x", noise({4, 4, 6}, 1)}}, separable_examples(4).labels};
  TrainOptions options = plain_sgd();
  options.head_classes = 3;
  check_same_losses(two_losses(embedding(order), batch, options), two_losses(embedding({0, 1, 2}), batch, options));

  const Folder folder;
  Trainer trainer(embedding(order).model(), options);
  trainer.step(batch);
  trainer.save_adapter(folder / "adapter");
  const Model adapted = embedding(order).model().with_adapter(folder / "adapter");
  CHECK(distance(Runner(adapted).run(batch.inputs).at("logits"), trainer.run(batch.inputs).at("logits")) < 1e-6);
}

TEST_CASE("The layer before a spelt-out softmax is the head", "[api][outputs][head]") {
  OnnxBuilder model = linear_scores(3).output("y", {-1, 3}).weight("shape", Tensor::of<int64_t>({2}, {-1, 3}));
  model.node("Reshape", "z shape", "r").node("Exp", "r", "e").node("ReduceSum", "e last", "t").node("Div", "e t", "y");
  Trainer trainer(model.model(), {.head_classes = 5});
  CHECK(trainer.weight_names() == std::vector<std::string>{"w"});
  CHECK(trainer.step(separable_examples(8, 5)).loss == Approx(std::log(5.0)).margin(0.05));
}

TEST_CASE("Other tools' class names are read, and follow the head", "[api][outputs][head]") {
  const auto [key, names] = GENERATE(std::pair{"names", R"({0: 'it\'s', 1: "b: 2", 2: 'c\xe9'})"},
                                     std::pair{"id2label", R"({"2": "c\u00e9", "0": "it's", "1": "b: 2"})"},
                                     std::pair{"names", R"(["it's", 'b: 2', 'cé'])"});
  const Model model = perceptron().metadata(key, names).model();
  CHECK(model.class_names() == std::vector<std::string>{"it's", "b: 2", "cé"});
  TensorDataset data(separable_examples(8, 2), {"up", "down"});
  const std::string changed = Trainer(model, {}, data).model().metadata().at(key);
  CHECK(changed == (key == std::string("names") ? R"({0: "up", 1: "down"})" : R"({"0": "up", "1": "down"})"));
  CHECK(perceptron().metadata(key, "{'epochs': 3}").model().class_names().empty());
}

}  // namespace
}  // namespace regio::test
