// What a model's folder says of its output: how tokens are pooled, and what the scores mean.
#include <cmath>

#include "tests/api/models.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

/// Token 0 is the padding, and would show in any pooling.
Model encoder_in(const Folder& folder, const std::string& pooling, const std::string& last_module = "Normalize") {
  OnnxBuilder model;
  model.input("input_ids", {-1, -1}, DType::Int64).input("attention_mask", {-1, -1}, DType::Int64);
  model.weight("table", Tensor::of<float>({4, 2}, {90, 90, 3, -4, -5, 12, 8, -6})).output("tokens", {-1, -1, 2});
  folder.write("model.onnx", model.node("Gather", "table input_ids", "tokens").bytes());
  if (pooling.empty()) return Model::load(folder.path());
  folder.write("1_Pooling/config.json", "{\"word_embedding_dimension\": 2, " + pooling + "}");
  folder.write("modules.json", R"([{"path": "", "type": "a.Transformer"}, {"path": "1_Pooling", "type": "a.Pooling"},
                                   {"path": "2", "type": "a.)" +
                                   last_module + "\"}]");
  return Model::load(folder.path());
}

Tensors padded_text() {
  return {{"input_ids", Tensor::of<int64_t>({1, 4}, {1, 2, 3, 0})},
          {"attention_mask", Tensor::of<int64_t>({1, 4}, {1, 1, 1, 0})}};
}

TEST_CASE("Embeddings and new heads pool the tokens as the folder says", "[api][folder][predictor]") {
  const auto [pooling, x, y] =
      GENERATE(table<std::string, float, float>({{"", 2, 2 / 3.0F},
                                                 {R"("pooling_mode_mean_tokens": true)", 2, 2 / 3.0F},
                                                 {R"("pooling_mode_cls_token": true)", 3, -4},
                                                 {R"("pooling_mode_max_tokens": true)", 8, 12},
                                                 {R"("pooling_mode": "lasttoken")", 8, -6}}));
  const Folder folder;
  const Model encoder = encoder_in(folder, pooling);
  const Tensor unit = Tensor::of<float>({2}, {x / std::hypot(x, y), y / std::hypot(x, y)});
  CHECK(distance(Predictor(encoder).predict(padded_text()).at(0).values, unit) < 1e-6);

  const Trainer trainer(encoder, {.head_classes = 2});
  trainer.save_model(folder / "tuned.onnx");
  trainer.save_adapter(folder / "adapter.safetensors");
  for (const Model& tuned :
       {Model::load(folder / "tuned.onnx"), encoder.with_adapter(folder / "adapter.safetensors")}) {
    const std::vector<float> w = tuned.weight("head.weight").to_vector<float>();
    const Tensor logits = Tensor::of<float>({1, 2}, {x * w[0] + y * w[2], x * w[1] + y * w[3]});
    CHECK(distance(Runner(tuned).run(padded_text()).at("logits"), logits) < 1e-6);
  }
}

TEST_CASE("A pooling that regio lacks is refused by name, where it would be used", "[api][folder][predictor]") {
  const Folder folder;
  const Model weighted = encoder_in(folder, R"("pooling_mode_weightedmean_tokens": true)");
  CHECK(Runner(weighted).run(padded_text()).at("tokens").size() == 8);
  CHECK_THROWS_WITH(Predictor(weighted), mentions("pooling_mode_weightedmean_tokens"));
  CHECK_THROWS_WITH(Trainer(weighted, {.head_classes = 2}), mentions("pooling_mode_weightedmean_tokens"));
  CHECK_THROWS_WITH(Predictor(encoder_in(folder, R"("pooling_mode": "cls")", "Dense")), mentions("Dense"));
}

TEST_CASE("The problem type says what a published head's scores mean", "[api][folder][predictor]") {
  const Folder folder;
  const std::string file = folder.write("model.onnx", perceptron().bytes());
  const Tensors inputs = separable_examples(1).inputs;
  const Tensor scores = Runner(Model::load(file)).run(inputs).at("y").reshaped({3});
  folder.write("config.json", R"({"problem_type": "regression", "id2label": {"0": "a", "1": "b", "2": "c"}})");
  CHECK(distance(Predictor(Model::load(file)).predict(inputs).at(0).values, scores) == 0);

  folder.write("config.json", R"({"problem_type": "multi_label_classification"})");
  const ClassProbability best = Predictor(Model::load(file)).predict(inputs).at(0).classes.at(0);
  CHECK(best.probability == Approx(1 / (1 + std::exp(-scores.values<float>()[best.index]))));
}

}  // namespace
}  // namespace regio::test
