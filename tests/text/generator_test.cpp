#include <algorithm>
#include <cmath>

#include "regio/custom.hpp"
#include "tests/text/fixtures.hpp"

namespace regio::test {
namespace {

Ids some_tokens(int64_t count) {
  Ids ids;
  for (int64_t k = 0; k < count; ++k) ids.push_back(k * k % 251);
  return ids;
}

/// The likeliest token after the prompt and after each token of the answer but the last, from one run without a cache.
Ids likeliest_along(const Model& model, Ids text, const Ids& answer) {
  const int64_t start = std::ssize(text) - 1;
  text.insert(text.end(), answer.begin(), answer.end() - 1);
  const Shape shape{1, std::ssize(text)};
  const Tensors inputs = token_inputs(model, Tensor::of(shape, text), Tensor::of(shape, Ids(text.size(), 1)));
  const Tensor logits = Runner(model, {.threads = 1}).run(inputs).at("logits");
  Ids best;
  for (int64_t at = start; at < shape[1]; ++at) {
    const std::span<float> row = logits.values<float>().subspan(at * kVocabulary, kVocabulary);
    best.push_back(std::max_element(row.begin(), row.end()) - row.begin());
  }
  return best;
}

/// Takes no notice of the text: row k of `logits` always follows token k.
Model lookup_model(const Tensor& logits) {
  return OnnxBuilder()
      .input("input_ids", {-1, -1}, DType::Int64)
      .output("logits", {-1, -1, logits.shape()[1]})
      .weight("table", logits)
      .node("Gather", "table input_ids", "logits")
      .model();
}

constexpr int64_t kLongText = 20;

/// Fused attention with a sliding cache. Its keys change sign in a text of over kLongText tokens, which it reads off
/// the mask's width. Before it may come a convolution with a state.
Model switching_decoder(bool has_state) {
  const auto sign = [](float value) {
    return OnnxBuilder().output("sign", {}).constant("sign", Tensor::of<float>({}, {value}));
  };
  OnnxBuilder model;
  model.input("input_ids", {-1, -1}, DType::Int64)
      .input("attention_mask", {-1, -1}, DType::Int64)
      .output("logits", {-1, -1, kVocabulary})
      .weight("one", Tensor::of<int64_t>({1}, {1}))
      .weight("most", Tensor::of<int64_t>({}, {kLongText}))
      .weight("words", noise({kVocabulary, 8}, 1))
      .weight("head", noise({8, kVocabulary}, 2))
      .node("Gather", "words input_ids", has_state ? "word" : "x");
  for (const std::string part : {"key", "value"}) {
    model.input("past.1." + part, {-1, 1, -1, -1}).output("present.1." + part, {-1, 1, -1, -1});
  }
  if (has_state) {
    model.input("past.0.conv", {-1, 8, 2})
        .output("present.0.conv", {-1, 8, 2})
        .weight("filter", noise({8, 1, 3}, 3))
        .node("Transpose", "word", "channels", {{"perm", {0, 2, 1}}})
        .weight("bias", noise({8}, 4))
        .node("com.microsoft.CausalConvWithState", "channels filter bias past.0.conv", "filtered present.0.conv")
        .node("Transpose", "filtered", "x", {{"perm", {0, 2, 1}}});
  }
  return model.node("ReduceSum", "attention_mask one", "lengths", {{"keepdims", {0}}})
      .node("Sub", "lengths one", "last")
      .node("Shape", "attention_mask", "total", {{"start", {1}}})
      .node("Greater", "total most", "is_long")
      .branch("is_long", "factor", sign(-1), sign(1))
      .node("Mul", "x factor", "keys")
      .node("com.microsoft.GroupQueryAttention", "x keys x past.1.key past.1.value last total",
            "mixed present.1.key present.1.value",
            {{"num_heads", {1}}, {"kv_num_heads", {1}}, {"local_window_size", {5}}, {"sliding_window_cache", {1}}})
      .node("MatMul", "mixed head", "logits")
      .model();
}

TEST_CASE("only the text's own length switches a model, and no state outlasts its text", "[generator]") {
  const Model model = switching_decoder(GENERATE(false, true));
  Generator generator(model, {.threads = 1});
  const auto check_answer = [&](Ids text, const CancelCheck& cancelled = {}) {
    CAPTURE(text.size());
    for (const int64_t token : generator.generate(text, {.max_tokens = 5}, {}, cancelled).tokens) {
      CHECK(Ids{token} == likeliest_along(model, text, {token}));
      text.push_back(token);
    }
    return text;
  };
  // A short text in a wide cache; one that crosses over; a shared start; a cache that grows; back to a short one.
  for (const int64_t length : Ids{4, kLongText - 2, kLongText + 2, kLongText + 1, 254, 9}) {
    check_answer(some_tokens(length));
  }
  const Ids chat = check_answer(check_answer(some_tokens(3)));
  for (int patience = 1; patience < 30; patience += 4) {
    check_answer(chat, [asked = 0, patience]() mutable { return ++asked > patience; });
    check_answer(chat);
  }
}

TEST_CASE("a cache that is made to measure for a budget gives the same tokens", "[generator][budget]") {
  const Model model = tiny_decoder(GENERATE(Cache::None, Cache::Appended, Cache::Buffer)).model();
  Generator generator(model, {.threads = 1, .memory_budget_bytes = resident_bytes() + (60 << 20)});
  Ids text = some_tokens(40);
  for (int turn = 0; turn < 2; ++turn) {  // the second needs a larger one
    const Ids answer = generator.generate(text, {.max_tokens = 20}).tokens;
    CHECK(answer == likeliest_along(model, text, answer));
    text.insert(text.end(), answer.begin(), answer.end());
  }
  CHECK_THROWS_WITH(Generator(model, {.memory_budget_bytes = 1}).generate(text, {.max_tokens = 2}),
                    mentions("the least that would do") && mentions("max_tokens"));
}

TEST_CASE("padding stays within the tables for short texts", "[generator]") {
  const auto looked_up_in = [](int64_t rows) {
    OnnxBuilder branch = OnnxBuilder().output("place", {-1, -1, kVocabulary});
    return branch.weight("places", noise({rows, kVocabulary}, rows)).node("Gather", "places position_ids", "place");
  };
  OnnxBuilder model;
  model.input("input_ids", {-1, -1}, DType::Int64)
      .input("position_ids", {-1, -1}, DType::Int64)
      .input("attention_mask", {-1, -1}, DType::Int64)
      .output("logits", {-1, -1, kVocabulary})
      .weight("most", Tensor::of<int64_t>({}, {kLongText}))
      .node("Shape", "attention_mask", "total", {{"start", {1}}})
      .node("Greater", "total most", "is_long")
      .branch("is_long", "logits", looked_up_in(64), looked_up_in(kLongText));
  if (GENERATE(false, true)) {
    model.input("past.0.key", {-1, 1, -1, kVocabulary})
        .output("present.0.key", {-1, 1, -1, kVocabulary})
        .weight("one", Tensor::of<int64_t>({1}, {1}))
        .node("Unsqueeze", "logits one", "key")
        .node("Concat", "past.0.key key", "present.0.key", {{"axis", {2}}});
  }
  const Ids answer = Generator(model.model()).generate(some_tokens(kLongText - 2), {.max_tokens = 4}).tokens;
  REQUIRE(answer.size() == 4);
  for (int64_t k = 0; k < 4; ++k) {
    const int64_t rows = k < 3 ? kLongText : 64;
    const std::vector<float> row =
        noise({rows, kVocabulary}, rows).rows(kLongText - 3 + k, kLongText - 2 + k).to_vector<float>();
    CHECK(answer[k] == std::ranges::max_element(row) - row.begin());
  }
}

TEST_CASE("a padded past and the new tokens stay within the context", "[generator]") {
  int64_t widest_mask = 0;
  const auto measured_max = [&](const custom::Node& node) {
    widest_mask = std::max(widest_mask, node.input(0).shape()[1]);
    return custom::Values{custom::apply("max", {node.input(0), node.input(1)})};
  };
  Generator generator(custom::with_operator(tiny_decoder(Cache::Appended).model(), "", "Max", measured_max));
  CHECK(generator.generate(some_tokens(kLastPosition), {.context_length = kLastPosition + 1}).tokens.size() == 2);
  CHECK(widest_mask == kLastPosition + 1);
}

TEST_CASE("decoding gives what one run of the whole text gives", "[generator]") {
  const Cache cache = GENERATE(Cache::None, Cache::Appended, Cache::WithoutPositions, Cache::Buffer);
  CAPTURE(cache);
  const Model model = tiny_decoder(cache).model();
  Generator generator(model, {.threads = 1});
  // One token; a padded window; a shared start; past the first capacity; a shorter text in a cache full of old rows.
  for (const int64_t length : {1, 12, 253, 3}) {
    CAPTURE(length);
    const Ids prompt = some_tokens(length);
    const Generated answer = generator.generate(prompt, {.max_tokens = 7, .context_length = kLastPosition + 1});
    CHECK(answer.ending == Ending::MaxTokens);
    CHECK(answer.tokens == likeliest_along(model, prompt, answer.tokens));
  }
  // Two windows, whose padding must stay inside the table of positions.
  const Ids prompt = some_tokens(kLastPosition);
  const Generated answer = Generator(model, {.threads = 1}).generate(prompt, {.context_length = kLastPosition + 1});
  CHECK(answer.ending == Ending::ContextFull);
  CHECK(answer.tokens.size() == 2);
  CHECK(answer.tokens == likeliest_along(model, prompt, answer.tokens));
}

/// Two heads with keys and values of their own.
Model appending_decoder(bool has_mask) {
  OnnxBuilder model;
  model.input("input_ids", {-1, -1}, DType::Int64)
      .output("logits", {-1, -1, kVocabulary})
      .weight("split", Tensor::of<int64_t>({4}, {1, -1, 2, 16}))
      .weight("joined", Tensor::of<int64_t>({3}, {1, -1, 32}))
      .weight("head", noise({32, kVocabulary}, 9));
  for (uint32_t seed = 1; const std::string part : {"query", "key", "value"}) {
    model.weight(part + "_words", noise({kVocabulary, 32}, seed++))
        .node("Gather", part + "_words input_ids", part + "_rows")
        .node("Reshape", part + "_rows split", part + "_heads")
        .node("Transpose", part + "_heads", part, {{"perm", {0, 2, 1, 3}}});
    if (part == "query") continue;
    const std::string past = "past.0." + part;
    model.input(past, {-1, 2, -1, 16})
        .output("present.0." + part, {-1, 2, -1, 16})
        .node("Concat", std::string(past).append(" ").append(part), "present.0." + part, {{"axis", {2}}});
  }
  model.node("Transpose", "present.0.key", "keys", {{"perm", {0, 1, 3, 2}}})
      .node("MatMul", "query keys", "scores")
      .weight("hidden", Tensor::of<float>({}, {-1e9F}))
      .weight("yes", Tensor::of<bool>({}, {true}))
      .node("Shape", "scores", "matrix", {{"start", {2}}})
      .node("Shape", "past.0.key", "earlier", {{"start", {2}}, {"end", {3}}})
      .node("Expand", "yes matrix", "all")
      .node("Trilu", "all earlier", has_mask ? "causal" : "visible", {{"upper", {0}}});
  if (has_mask) {
    model.input("attention_mask", {-1, -1}, DType::Int64)
        .input("position_ids", {-1, -1}, DType::Int64)
        .node("Cast", "attention_mask", "real", {{"to", {9}}})
        .node("And", "causal real", "visible");
  }
  return model.node("Where", "visible scores hidden", "masked")
      .node("Softmax", "masked", "shares")
      .node("MatMul", "shares present.0.value", "mixed")
      .node("Transpose", "mixed", "by_token", {{"perm", {0, 2, 1, 3}}})
      .node("Reshape", "by_token joined", "state")
      .node("MatMul", "state head", "logits")
      .model();
}

TEST_CASE("a cache that slides keeps each head's tokens, as it grows and when the text is shortened", "[generator]") {
  const Model model = appending_decoder(GENERATE(false, true));
  Generator generator(model, {.threads = 2});
  for (const int64_t length : {5, 28, 284, 700, 40}) {
    CAPTURE(length);
    const Ids prompt = some_tokens(length);
    const Ids answer = generator.generate(prompt, {.max_tokens = 9}).tokens;
    CHECK(answer == likeliest_along(model, prompt, answer));
  }
}

TEST_CASE("one plan serves every token", "[generator]") {
  int lowered = 0;
  const auto counted = [&](const custom::Node& node) {
    ++lowered;
    return custom::Values{node.input(0)};
  };
  const Model model = tiny_decoder(GENERATE(Cache::Appended, Cache::Buffer), "Counted").model();
  Generator generator(custom::with_operator(model, "", "Counted", counted), {.threads = 1});
  CHECK(generator.generate(some_tokens(9), {.max_tokens = 100}).tokens.size() == 100);
  CHECK(lowered <= 2);
}

TEST_CASE("generation ends at an end token, and can be cancelled and taken up again", "[generator]") {
  Generator generator(tiny_decoder(Cache::Buffer).model(), {.threads = 1});
  const Ids prompt = some_tokens(4);
  Ids heard;
  const Generated start = generator.generate(
      prompt, {}, [&](int64_t token) { heard.push_back(token); }, [&] { return heard.size() == 3; });
  CHECK(start.ending == Ending::Cancelled);
  REQUIRE(start.tokens.size() == 3);
  CHECK(start.tokens == heard);

  const Generated ended = generator.generate(prompt, {.end_tokens = {heard[2]}});
  CHECK(ended.ending == Ending::EndToken);
  CHECK(ended.tokens == Ids(heard.begin(), std::find(heard.begin(), heard.end(), heard[2]) + 1));

  CHECK_THROWS_WITH(generator.generate({}), mentions("no tokens"));
  CHECK_THROWS_WITH(generator.generate(prompt, {.context_length = 3}),
                    mentions("4 tokens, but the model takes only 3"));
  CHECK_THROWS_WITH(generator.generate(prompt, {.top_p = 0}), mentions("top_p"));
  CHECK_THROWS_WITH(Generator(perceptron().model()), mentions("takes no tokens"));
}

TEST_CASE("draws follow the temperature, top_p and the seed", "[generator]") {
  std::vector<float> logits(9);
  for (int k = 0; k < 9; ++k) logits[k] = std::log(std::array{0.1F, 0.6F, 0.3F}[k % 3]);
  Generator generator(lookup_model(Tensor::of({3, 3}, logits)), {.threads = 1});
  const auto draws = [&](double temperature, double top_p, uint64_t seed, int64_t count = 15) {
    return generator.generate(Ids{0}, {count, temperature, top_p, seed}).tokens;
  };
  const auto shares = [&](double temperature, double top_p) {
    std::vector<double> seen(3);
    for (uint64_t seed = 0; seed < 200; ++seed) {
      for (const int64_t token : draws(temperature, top_p, seed)) seen[token] += 1.0 / 3000;
    }
    return seen;
  };
  CHECK(shares(1, 1)[0] == Approx(0.1).margin(0.02));
  CHECK(shares(0.5, 1)[1] == Approx(0.36 / 0.46).margin(0.03));
  const std::vector<double> nucleus = shares(1, 0.7);
  CHECK(nucleus[0] == 0);
  CHECK(nucleus[2] == Approx(1.0 / 3).margin(0.03));
  CHECK(draws(0, 1, 0, 3) == Ids{1, 1, 1});
  CHECK(draws(1, 1, 7) == draws(1, 1, 7));
  CHECK(draws(1, 1, 7) != draws(1, 1, 8));
  CHECK_THROWS_WITH(Generator(lookup_model(Tensor::of<float>({1, 2}, {1, NAN}))).generate(Ids{0}), mentions("nan"));
}

TEST_CASE("an answer streams in whole characters", "[generator]") {
  const Folder folder;
  const language::Tokenizer tokenizer = byte_tokenizer(folder);
  const Ids chain = ids_of(":x€<over>");
  const Tensor table(DType::Float32, {kVocabulary, kVocabulary});
  for (size_t k = 1; k < chain.size(); ++k) table.values<float>()[chain[k - 1] * kVocabulary + chain[k]] = 1;
  Generator generator(lookup_model(table), {.threads = 1});
  const Ids prompt = tokenizer.encode_prompt({{"user", "Hi"}});

  std::vector<std::string> pieces;
  const language::Answer whole =
      answer(generator, tokenizer, prompt, {}, [&](int64_t, std::string_view piece) { pieces.emplace_back(piece); });
  CHECK(pieces == std::vector<std::string>{"x", "", "", "€", ""});
  CHECK(whole.text == "x€");
  CHECK(whole.ending == Ending::EndToken);
  CHECK(answer(generator, tokenizer, prompt, {.max_tokens = 3}).text == "x");
}

}  // namespace
}  // namespace regio::test
