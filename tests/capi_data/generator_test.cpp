#include "regio/data.h"
#include "tests/support/onnx_bytes.hpp"
#include "tests/text/fixtures.hpp"

namespace regio::test {
namespace {

TEST_CASE("the C API goes from a file of chats to an answer", "[capi]") {
  const Folder folder;
  byte_tokenizer(folder);
  const std::string chats = folder.write("chats.jsonl", R"({"prompt": "q", "completion": "é!"})");
  const std::string file = folder.write("model.onnx", tiny_decoder(Cache::Buffer).bytes());
  regio_error error;
  regio_tokenizer* tokenizer = nullptr;
  regio_model* base = nullptr;
  REQUIRE(regio_tokenizer_load(folder.path().c_str(), &tokenizer, &error) == REGIO_OK);
  REQUIRE(regio_model_load(file.c_str(), nullptr, &base, &error) == REGIO_OK);

  regio_train_options recipe;
  regio_train_options_init(&recipe, sizeof recipe);
  recipe.steps = 60;
  recipe.learning_rate = 0.05;
  regio_trainer* trainer = nullptr;
  regio_model* tuned = nullptr;
  regio_dataset* data = nullptr;
  REQUIRE(regio_dataset_open(chats.c_str(), base, nullptr, &data, &error) == REGIO_OK);
  REQUIRE(regio_trainer_create_for(base, &recipe, data, &trainer, &error) == REGIO_OK);
  const regio_status fitted = regio_trainer_fit_dataset(trainer, data, nullptr, &error);
  regio_dataset_free(data);
  INFO(error.message);
  REQUIRE(fitted == REGIO_OK);
  REQUIRE(regio_trainer_model(trainer, &tuned, &error) == REGIO_OK);

  const regio_message question{"user", "q"};
  int64_t prompt[16];
  size_t count = 0;
  CHECK(regio_tokenizer_encode(tokenizer, "abc", prompt, 2, &count, &error) == REGIO_LIMIT);
  CHECK(count == 3);
  REQUIRE(regio_tokenizer_encode_prompt(tokenizer, &question, 1, prompt, 16, &count, &error) == REGIO_OK);

  std::string heard;
  regio_generate_options options;
  regio_generate_options_init(&options, sizeof options);
  options.user = &heard;
  options.on_token = [](void* user, int64_t, const char* text) {
    static_cast<std::string*>(user)->append(text) += '|';
  };
  regio_run_options running;
  regio_run_options_init(&running, sizeof running);
  running.user = &heard;
  running.cancelled = [](void* user) { return static_cast<std::string*>(user)->size() > 8 ? 1 : 0; };
  regio_generator* generator = nullptr;
  regio_generated result{sizeof result};
  REQUIRE(regio_generator_create(tuned, &running, &generator, &error) == REGIO_OK);
  REQUIRE(regio_generator_answer(generator, tokenizer, prompt, count, &options, &result, &error) == REGIO_OK);
  CHECK(std::string(result.text) == "é!");
  CHECK(result.ending == REGIO_ENDING_END_TOKEN);
  CHECK(heard == "|é|!||");

  CHECK(regio_generator_generate(generator, prompt, count, &options, &result, &error) == REGIO_CANCELLED);
  CHECK(Ids(result.tokens, result.tokens + result.token_count) == ids_of("é"));

  regio_generator_free(generator);
  regio_trainer_free(trainer);
  regio_model_free(tuned);
  regio_model_free(base);
  regio_tokenizer_free(tokenizer);
}

TEST_CASE("options that C leaves unset, or does not know yet, follow the model", "[capi]") {
  using namespace proto;
  const std::string bytes =
      model(node("Gather", {"table", "input_ids"}, {"logits"}) + weight("table", {2, 2}, {0, 1, 0, 1}) +
                input("input_ids", {-1, -1}, kInt64) + output("logits", {-1, -1, 2}),
            entry(14, "regio.generation.temperature", "50") + entry(14, "regio.generation.top_k", "1"));
  const Folder folder;
  regio_model* loaded = nullptr;
  regio_generator* generator = nullptr;
  REQUIRE(regio_model_load(folder.write("model.onnx", bytes).c_str(), nullptr, &loaded, nullptr) == REGIO_OK);
  REQUIRE(regio_generator_create(loaded, nullptr, &generator, nullptr) == REGIO_OK);
  regio_generate_options options;
  const auto unlikely_tokens = [&] {
    const int64_t prompt = 0;
    regio_generated result{sizeof result};
    options.max_tokens = 30;
    REQUIRE(regio_generator_generate(generator, &prompt, 1, &options, &result, nullptr) == REGIO_OK);
    return std::count(result.tokens, result.tokens + result.token_count, 0);
  };
  regio_generate_options_init(&options, sizeof options);
  CHECK(unlikely_tokens() == 0);
  options.top_k = 0;
  CHECK(unlikely_tokens() > 5);
  options.struct_size = offsetof(regio_generate_options, top_k);
  CHECK(unlikely_tokens() == 0);
  regio_generator_free(generator);
  regio_model_free(loaded);
}

}  // namespace
}  // namespace regio::test
