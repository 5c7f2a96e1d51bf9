// What trains: defaults by use, choices by structure, heads and adapters.
#include <cmath>
#include <fstream>

#include "tests/api/models.hpp"
#include "tests/support/catch.hpp"

using namespace regio;
using namespace regio::test;

namespace {

using Strings = std::vector<std::string>;

Strings trained_names(const Model& model, const TrainOptions& options = {}) {
  return Trainer(model, options).weight_names();
}

Tensor first_output(const Model& model, const Tensors& inputs) {
  return Runner(model).run(inputs).at(model.outputs()[0].name);
}

/// Saves a trainer's result both ways, checks that each computes what the trainer does, and loads the ONNX file.
Model check_round_trips(Trainer& trainer, const Model& base, const Tensors& inputs, const Folder& folder) {
  const Tensor wanted = trainer.run(inputs).at(trainer.model().outputs()[0].name);
  trainer.save_model(folder / "tuned.onnx");
  trainer.save_adapter(folder / "adapter.safetensors");
  const Model adapted = base.with_adapter(folder / "adapter.safetensors");
  adapted.save(folder / "merged.onnx");
  CHECK(contents_of(folder / "merged.onnx") == contents_of(folder / "tuned.onnx"));
  Model tuned = Model::load(folder / "tuned.onnx");
  for (const Model& model : {tuned, adapted, trainer.model()}) {
    CHECK(distance(first_output(model, inputs), wanted) < 1e-4);
    CHECK(model.class_names() == tuned.class_names());
  }
  return tuned;
}

}  // namespace

TEST_CASE("Parameters train by default, and constants do not", "[api][trainables]") {
  OnnxBuilder builder;
  builder.input("image", {-1, 3, 4, 4}).input("ids", {-1, 5}, DType::Int64).output("y", {-1, 5, 1});
  builder.weight("mean", noise({3, 1, 1}, 1)).weight("inverse_std", noise({3, 1, 1}, 2));
  builder.node("Sub", "image mean", "centred").node("Mul", "centred inverse_std", "scaled");
  builder.weight("conv", noise({4, 3, 2, 2}, 3)).node("Conv", "scaled conv", "c", {{"strides", {2, 2}}});
  for (const char* name : {"gamma", "beta", "running_mean", "running_var"}) {
    builder.weight(name, Tensor::of<float>({4}, {1.5, 1, 2, 3}));
  }
  builder.node("BatchNormalization", "c gamma beta running_mean running_var", "n");
  builder.weight("shape", Tensor::of<int64_t>({3}, {0, 4, 4})).node("Reshape", "n shape", "patches");
  builder.weight("token", noise({1, 1, 4}, 4)).node("Concat", "token patches", "tokens", {{"axis", {1}}});
  builder.weight("table", noise({9, 4}, 5)).node("Gather", "table ids", "words").node("Add", "tokens words", "sum");
  builder.weight("positions", noise({9, 4}, 6)).weight("first", Tensor::of<int64_t>({5}, {0, 1, 2, 3, 4}));
  builder.node("Gather", "positions first", "here").node("Add", "sum here", "placed");
  builder.weight("cosines", Tensor::of<float>({2, 4}, {1, 1, 1, 1, std::cos(1.0F), 0.9, 0.99, 1}));
  builder.node("Gather", "cosines ids", "turn").node("Mul", "placed turn", "turned");
  builder.weight("mask", Tensor::of<float>({4}, {0, 0, -1e9, 0})).node("Add", "turned mask", "masked");
  builder.weight("half", Tensor::of<float>({}, {0.5})).node("Mul", "masked half", "halved");
  builder.weight("layer_scale", noise({4}, 7)).node("Mul", "halved layer_scale", "features");
  builder.weight("out", noise({1, 4}, 8)).node("Transpose", "out", "out_t").node("MatMul", "features out_t", "p");
  builder.weight("lone_bias", noise({1}, 9)).node("Add", "p lone_bias", "y").weight("unused", noise({4}, 10));
  const Model model = builder.model();

  CHECK(trained_names(model) ==
        Strings{"beta", "conv", "gamma", "layer_scale", "lone_bias", "out", "positions", "table", "token"});
  CHECK(trained_names(model, {.train = {.head = true}}) == Strings{"lone_bias", "out"});
  CHECK(trained_names(model, {.train = {.biases = true}}) == Strings{"beta", "lone_bias"});
  CHECK(trained_names(model, {.train = {.pattern = "^half$", .head = true}}) == Strings{"half", "lone_bias", "out"});
  CHECK_THROWS_WITH(trained_names(model, {.train = {.pattern = "unused"}}), mentions("matches no"));
  CHECK(trained_names(convolutional(8, 4).model(), {.train = {.last_layers = 2}}) ==
        Strings{"c2", "head", "head_bias"});
}

TEST_CASE("A step counts all of its forward pass, whichever algorithm computes that", "[api][inspect]") {
  OnnxBuilder net = OnnxBuilder().input("x", {-1, 64, 16, 16}).output("y", {-1, 4});
  net.weight("w", noise({64, 64, 3, 3}, 2)).node("Conv", "x w", "c", {{"pads", {1, 1, 1, 1}}});
  net.node("Relu", "c", "r").node("GlobalAveragePool", "r", "p").node("Flatten", "p", "f");
  const Model model = net.weight("head", noise({64, 4}, 3)).node("MatMul", "f head", "y").model();
  const Inspection found = inspect(model, {.train = {.head = true}});
  CHECK(found.forward_flops == Approx(16 * 2 * 64 * 64 * 46 * 46).epsilon(0.01));  // 46 taps in a row meet the image
  CHECK(found.step_flops > found.forward_flops);
  CHECK(found.step_flops < found.forward_flops * 1.15);  // with the transforms
}

TEST_CASE("Inspection counts the work, and lists every blocker at once", "[api][inspect]") {
  const Model model = convolutional(8, 4).model();
  const Inspection all = inspect(model, {}, {.lowered = true});
  const Inspection head = inspect(model, {.train = {.head = true}});
  CHECK(all.train_blockers.empty());
  CHECK(all.inputs.at(0).shape == Shape{16, 2, 8, 8});
  CHECK(all.forward_flops > 16 * 2 * 4 * 2 * 22 * 22);
  CHECK(head.step_flops < all.step_flops * 2 / 3);
  CHECK_THAT(all.lowered, mentions("Conv"));
  CHECK_THAT(all.lowered, !mentions("in order"));
  CHECK_THAT(inspect(model, {}, {.lowered = true, .after_pass = "layout"}).lowered, mentions("in order [0, 2, 3, 1]"));
  CHECK_THROWS_WITH(inspect(model, {}, {.lowered = true, .after_pass = "none"}), mentions("fold, narrow"));

  const Inspection empty = inspect(model, {}, {.inputs = image_examples(0, 8).inputs});
  CHECK(empty.train_blockers == std::vector<std::string>{"the batch has no examples"});

  OnnxBuilder unknown;
  unknown.input("x", {1}).output("y", {1}).node("Foo", "x", "a").node("Bar", "a", "y");
  CHECK(inspect(unknown.model()).run_blockers.size() == 2);

  OnnxBuilder blocked;
  blocked.input("x", {-1, 3}).output("y", {-1, 3});
  for (const std::string name : {"u", "v"}) {
    blocked.weight(name, noise({3, 3}, 1))
        .node("MatMul", "x " + name, name + "x")
        .node("Hardmax", name + "x", name + "h");
  }
  blocked.weight("w", noise({3, 3}, 2)).node("Add", "uh vh", "sum").node("MatMul", "sum w", "y");
  CHECK(inspect(blocked.model()).train_blockers.empty());
  const TrainOptions only_choosers{.train = {.pattern = "u|v"}};
  CHECK(inspect(blocked.model(), only_choosers).train_blockers.size() == 2);
  const Batch batch{{{"x", noise({2, 3}, 1)}}, Tensor::of<int64_t>({2}, {0, 1})};
  CHECK_THROWS_WITH(Trainer(blocked.model(), only_choosers).step(batch), mentions("to uh") && mentions("to vh"));
  CHECK(Trainer(blocked.model(), {.train = {.head = true}}).step(batch).gradient_norm > 0);
}

TEST_CASE("The head follows the classes that the data names", "[api][head]") {
  const Folder folder;
  const Model base = perceptron(-1, "Softmax").model();
  TensorDataset four(separable_examples(200, 4), {"a", "b", "c", "d \"quoted\""});
  Trainer replaced(base, {.learning_rate = 0.05, .epochs = 10}, four);
  CHECK_THAT(replaced.notes().at(0), mentions("Replaced the head"));
  replaced.fit(four);
  const Model named = check_round_trips(replaced, base, separable_examples(3).inputs, folder);
  CHECK(named.class_names() == four.class_names());
  CHECK(named.outputs()[0].shape == Shape{-1, 4});
  CHECK(named.gives_probabilities());
  CHECK(evaluate(named, four).accuracy > 0.9);

  SECTION("known classes are matched by name") {
    Batch swapped = separable_examples(50, 2);
    for (int64_t& label : swapped.labels.values<int64_t>()) label = 1 - label;
    TensorDataset reordered(swapped, {"b", "a"});
    TensorDataset ordered(separable_examples(50, 2), {"a", "b"});
    CHECK(Trainer(named, {}, reordered).evaluate(reordered).loss == evaluate(named, ordered).loss);
    TensorDataset strange(swapped, {"b", "z"});
    CHECK_THROWS_WITH(evaluate(named, strange), mentions("\"z\""));
  }
  SECTION("further classes grow it") {
    TensorDataset more(separable_examples(20, 2), {"e", "b"});
    const Model grown = Trainer(named, {}, more).model();
    CHECK(grown.class_names() == Strings{"a", "b", "c", "d \"quoted\"", "e"});
    CHECK(distance(grown.weight("b2").rows(0, 4), named.weight("b2")) == 0);
    CHECK(distance(grown.weight("w2").rows(7, 8).reshaped({5}).rows(0, 4),
                   named.weight("w2").rows(7, 8).reshaped({4})) == 0);
  }
  SECTION("numbers for labels change it only on request") {
    TensorDataset numbered(separable_examples(40, 5));
    CHECK_THROWS_WITH(Trainer(named, {}, numbered).fit(numbered), mentions("label 4"));
    Trainer five(named, {.epochs = 1, .head_classes = 5}, numbered);
    five.fit(numbered);
    CHECK(five.model().class_names().empty());
  }
}

TEST_CASE("A head whose weight is shared, transposed or reshaped is replaced too", "[api][head]") {
  const Folder folder;
  OnnxBuilder builder;
  builder.input("x", {-1, 6}).output("y", {-1, 6}).weight("tied", noise({6, 4}, 1)).weight("own", noise({6, 4}, 2));
  const std::string weight = GENERATE("tied", "own");
  builder.node("MatMul", "x tied", "h").node("Transpose", weight, "t").node("MatMul", "h t", "p");
  const Model base = builder.weight("shape", Tensor::of<int64_t>({2}, {-1, 6})).node("Reshape", "p shape", "y").model();
  Trainer trainer(base, {.train = {.head = true}, .head_classes = 3});
  trainer.step(separable_examples(4));
  const Model tuned = check_round_trips(trainer, base, separable_examples(4).inputs, folder);
  CHECK(first_output(tuned, separable_examples(4).inputs).shape() == Shape{4, 3});
  CHECK(distance(tuned.weight("tied"), base.weight("tied")) == 0);
  CHECK(tuned.weight(weight == "own" ? "own" : "head.weight").shape() == (weight == "own" ? Shape{3, 4} : Shape{4, 3}));
}

TEST_CASE("A head is attached to an embedding, over the tokens that the mask keeps", "[api][head]") {
  const Folder folder;
  OnnxBuilder builder;
  builder.input("ids", {-1, 3}, DType::Int64)
      .input("attention_mask", {-1, 3}, DType::Int64)
      .output("hidden", {-1, 3, 8});
  const Model base = builder.weight("table", noise({4, 8}, 1)).node("Gather", "table ids", "hidden").model();
  const Tensors inputs{{"ids", Tensor::of<int64_t>({3, 3}, {0, 1, 2, 0, 1, 3, 2, 2, 3})},
                       {"attention_mask", Tensor::of<int64_t>({3, 3}, {1, 1, 0, 1, 1, 0, 1, 1, 1})}};
  const bool per_token = GENERATE(false, true);
  TensorDataset data({inputs, per_token ? Tensor::of<int64_t>({3, 3}, {0, 1, -100, 0, 1, -100, 1, 1, 0})
                                        : Tensor::of<int64_t>({3}, {0, 0, 1})},
                     {"no", "yes"});
  Trainer trainer(base, {.learning_rate = 0.1, .steps = 30, .train = {.head = true}}, data);
  trainer.fit(data);
  const Model tuned = check_round_trips(trainer, base, inputs, folder);
  CHECK(evaluate(tuned, data).accuracy == 1);
  const Tensors outputs = Runner(tuned).run(inputs);
  CHECK(distance(outputs.at("hidden"), first_output(base, inputs)) == 0);
  CHECK(outputs.at("logits").shape() == (per_token ? Shape{3, 3, 2} : Shape{3, 2}));
  CHECK((distance(outputs.at("logits").rows(0, 1), outputs.at("logits").rows(1, 2)) == 0) == !per_token);
}

TEST_CASE("LoRA starts as the base model, learns, and merges into a change of its rank", "[api][lora]") {
  const Folder folder;
  OnnxBuilder turned;  // the weight on the left, and behind a Transpose
  turned.input("x", {-1, 6}).output("y", {-1, 3}).weight("w1", noise({8, 6}, 1)).weight("w2", noise({3, 8}, 2));
  turned.node("Gemm", "w1 x", "h", {{"transB", {1}}}).node("Tanh", "h", "t").node("Transpose", "w2", "w2_t");
  turned.node("Gemm", "t w2_t", "y", {{"transA", {1}}});
  const int which = GENERATE(0, 1, 2);
  const Model base = (which == 0 ? perceptron() : which == 1 ? turned : convolutional(8, 4)).model();
  const Batch batch = which == 2 ? image_examples(6, 8) : separable_examples(6);

  Trainer trainer(base, {.learning_rate = 0.02, .lora = {.rank = 1}});
  CHECK(distance(trainer.run(batch.inputs).at("y"), first_output(base, batch.inputs)) < 1e-6);
  const double first_loss = trainer.step(batch).loss;
  for (int step = 0; step < 40; ++step) trainer.step(batch);
  CHECK(trainer.step(batch).loss < 0.9 * first_loss);

  const Model tuned = check_round_trips(trainer, base, batch.inputs, folder);
  CHECK(tuned.weight_names() == base.weight_names());
  for (const std::string& name : base.weight_names()) {
    const Tensor before = base.weight(name);
    CHECK((distance(tuned.weight(name), before) > 0) == (before.rank() > 1));
    if (before.rank() == 1) continue;
    const std::vector<double> after = tuned.weight(name).to_vector<double>();
    const auto change = [&](int64_t at) { return after[at] - before.values<float>()[at]; };
    const int64_t width = before.size() / before.shape()[0];
    CHECK(change(0) * change(width + 1) == Approx(change(1) * change(width)).margin(1e-6));
  }
}

TEST_CASE("LoRA trains beside quantised weights, which stay as they are", "[api][lora]") {
  const Folder folder;
  OnnxBuilder builder;
  builder.input("x", {-1, 6}).output("y", {-1, 3}).weight("scale", Tensor::of<float>({}, {0.01}));
  builder.weight("q1", noise({6, 8}, 1, 60).cast(DType::Int8)).weight("q2", noise({8, 3}, 2, 60).cast(DType::Int8));
  builder.node("DequantizeLinear", "q1 scale", "w1").node("MatMul", "x w1", "h").node("Tanh", "h", "t");
  builder.node("DynamicQuantizeLinear", "t", "tq t_scale t_zero").node("MatMulInteger", "tq q2 t_zero", "whole");
  builder.node("Cast", "whole", "real", {{"to", {1}}})
      .node("Mul", "t_scale scale", "both")
      .node("Mul", "real both", "y");
  const Model base = builder.model();
  CHECK_THROWS_WITH(Trainer(base, {}), mentions("LoRA"));

  TensorDataset data(separable_examples(200));
  Trainer trainer(base, {.learning_rate = 0.02, .epochs = 8, .lora = {.rank = 2}});
  CHECK(trainer.weight_names() == Strings{"q1.lora_A", "q1.lora_B", "q2.lora_A", "q2.lora_B"});
  trainer.fit(data);
  const Model tuned = check_round_trips(trainer, base, separable_examples(5).inputs, folder);
  CHECK(evaluate(tuned, data).accuracy > 0.9);
  CHECK(distance(tuned.weight("q1"), base.weight("q1")) == 0);
  CHECK_THROWS_WITH(perceptron().model().with_adapter(folder / "adapter.safetensors"), mentions("q1.lora_A"));
}
