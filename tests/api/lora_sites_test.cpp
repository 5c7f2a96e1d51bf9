// One adapter for each weight, wherever the graph reads it.
#include <algorithm>

#include "tests/api/models.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/onnx_bytes.hpp"

namespace regio::test {
namespace {

Tensor pick(bool first) { return Tensor::of<int64_t>({}, {first ? 1 : 0}).cast(DType::Bool); }

/// y = tanh(x W) W in both branches of an If, which spell it in different ways.
OnnxBuilder twice_in_each_branch(const std::string& form) {
  const Tensor weight = noise({6, 6}, 2, 0.5);
  OnnxBuilder model = OnnxBuilder().input("x", {-1, 6}).input("pick", {}, DType::Bool).output("y", {-1, 6});
  const bool is_coded = form == "DequantizeLinear";
  model.weight("w", is_coded ? noise({6, 6}, 2, 64).cast(DType::Int8) : weight);
  model.weight("step", Tensor::of<float>({}, {1.0F / 128})).weight("square", Tensor::of<int64_t>({2}, {6, 6}));
  OnnxBuilder yes;
  OnnxBuilder no;
  yes.node(is_coded ? form : "Identity", is_coded ? "w step" : "w", "v");
  if (form == "copy") {
    no.weight("v", weight);
  } else if (form == "Transpose") {
    no.node(form, "w", "v");
  } else if (form == "Reshape") {
    no.node(form, "w square", "v");
  } else {
    no.node(form, "w step", "decoded").node("Reshape", "decoded square", "v");
  }
  yes.node("MatMul", "x v", "h").node("Tanh", "h", "t").node("MatMul", "t v", "out").output("out", {-1, 6});
  if (form == "Transpose") {  // the second product sees the inputs as the weight's outputs
    no.node("Gemm", "x v", "h", {{"transB", {1}}}).node("Tanh", "h", "t").node("Transpose", "t", "columns");
    no.node("MatMul", "v columns", "product").node("Transpose", "product", "out");
  } else {
    no.node("MatMul", "x v", "h").node("Tanh", "h", "t").node("MatMul", "t v", "out");
  }
  return model.branch("pick", "y", yes, no.output("out", {-1, 6}));
}

Tensor branch_result(const Model& model, bool first) {
  return Runner(model).run({{"x", noise({4, 6}, 1)}, {"pick", pick(first)}}).at("y");
}

Trainer after_lora_steps(const Model& model, const Batch& batch) {
  TrainOptions options = plain_sgd();
  options.lora.rank = 2;
  Trainer trainer(model, options);
  for (int step = 0; step < 3; ++step) trainer.step(batch);
  return trainer;
}

bool holds_adapter(const Model& model) { return std::ranges::count(model.weight_names(), "w.lora_A") > 0; }

TEST_CASE("Both branches of an If answer with the adapter that one of them trained", "[api][lora]") {
  const std::string form = GENERATE("copy", "Transpose", "Reshape", "DequantizeLinear");
  const bool trained_in = GENERATE(false, true);
  INFO(form << " " << trained_in);
  const Model base = twice_in_each_branch(form).model();
  Batch batch = separable_examples(8);
  batch.inputs["pick"] = pick(trained_in);
  const Trainer trainer = after_lora_steps(base, batch);
  CHECK(trainer.weight_names().size() == 2);
  const Tensor tuned = branch_result(trainer.model(), trained_in);
  CHECK(distance(tuned, branch_result(base, trained_in)) > 1e-3);

  const Folder folder;
  trainer.save_model(folder / "tuned.onnx");
  trainer.save_adapter(folder / "adapter");
  const Model saved = Model::load(folder / "tuned.onnx");
  CHECK(holds_adapter(saved) == (form == "DequantizeLinear"));
  for (const Model& model : {trainer.model(), saved, base.with_adapter(folder / "adapter")}) {
    for (const bool first : {false, true}) CHECK(distance(branch_result(model, first), tuned) < 1e-5);
  }
  const Model rounded = trainer.model().requantised();
  CHECK(distance(branch_result(rounded, false), branch_result(rounded, true)) < 1e-5);
}

TEST_CASE("The copies of a weight in two branches train as one", "[api][weights]") {
  const bool trained_in = GENERATE(false, true);
  const Model base = twice_in_each_branch("copy").model();
  Batch batch = separable_examples(8);
  batch.inputs["pick"] = pick(trained_in);
  Trainer trainer(base, plain_sgd());
  trainer.step(batch);
  const Tensor tuned = branch_result(trainer.model(), trained_in);
  CHECK(distance(tuned, branch_result(base, trained_in)) > 1e-3);

  const Folder folder;
  trainer.save_model(folder / "tuned.onnx");
  trainer.save_adapter(folder / "adapter");
  for (const Model& model :
       {trainer.model(), Model::load(folder / "tuned.onnx"), base.with_adapter(folder / "adapter")})
    CHECK(distance(branch_result(model, !trained_in), tuned) == 0);
}

TEST_CASE("A head that two branches share or copy is replaced by one", "[api][weights][head]") {
  OnnxBuilder body = OnnxBuilder().node("MatMul", "x w", "out").output("out", {-1, 3});
  OnnxBuilder model = OnnxBuilder().input("x", {-1, 6}).input("pick", {}, DType::Bool).output("y", {-1, 3});
  (GENERATE(false, true) ? model : body).weight("w", noise({6, 3}, 1));
  Trainer trainer(model.branch("pick", "y", body, body).model(), {.head_classes = 4});
  Batch batch = separable_examples(8);
  batch.inputs["pick"] = pick(true);
  trainer.step(batch);
  CHECK(distance(branch_result(trainer.model(), true), branch_result(trainer.model(), false)) == 0);
}

TEST_CASE("A Scan's body has the adapter of the layer before it", "[api][lora]") {
  const std::string body = proto::input("state", {-1, 6}) + proto::input("tick", {}) +
                           proto::node("MatMul", {"state", "w"}, {"next"}) + proto::output("next", {-1, 6});
  const std::string settings =
      proto::attribute("num_scan_inputs", 2, proto::number(3, 1)) + proto::attribute("body", 5, proto::nested(6, body));
  const Folder folder;
  const Model base = Model::load(folder.write(
      "base.onnx",
      proto::model(proto::input("x", {-1, 6}) + proto::output("y", {-1, 6}) +
                   proto::weight("w", {6, 6}, noise({6, 6}, 2, 0.5).to_vector<float>()) +
                   proto::weight("ticks", {5}, {0, 0, 0, 0, 0}) + proto::node("MatMul", {"x", "w"}, {"h"}) +
                   proto::node("Scan", {"h", "ticks"}, {"y"}, settings))));
  const Batch batch = separable_examples(8);
  Trainer trainer = after_lora_steps(base, batch);
  trainer.save_model(folder / "tuned.onnx");
  const Model merged = Model::load(folder / "tuned.onnx");
  CHECK(merged.weight_names() == base.weight_names());
  CHECK(distance(merged.weight("w"), base.weight("w")) > 1e-4);
  CHECK(distance(Runner(merged).run(batch.inputs).at("y"), trainer.run(batch.inputs).at("y")) < 1e-6);
}

TEST_CASE("A weight that is also read transposed has one adapter", "[api][lora]") {
  OnnxBuilder model = OnnxBuilder().input("x", {-1, 6}).output("y", {-1, 6}).weight("w", noise({6, 4}, 2));
  model.node("MatMul", "x w", "h").node("Tanh", "h", "t").node("Gemm", "t w", "y", {{"transB", {1}}});
  const Batch batch = separable_examples(8);
  Trainer trainer = after_lora_steps(model.model(), batch);
  const Folder folder;
  trainer.save_model(folder / "tuned.onnx");
  trainer.save_adapter(folder / "adapter");
  const Model merged = Model::load(folder / "tuned.onnx");
  CHECK(merged.weight_names() == std::vector<std::string>{"w"});
  CHECK(distance(merged.weight("w"), model.model().weight("w")) > 1e-3);
  for (const Model& tuned : {merged, model.model().with_adapter(folder / "adapter")}) {
    CHECK(distance(Runner(tuned).run(batch.inputs).at("y"), trainer.run(batch.inputs).at("y")) < 1e-5);
  }
}

TEST_CASE("An adapter stays beside a weight of 16 bits, which would round it away", "[api][lora]") {
  const DType type = GENERATE(DType::Float16, DType::BFloat16);
  OnnxBuilder model = OnnxBuilder().input("x", {-1, 6}).output("y", {-1, 3}).weight("w", noise({6, 3}, 2).cast(type));
  const Model base = model.node("Cast", "w", "v", {{"to", {1}}}).node("MatMul", "x v", "y").model();
  const Batch batch = separable_examples(8);
  const Folder folder;
  Model tuned = base;
  for (const std::string name : {"first.onnx", "second.onnx"}) {  // the second adapter goes beside the first
    Trainer trainer = after_lora_steps(tuned, batch);
    CHECK(trainer.weight_names().size() == 2);
    trainer.save_model(folder / name);
    const Tensor before = Runner(tuned).run(batch.inputs).at("y");
    tuned = Model::load(folder / name);
    const Tensor after = Runner(tuned).run(batch.inputs).at("y");
    CHECK(distance(after, before) > 1e-3);
    CHECK(distance(after, trainer.run(batch.inputs).at("y")) < 1e-6);
  }
  const Model rounded = after_lora_steps(base, batch).model().requantised();
  CHECK_FALSE(holds_adapter(rounded));
  CHECK(distance(rounded.weight("w"), base.weight("w")) > 0);
}

TEST_CASE("An earlier file's adapters for each reader of one weight stay apart", "[api][lora]") {
  // Written by the first release, for this model, with the result that it gave.
  const Model base = Model::load(REGIO_API_FIXTURES "/called-twice.onnx");
  const Model adapted = base.with_adapter(REGIO_API_FIXTURES "/adapter-called-twice.safetensors");
  const Tensor result = Runner(adapted).run({{"x", Tensor::of<float>({1, 2}, {1, -1})}}).at("y");
  CHECK(distance(result, Tensor::of<float>({1, 2}, {-0.39922011F, -0.49599624F})) < 1e-5);
}

}  // namespace
}  // namespace regio::test
