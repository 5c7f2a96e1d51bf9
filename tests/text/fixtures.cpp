#include "tests/text/fixtures.hpp"

#include <cstdio>

namespace regio::test {
namespace {

constexpr int64_t kWidth = 8;
constexpr int64_t kWindow = 5;

Tensor integer(int64_t value) { return Tensor::of<int64_t>({1}, {value}); }

/// "visible" [batch, 1, new tokens, all tokens], from the slots' distances as exporters compute it.
void add_sliding_mask(OnnxBuilder& model) {
  model.weight("window", integer(kWindow))
      .weight("far", integer(INT32_MAX))
      .weight("two", integer(2))
      .node("Max", "attention_mask one", "ones")
      .node("CumSum", "ones one", "slots")
      .node("Shape", "input_ids", "count", {{"start", {1}}})
      .node("Neg", "count", "back")
      .node("Slice", "slots back far one", "own")
      .node("Unsqueeze", "own two", "query_slots")
      .node("Unsqueeze", "slots one", "key_slots")
      .node("Sub", "query_slots key_slots", "distance")
      .node("LessOrEqual", "key_slots query_slots", "earlier")
      .node("Less", "distance window", "near")
      .node("Unsqueeze", "attention_mask one", "real_flags")
      .node("Cast", "real_flags", "real", {{"to", {9}}})
      .node("And", "earlier near", "in_window")
      .node("And", "in_window real", "allowed")
      .node("Unsqueeze", "allowed one", "visible");
}

void add_spelt_out_attention(OnnxBuilder& model, Cache cache) {
  add_sliding_mask(model);
  model.node("Unsqueeze", "x one", "heads");
  if (cache == Cache::None) {
    model.node("Identity", "heads", "present.0.key");
  } else {
    model.node("Concat", "past_key_values.0.key heads", "present.0.key", {{"axis", {2}}});
  }
  model.weight("hidden", Tensor::of<float>({}, {-1e9F}))
      .node("Transpose", "present.0.key", "keys", {{"perm", {0, 1, 3, 2}}})
      .node("Neg", "heads", "queries")
      .node("MatMul", "queries keys", "scores")
      .node("Where", "visible scores hidden", "masked")
      .node("Softmax", "masked", "shares")
      .node("MatMul", "shares present.0.key", "mixed_heads")
      .node("Squeeze", "mixed_heads one", "mixed");
}

void add_fused_attention(OnnxBuilder& model) {
  model.node("ReduceSum", "attention_mask one", "lengths", {{"keepdims", {0}}})
      .node("Sub", "lengths one", "last")
      .node("Cast", "last", "last32", {{"to", {6}}})
      .node("Shape", "attention_mask", "total", {{"start", {1}}})
      .node("Cast", "total", "total32", {{"to", {6}}})
      .node("Neg", "x", "queries")
      .node("com.microsoft.GroupQueryAttention",
            "queries x x past_key_values.0.key past_key_values.0.value last32 total32",
            "mixed present.0.key present.0.value",
            {{"num_heads", {1}}, {"kv_num_heads", {1}}, {"local_window_size", {kWindow}}});
}

}  // namespace

language::Tokenizer byte_tokenizer(const Folder& folder, const std::string& chat_template, const std::string& stages) {
  std::string vocabulary;
  for (int byte = 0; byte < 256; ++byte) {
    char entry[32];
    std::snprintf(entry, sizeof entry, "%s\"<0x%02X>\":%d", byte > 0 ? "," : "", byte, byte);
    vocabulary += entry;
  }
  folder.write("tokenizer.json", "{" + stages + R"("decoder": {"type": "ByteFallback"}, "added_tokens": [
      {"id": 256, "content": "<turn>", "special": true}, {"id": 257, "content": "<over>", "special": true},
      {"id": 258, "content": "<end>", "special": true, "normalized": true}],
      "model": {"type": "BPE", "byte_fallback": true, "merges": [], "vocab": {)" +
                                     vocabulary + "}}}");
  folder.write("tokenizer_config.json", R"({"eos_token": {"content": "<end>"}, "model_max_length": 300})");
  std::filesystem::remove(to_path(folder / "chat_template.jinja"));
  if (!chat_template.empty()) folder.write("chat_template.jinja", chat_template);
  return language::Tokenizer::load(folder.path());
}

Ids ids_of(std::string_view text) {
  const std::map<int64_t, std::string_view> specials{{kOpenTurn, "<turn>"}, {kEndTurn, "<over>"}, {kEndText, "<end>"}};
  Ids ids;
  while (!text.empty()) {
    ids.push_back(static_cast<uint8_t>(text[0]));
    for (const auto& [id, spelling] : specials) ids.back() = text.starts_with(spelling) ? id : ids.back();
    text.remove_prefix(specials.contains(ids.back()) ? specials.at(ids.back()).size() : 1);
  }
  return ids;
}

OnnxBuilder tiny_decoder(Cache cache, const std::string& last_operator) {
  OnnxBuilder model;
  model.input("input_ids", {-1, -1}, DType::Int64)
      .input("attention_mask", {-1, -1}, DType::Int64)
      .output("logits", {-1, -1, kVocabulary})
      .weight("one", integer(1))
      .weight("words", noise({kVocabulary, kWidth}, 1))
      .weight("places", noise({kLastPosition + 1, kWidth}, 2))
      .weight("mixer", noise({kWidth, kWidth}, 3))
      .weight("head", noise({kWidth, kVocabulary}, 4))
      .weight("head_bias", noise({kVocabulary}, 5, 0.1F));
  for (const std::string part : {"key", "value"}) {
    if (cache == Cache::None || (part == "value" && cache != Cache::Buffer)) continue;
    const Shape shape{-1, 1, -1, cache == Cache::Buffer ? -1 : kWidth};
    model.input("past_key_values.0." + part, shape).output("present.0." + part, shape);
  }
  if (cache == Cache::WithoutPositions) {
    model.node("Sub", "own one", "position_ids");  // counts the slots of the past, whether they are padding or not
  } else {
    model.input("position_ids", {-1, -1}, DType::Int64);
  }
  model.node("Gather", "words input_ids", "word")
      .node("Gather", "places position_ids", "place")
      .node("Add", "word place", "embedded")
      .node("MatMul", "embedded mixer", "x");
  if (cache == Cache::Buffer) {
    add_fused_attention(model);
  } else {
    add_spelt_out_attention(model, cache);
  }
  return model.node("Add", "mixed x", "state")
      .node("MatMul", "state head", "unbiased")
      .node("Add", "unbiased head_bias", "biased")
      .node(last_operator, "biased", "logits");
}

}  // namespace regio::test
