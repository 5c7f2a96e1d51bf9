// A model is its folder.
#include "tests/api/models.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

using Texts = std::vector<std::string>;

constexpr const char* kPublishedConfig = R"({"id2label": {"2": "fox", "0": "cat", "1": "dog"}})";

/// The perceptron, loaded from a folder with these files.
Model model_beside(const Folder& folder, const Metadata& files, const OnnxBuilder& model = perceptron()) {
  for (const auto& [name, contents] : files) folder.write(name, contents);
  return Model::load(folder.write("model.onnx", model.bytes()));
}

Metadata metadata_beside(const Metadata& files, const OnnxBuilder& model = perceptron()) {
  return model_beside(Folder(), files, model).metadata();
}

std::string file_chosen_of(const Texts& names) {
  const Folder folder;
  for (const std::string& name : names) folder.write(name, perceptron().bytes());
  return Model::load(folder.path()).files().at(0).substr(folder.path().size() + 1);
}

TEST_CASE("A folder stands for its most exact model, and is refused if it has several", "[api][folder]") {
  CHECK(file_chosen_of({"onnx/model_int8.onnx", "onnx/model.onnx", "onnx/model_O2.onnx"}) == "onnx/model.onnx");
  CHECK(file_chosen_of({"onnx/model_q4.onnx", "onnx/model_fp16.onnx", "onnx/model_quantized.onnx"}) ==
        "onnx/model_fp16.onnx");
  CHECK(file_chosen_of({"model.onnx", "onnx/model.onnx", "tuned.onnx"}) == "model.onnx");
  CHECK(file_chosen_of({"net.int8.onnx", "net.onnx", "._net.onnx"}) == "net.onnx");
  CHECK_THROWS_WITH(file_chosen_of({"onnx/vision_model.onnx", "onnx/text_model.onnx"}),
                    mentions("onnx/text_model.onnx, onnx/vision_model.onnx"));
  CHECK_THROWS_WITH(file_chosen_of({"model_int8.onnx", "model_uint8.onnx"}), mentions("model_uint8.onnx"));
  CHECK_THROWS_WITH(file_chosen_of({"model.safetensors"}), mentions("without an .onnx file"));
}

TEST_CASE("The folder above counts for a file in onnx/, and for no other", "[api][folder]") {
  const Folder folder;
  folder.write("config.json", kPublishedConfig);
  const Model model = Model::load(folder.write("onnx/model.onnx", perceptron().bytes()));
  CHECK(model.class_names() == Texts{"cat", "dog", "fox"});
  REQUIRE(model.files().size() == 2);
  CHECK(contents_of(model.files()[1]) == kPublishedConfig);
  CHECK_THROWS_WITH(model.save(folder / "config.json"), mentions("cannot write"));
  CHECK(Model::load(folder.write("quantum/model.onnx", perceptron().bytes())).class_names().empty());
}

TEST_CASE("Only real names that fit the output name its classes", "[api][folder]") {
  const auto names_by = [](const std::string& config, const OnnxBuilder& model = perceptron()) {
    return model_beside(Folder(), {{"config.json", config}}, model).class_names();
  };
  CHECK(names_by(R"({"label_names": ["a", "b", "caf\u00e9"]})") == Texts{"a", "b", "café"});
  CHECK(names_by(R"({"id2label": {"0": "LABEL_0", "1": "LABEL_1", "2": "LABEL_2"}})").empty());
  CHECK(names_by(R"({"id2label": {"0": "no", "1": "yes"}})").empty());
  CHECK(names_by(kPublishedConfig, perceptron().metadata("names", "['a', 'b', 'c']")) == Texts{"a", "b", "c"});
  for (const int64_t width : {3, 4}) {
    const auto open = OnnxBuilder().input("x", {-1, width}).output("y", {-1, -1}).node("Relu", "x", "y");
    CHECK(names_by(kPublishedConfig, open).size() == (width == 3 ? 3 : 0));
  }
}

TEST_CASE("An unrelated config.json does no harm, and a malformed one is named", "[api][folder]") {
  for (const char* config : {"[1, 2]", R"({"id2label": 7, "model_type": {}, "limit": [0.0, Infinity], "size": 9})",
                             "\xEF\xBB\xBF {\"pad_token_id\": null}\r\n"}) {
    CHECK(metadata_beside({{"config.json", config}}).empty());
  }
  for (const char* config : {"", R"({"id2label": {"0": "cat")", "{} {}"})
    CHECK_THROWS_WITH(metadata_beside({{"config.json", config}}), mentions("config.json") && mentions("not valid"));
}

TEST_CASE("A tuned file is not misread by its base's files, and keeps what they said", "[api][folder]") {
  const Folder folder;
  const Folder elsewhere;
  const Model base = model_beside(folder, {{"config.json", R"({"id2label": {"0": "cat", "1": "dog", "2": "fox"},
                                                              "model_type": "mlp", "pad_token_id": 5})"}});
  const bool replaces = GENERATE(false, true);
  Trainer trainer(base, {.steps = 1, .head_classes = replaces ? 3 : 0});
  trainer.step(separable_examples(4));
  trainer.save_model(folder / "tuned.onnx");
  trainer.save_model(elsewhere / "tuned.onnx");
  trainer.save_adapter(folder / "adapter.safetensors");
  const Model moved = Model::load(elsewhere / "tuned.onnx");
  CHECK(moved.class_names() == (replaces ? Texts() : base.class_names()));
  CHECK(moved.metadata().at("regio.pad_token") == "5");
  CHECK(moved.metadata().at("regio.model_type") == "mlp");
  CHECK(Model::load(folder / "tuned.onnx").metadata() == moved.metadata());
  const Model adapted = base.with_adapter(folder / "adapter.safetensors");
  CHECK(adapted.metadata() == moved.metadata());
  CHECK(adapted.files().back() == folder / "adapter.safetensors");
}

TEST_CASE("Data may name a folder's classes in any order, or number them all", "[api][folder]") {
  const Folder folder;
  const auto loss_for = [](const Model& model, const Texts& names) {
    TensorDataset data(separable_examples(9), names);
    return Trainer(model, {}).evaluate(data).loss;
  };
  const Model plain = perceptron().model();
  const Model named = model_beside(folder, {{"config.json", kPublishedConfig}});
  CHECK(loss_for(named, {"dog", "fox", "cat"}) == loss_for(plain, {"1", "2", "0"}));
  CHECK(loss_for(named, {"1", "2", "0"}) == loss_for(plain, {"1", "2", "0"}));
  TensorDataset numbered(separable_examples(9), {"1", "2", "0"});
  Trainer trainer(named, {}, numbered);
  CHECK(trainer.model().class_names() == Texts{"cat", "dog", "fox"});
  CHECK(trainer.evaluate(numbered).loss == loss_for(plain, {"1", "2", "0"}));
  CHECK_THROWS_WITH(loss_for(named, {"1", "2", "3"}), mentions(R"(3 classes ("cat", "dog", "fox"))"));
}

TEST_CASE("A fine-tune on other classes drops those that the folder names", "[api][folder]") {
  const Folder folder;
  TensorDataset data(separable_examples(8, 2), {"ant", "bee"});
  const Trainer trainer(model_beside(folder, {{"config.json", kPublishedConfig}}), {}, &data);
  CHECK(trainer.model().class_names() == Texts{"ant", "bee"});
}

TEST_CASE("The settings of generation are recorded as they take effect", "[api][folder]") {
  const auto settings_by = [](const std::string& name, const std::string& json) {
    std::string all;
    for (const auto& [key, value] : metadata_beside({{name, json}}))
      all += key.substr(key.rfind('.') + 1) + "=" + value + " ";
    return all;
  };
  CHECK(settings_by("generation_config.json", R"({"do_sample": true, "temperature": 0.7, "min_p": 0.0})") ==
        "repetition_penalty=1 temperature=0.7 top_k=50 top_p=1 ");
  CHECK(settings_by("generation_config.json", R"({"temperature": 0.7, "min_p": 0.1, "repetition_penalty": 1.1})") ==
        "repetition_penalty=1.1 temperature=0 ");
  CHECK(settings_by("generation_config.json", R"({"num_beams": 4, "novelty": 1, "suppress_tokens": [], "_x": 1})") ==
        "repetition_penalty=1 temperature=0 unsupported=novelty, num_beams ");
  CHECK(settings_by("genai_config.json", R"({"model": {"type": "phi3", "pad_token_id": 32000},
      "search": {"do_sample": true, "top_k": 20, "top_p": null, "early_stopping": true, "num_beams": 1}})") ==
        "repetition_penalty=1 temperature=1 top_k=20 top_p=1 model_type=phi3 pad_token=32000 ");
  CHECK(settings_by("config.json", R"({"repetition_penalty": 1.2, "hidden_size": 8})") ==
        "repetition_penalty=1.2 temperature=0 ");
}

TEST_CASE("A feature extractor tells how sounds are prepared", "[api][folder]") {
  const auto record_by = [](const char* json) {
    return metadata_beside({{"preprocessor_config.json", json}}).at("regio.sound.sample_rate");
  };
  CHECK(record_by(R"({"sampling_rate": 16000, "do_normalize": true, "padding_side": "right"})") ==
        "16000 standardized");
  CHECK(record_by(R"({"sampling_rate": 8000, "padding_value": 1.0})") == "8000 unsupported: padding_value");
  CHECK(record_by(R"({"sampling_rate": 16000, "feature_size": 80, "n_fft": 400})") == "16000");
}

}  // namespace
}  // namespace regio::test
