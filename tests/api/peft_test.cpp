// Adapters to and from PEFT's folders. There, a module's weight is W + alpha / r * B A.
#include "tests/api/models.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

/// `tensors` are float32, and named without PEFT's prefix. Gives the folder's path.
std::string peft_folder(const Folder& folder, const std::string& settings, const Tensors& tensors) {
  std::string header;
  std::string data;
  for (const auto& [name, tensor] : tensors) {
    const size_t start = data.size();
    data.append(reinterpret_cast<const char*>(tensor.data()), tensor.size_bytes());
    header += (header.empty() ? "{" : ",") + (R"("base_model.model.)" + name) + R"(":{"dtype":"F32","shape":)" +
              to_string(tensor.shape()) + R"(,"data_offsets":[)" + std::to_string(start) + "," +
              std::to_string(data.size()) + "]}";
  }
  header += "}";
  std::string length(8, '\0');
  for (size_t k = 0; k < 4; ++k) length[k] = static_cast<char>(header.size() >> (8 * k));
  folder.write("peft/adapter_model.safetensors", length + header + data);
  folder.write("peft/adapter_config.json", R"({"peft_type": "LORA", "r": 2, "lora_alpha": 3)" + settings + "}");
  return folder / "peft";
}

/// Of rank 2, for a Linear of 6 inputs and outputs.
Tensors matrices_for(const std::string& module) {
  return {{module + ".lora_A.weight", noise({2, 6}, 7)}, {module + ".lora_B.weight", noise({6, 2}, 8)}};
}

Tensor with_those_matrices(const Tensor& weight, float scale = 1.5) {
  const std::vector<float> a = noise({2, 6}, 7).to_vector<float>();
  const std::vector<float> b = noise({6, 2}, 8).to_vector<float>();
  std::vector<float> sum = weight.to_vector<float>();
  for (size_t k = 0; k < sum.size(); ++k) sum[k] += scale * (b[k / 6 * 2] * a[k % 6] + b[k / 6 * 2 + 1] * a[6 + k % 6]);
  return Tensor::of({6, 6}, sum);
}

/// Two calls of a Linear without a bias, as TorchScript's exporter names them. Without `second`, they share a weight.
Model two_calls(const std::string& first_scope, const std::string& second_scope, const Tensor& first,
                const std::optional<Tensor>& second = {}) {
  OnnxBuilder model = OnnxBuilder().input("x", {-1, 6}).output("y", {-1, 6}).weight("onnx::1", first);
  if (second) model.weight("onnx::2", *second);
  model.named(first_scope + "/Gemm").node("Gemm", "x onnx::1", "h", {{"transB", {1}}}).node("Tanh", "h", "t");
  return model.named(second_scope + "/Gemm")
      .node("Gemm", second ? "t onnx::2" : "t onnx::1", "y", {{"transB", {1}}})
      .model();
}

double gap(const Model& a, const Model& b) {
  const Tensors inputs = separable_examples(8).inputs;
  return distance(Runner(a).run(inputs).at("y"), Runner(b).run(inputs).at("y"));
}

Trainer stepped_with_lora(const Model& model, const std::string& pattern = "") {
  TrainOptions options = plain_sgd();
  options.lora = {.rank = 2, .alpha = 3, .pattern = pattern};
  Trainer trainer(model, options);
  for (int step = 0; step < 2; ++step) trainer.step(separable_examples(8));
  return trainer;
}

TEST_CASE("PEFT's settings are honoured, harmless, or refused by name", "[api][lora][peft]") {
  const Folder folder;
  const Tensor w = noise({6, 6}, 2);
  const Tensor v = noise({6, 6}, 3);
  const Model base = two_calls("/block/fc", "/head", w, v);
  const std::pair<const char*, float> scales[] = {
      {R"(, "init_lora_weights": "gaussian", "lora_dropout": 0.1, "of_tomorrow": null, "loftq_config": { })", 1.5F},
      {R"(, "use_rslora": true)", 2.1213203F},
      {R"(, "alpha_pattern": {"c": 9, "fc": 1e0, "block.fc": 5})", 0.5F},
      {R"(, "r": 16, "rank_pattern": {"^block.fc": 2})", 1.5F}};
  for (const auto& [settings, scale] : scales) {
    INFO(settings);
    const Model adapted = base.with_adapter(peft_folder(folder, settings, matrices_for("block.fc")));
    CHECK(gap(adapted, two_calls("/a", "/b", with_those_matrices(w, scale), v)) < 1e-5);
  }
  for (const std::string key : {"use_dora", "lora_bias", "of_tomorrow", "init_lora_weights", "peft_type"}) {
    const std::string path = peft_folder(folder, ", \"" + key + R"(": "pissa")", matrices_for("block.fc"));
    CHECK_THROWS_WITH(base.with_adapter(path), mentions(key));
  }
  CHECK_THROWS_WITH(base.with_adapter(peft_folder(folder, R"(, "r": 4)", matrices_for("head"))), mentions("rank 2"));
}

TEST_CASE("Each tensor of PEFT's is used, is a copy of the model's, or is refused", "[api][lora][peft]") {
  const Folder folder;
  const Tensor w = noise({6, 6}, 2);
  const Tensor v = noise({6, 6}, 3);
  const auto with = [&](const Model& base, const std::string& name, const Tensor& value, const std::string& settings) {
    Tensors tensors = matrices_for("fc");
    tensors[name] = value;
    return base.with_adapter(peft_folder(folder, settings, tensors));
  };
  const Model base = two_calls("/fc", "/head", w, v);
  CHECK(gap(with(base, "fc.base_layer.weight", w, ""), two_calls("/a", "/b", with_those_matrices(w), v)) < 1e-5);
  CHECK_THROWS_WITH(with(base, "fc.base_layer.weight", v, ""), mentions("differs"));
  CHECK_THROWS_WITH(with(base, "norm.weight", noise({6}, 1), ""), mentions("\"norm.weight\""));
  CHECK_THROWS_WITH(with(base, "table.lora_embedding_A", w, ""), mentions("lora_embedding_A"));

  const std::string saves_head = R"(, "modules_to_save": ["head"])";
  const Tensor head = noise({6, 6}, 4);
  CHECK(gap(with(base, "head.weight", head, saves_head), two_calls("/a", "/b", with_those_matrices(w), head)) < 1e-5);
  CHECK_THROWS_WITH(with(two_calls("/fc", "/head", w), "head.weight", head, saves_head), mentions("shared"));
}

TEST_CASE("PEFT's adapter goes to each call of its module, and to no other module", "[api][lora][peft]") {
  const Folder folder;
  const Tensor w = noise({6, 6}, 2);
  const Tensor v = noise({6, 6}, 3);
  const Tensor changed = with_those_matrices(w);
  const auto adapted = [&](const Model& base, const std::string& module) {
    return base.with_adapter(peft_folder(folder, "", matrices_for(module)));
  };
  CHECK(gap(adapted(two_calls("/a", "/a_1", w), "a"), two_calls("/a", "/b", changed)) < 1e-5);
  CHECK(gap(adapted(two_calls("/a", "/a_1", w, w), "a"), two_calls("/a", "/b", changed)) < 1e-5);
  CHECK_THROWS_WITH(adapted(two_calls("/a", "/a_1", w, v), "a"), mentions("two modules"));
  const Model namesakes = two_calls("/block/proj", "/proj", w, v);
  CHECK(gap(adapted(namesakes, "block.proj"), two_calls("/a", "/b", changed, v)) < 1e-5);
  CHECK(gap(adapted(namesakes, "wrapper.block.proj"), two_calls("/a", "/b", changed, v)) < 1e-5);
  CHECK(gap(adapted(two_calls("/m/proj", "/m/block/proj", w, v), "proj"), two_calls("/a", "/b", changed, v)) < 1e-5);
  CHECK_THROWS_WITH(adapted(two_calls("/a/proj", "/b/proj", w, v), "proj"), mentions("could be"));
  CHECK_THROWS_WITH(adapted(namesakes, "other"), mentions("no layer for its tensor"));

  // Of two modules with a tied weight, only one changes, also in the files that are made of that.
  const Model tied = adapted(two_calls("/a", "/b", w), "a");
  tied.save(folder / "tied.onnx");
  CHECK(gap(Model::load(folder / "tied.onnx"), two_calls("/a", "/b", changed, w)) < 1e-5);

  for (const Model& model : {namesakes, two_calls("/block/proj/0", "/proj", w, v)}) {
    stepped_with_lora(model, "^proj").save_peft_adapter(folder / "ours");
    CHECK_THAT(contents_of(folder / "ours/adapter_config.json"), mentions(R"("target_modules": "proj")"));
  }
}

TEST_CASE("A module's path takes the ModuleDict that its neighbour's parameter shows", "[api][lora][peft]") {
  OnnxBuilder model = OnnxBuilder().input("x", {-1, 6}).output("y", {-1, 6}).weight("onnx::1", noise({6, 6}, 2));
  model.weight("body.h.0.norm.weight", noise({6}, 3)).named("/h.0/norm/Mul").node("Mul", "x body.h.0.norm.weight", "n");
  const Model base = model.named("/h.0/attn/fc/MatMul").node("MatMul", "n onnx::1", "y").model();
  const Folder folder;
  const Trainer trainer = stepped_with_lora(base);
  trainer.save_peft_adapter(folder / "written");
  CHECK_THAT(contents_of(folder / "written/adapter_config.json"), mentions(R"(["body.h.0.attn.fc"])"));
  CHECK(gap(base.with_adapter(folder / "written"), trainer.model()) < 1e-6);
}

TEST_CASE("PEFT's format is refused across a folded BatchNorm, before training", "[api][lora][peft]") {
  const auto convolution = [](const std::string& node, const std::string& weight, int64_t groups = 1) {
    OnnxBuilder model = OnnxBuilder().input("x", {-1, 6, 1}).output("y", {-1, 6, 1});
    model.weight(weight, noise({6, 6 / groups, 1}, 2)).weight("conv.bias", noise({6}, 3));
    return model.named(node).node("Conv", "x " + weight + " conv.bias", "y", {{"group", {groups}}}).model();
  };
  const Folder folder;
  const std::string path = peft_folder(folder, "", matrices_for("conv"));
  const TrainOptions lora{.lora = {.rank = 2}};
  for (const Model& folded : {convolution("/conv/Conv", "onnx::Conv_12"), convolution("node_Conv_18", "conv.weight")}) {
    CHECK_THROWS_WITH(folded.with_adapter(path), mentions("BatchNorm"));
    CHECK_THROWS_WITH(Trainer(folded, lora).check_peft_adapter(), mentions("BatchNorm"));
  }
  const Model plain = convolution("/conv/Conv", "conv.weight");
  plain.with_adapter(path).save(folder / "merged.onnx");
  const Tensor merged = Model::load(folder / "merged.onnx").weight("conv.weight");
  CHECK(distance(merged.reshaped({6, 6}), with_those_matrices(plain.weight("conv.weight"))) < 1e-6);
  CHECK_THROWS_WITH(Trainer(convolution("/conv/Conv", "conv.weight", 2), lora).check_peft_adapter(),
                    mentions("groups"));
  CHECK_THROWS_WITH(Trainer(plain, {}).check_peft_adapter(), mentions("LoRA adapters alone"));
}

/// y is the outputs of these projections of one layer, side by side: four of the attention's, then four of the MLP's.
/// With a `family`, they are named as ONNX Runtime GenAI's builder does.
Model projections(const std::vector<std::pair<std::string, int64_t>>& modules, const char* family = nullptr) {
  const Tensor all = noise({8, 6}, 2);
  OnnxBuilder model = OnnxBuilder().input("x", {-1, 6}).output("y", {-1, 8});
  if (family != nullptr && *family != '\0') model.metadata("regio.model_type", family);
  std::string results;
  int64_t row = 0;
  for (const auto& [path, rows] : modules) {
    const std::string weight = family != nullptr ? path + ".MatMul.weight" : "val_" + std::to_string(row);
    model.weight(weight, all.rows(row, row + rows)).named("/model/layers.0/" + path + "/Gemm");
    model.node("Gemm", "x " + weight, path, {{"transB", {1}}});
    if (path == "attn/qkv_proj") {
      model.weight("sizes", Tensor::of<int64_t>({3}, {2, 1, 1}))
          .node("Split", path + " sizes", "q k v", {{"axis", {1}}});
    }
    results += path == "attn/qkv_proj" ? "q k v " : path + " ";
    row += rows;
  }
  return model.node("Concat", results, "y", {{"axis", {1}}}).model();
}

TEST_CASE("PEFT's folder carries an adapter between exports that join or split projections", "[api][lora][peft]") {
  const auto built = [](const char* family) {
    return projections({{"attn/qkv_proj", 4}, {"mlp/gate_proj", 2}, {"mlp/up_proj", 2}}, family);
  };
  const std::string family = GENERATE("qwen3", "phi3");
  const Model exported = family == "phi3" ? projections({{"self_attn/qkv_proj", 4}, {"mlp/gate_up_proj", 4}})
                                          : projections({{"self_attn/q_proj", 2},
                                                         {"self_attn/k_proj", 1},
                                                         {"self_attn/v_proj", 1},
                                                         {"mlp/gate_proj", 2},
                                                         {"mlp/up_proj", 2}});
  const bool trains_built = GENERATE(false, true);
  const std::string pattern = GENERATE("", "v_proj|up_proj");
  INFO(family << " " << trains_built << " " << pattern);
  const Trainer trainer = stepped_with_lora(trains_built ? built(family.c_str()) : exported, pattern);
  const Folder folder;
  trainer.save_peft_adapter(folder / "peft");
  CHECK(gap(trainer.model(), exported) > 1e-3);
  for (const Model& base : {exported, built(family.c_str()), built("")}) {
    CHECK(gap(base.with_adapter(folder / "peft"), trainer.model()) < 1e-6);
  }
  CHECK_THROWS_WITH(stepped_with_lora(built("")).check_peft_adapter(), mentions("genai_config.json"));
  CHECK_THROWS_WITH(built("chatglm").with_adapter(folder / "peft"), mentions("\"chatglm\""));
}

}  // namespace
}  // namespace regio::test
