// Adapters and heads on quantised layers, and the files that adapters are kept in.
#include <cmath>

#include "tests/api/models.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

constexpr float kWeightStep = 1.0F / 64;

/// x [batch, 6] -> one layer of int8 weights -> y [batch, 3], in each form that quantisers write.
OnnxBuilder quantised_layer(const std::string& form) {
  Tensor codes = noise({6, 3}, 2, 64).cast(DType::Int8);
  codes.values<int8_t>()[0] = -127;
  codes.values<int8_t>()[1] = 127;
  OnnxBuilder model = OnnxBuilder().input("x", {-1, 6}).output("y", {-1, 3}).weight("w", codes);
  model.weight("ws", Tensor::of<float>({3}, {kWeightStep, kWeightStep / 2, kWeightStep}))
      .weight("wz", Tensor(DType::Int8, {3}));
  model.weight("xs", Tensor::of<float>({}, {1.0F / 127})).weight("ys", Tensor::of<float>({}, {1.0F / 24}));
  model.weight("z", Tensor::of<uint8_t>({}, {128}));
  if (form == "dynamic") {
    model.node("DynamicQuantizeLinear", "x", "q s o").node("MatMulInteger", "q w o wz", "sums");
    return model.node("Cast", "sums", "f", {{"to", {1}}}).node("Mul", "s ws", "both").node("Mul", "f both", "y");
  }
  model.node("QuantizeLinear", "x xs z", "q").node("DequantizeLinear", "r ys z", "y");
  if (form == "QLinearMatMul") return model.node(form, "q xs z w ws wz ys z", "r");
  if (form == "com.microsoft.QGemm") {
    return model.weight("b", Tensor::of<int32_t>({3}, {900, -4000, 0})).node(form, "q xs z w ws wz b ys z", "r");
  }
  model.node("DequantizeLinear", "q xs z", "d").node("DequantizeLinear", "w ws wz", "v");
  return model.node("MatMul", "d v", "p").node("QuantizeLinear", "p ys z", "r");
}

Tensor scores_of(const Model& model) { return Runner(model).run(separable_examples(32).inputs).at("y"); }

TEST_CASE("Heads and adapters see through quantisation", "[api][quantised][lora][head]") {
  const std::string form = GENERATE("QDQ", "dynamic", "QLinearMatMul", "com.microsoft.QGemm");
  INFO(form);
  const Model model = quantised_layer(form).model();
  const Folder folder;
  constexpr double kOneResultStep = 1.01 / 24;

  SECTION("a grown head keeps the old classes' scores, and reads the features") {
    Trainer trainer(model, {.head_classes = 4, .head_change = HeadChange::Grow});
    CHECK(trainer.weight("head.weight").shape() == Shape{6, 4});
    trainer.save_model(folder / "tuned.onnx");
    const std::vector<float> grown = scores_of(Model::load(folder / "tuned.onnx")).to_vector<float>();
    CHECK_THROWS_WITH(Model::load(folder / "tuned.onnx").weight("w"), mentions("no weight"));
    const std::vector<float> old = scores_of(model).to_vector<float>();
    for (size_t k = 0; k < old.size(); ++k) CHECK(std::abs(grown[k / 3 * 4 + k % 3] - old[k]) < kOneResultStep);
    trainer.save_adapter(folder / "adapter");
    CHECK(scores_of(model.with_adapter(folder / "adapter")).to_vector<float>() == grown);
  }

  SECTION("an adapter starts as nothing, learns, and can be rounded into the weight") {
    TrainOptions options = plain_sgd(0.05);
    options.lora.rank = 2;
    Trainer trainer(model, options);
    CHECK(distance(scores_of(trainer.model()), scores_of(model)) < kOneResultStep);
    const double first = trainer.step(separable_examples(32)).loss;
    for (int step = 0; step < 8; ++step) trainer.step(separable_examples(32));
    CHECK(trainer.step(separable_examples(32)).loss < 0.95 * first);
    trainer.save_model(folder / "tuned.onnx");
    const Tensor tuned = scores_of(Model::load(folder / "tuned.onnx"));
    CHECK(distance(tuned, scores_of(trainer.model())) == 0);

    trainer.model().requantised().save(folder / "rounded.onnx");
    const Model rounded = Model::load(folder / "rounded.onnx");
    CHECK(rounded.weight_names() == model.weight_names());
    CHECK(distance(scores_of(rounded), tuned) < distance(scores_of(model), tuned) / 2);
  }
}

TEST_CASE("An adapter is refused on other weights, unless that is asked for", "[api][lora]") {
  const auto with_weight = [](uint32_t seed) {
    return OnnxBuilder()
        .input("x", {-1, 6})
        .output("y", {-1, 3})
        .weight("w", noise({6, 3}, seed))
        .node("MatMul", "x w", "y");
  };
  const Folder folder;
  Trainer trainer(with_weight(2).model(), {.lora = {.rank = 2}});
  trainer.step(separable_examples(8));
  trainer.save_adapter(folder / "adapter");
  const Model annotated = with_weight(2).metadata("licence", "MIT").model();
  CHECK(distance(scores_of(annotated.with_adapter(folder / "adapter")), scores_of(trainer.model())) == 0);
  const Model other = with_weight(3).model();
  CHECK_THROWS_WITH(other.with_adapter(folder / "adapter"), mentions("Model::with_foreign_adapter"));
  CHECK(distance(scores_of(other.with_foreign_adapter(folder / "adapter")), scores_of(other)) > 0);
}

TEST_CASE("A weight that is not finite is not merged", "[api][lora]") {
  Trainer trainer(perceptron().model(), {.lora = {.rank = 1}});
  trainer.set_weight("w2.lora_A", noise({1, 8}, 1, 1e30F));
  trainer.set_weight("w2.lora_B", noise({3, 1}, 1, 1e30F));
  const Folder folder;
  CHECK_THROWS_WITH(trainer.model().save(folder / "tuned.onnx"), mentions("\"w2\" is not finite"));
  CHECK(folder.names().empty());
}

}  // namespace
}  // namespace regio::test
