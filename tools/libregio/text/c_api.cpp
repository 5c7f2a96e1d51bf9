#include "tools/libregio/text/c_api.hpp"

#include "tools/libregio/c/generator.hpp"
#include "tools/libregio/text/errors.hpp"

struct regio_tokenizer {
  regio::language::Tokenizer tokenizer;
};

namespace {

namespace capi = regio::capi;
namespace language = regio::language;

const language::Tokenizer& tokenizer_of(const regio_tokenizer* handle) {
  return capi::required(handle, "tokenizer")->tokenizer;
}

void hand_over(const std::vector<int64_t>& tokens, int64_t* ids, size_t capacity, size_t* count) {
  *capi::required(count, "count") = tokens.size();
  if (ids == nullptr) return;
  if (tokens.size() > capacity) {
    language::fail(regio::ErrorKind::Limit, "there are {} tokens, but room for only {}", tokens.size(), capacity);
  }
  std::copy(tokens.begin(), tokens.end(), ids);
}

/// `prompt` gives the tokens for the generator's model and the tokenizer.
template <class Prompt>
regio_status answer_prompt(regio_generator* generator, const regio_tokenizer* tokenizer,
                           const regio_generate_options* options, regio_generated* result, regio_error* error,
                           const Prompt& prompt) {
  std::vector<int64_t> tokens;
  const regio_status status = capi::guarded(error, [&] {
    tokens = prompt(capi::required(generator, "generator")->generator.model(), tokenizer_of(tokenizer));
    if (tokens.empty()) capi::refuse("the prompt is empty");
  });
  if (status != REGIO_OK) return status;
  return regio_generator_answer(generator, tokenizer, tokens.data(), tokens.size(), options, result, error);
}

}  // namespace

std::vector<language::Message> regio::capi::chat_of(const regio_message* messages, size_t count) {
  std::vector<language::Message> chat;
  for (const regio_message& message : listed(messages, count, "messages"))
    chat.push_back({required(message.role, "a role"), required(message.content, "a content")});
  return chat;
}

regio_status regio_tokenizer_load(const char* path, regio_tokenizer** tokenizer, regio_error* error) {
  return capi::create(tokenizer, error,
                      [&] { return new regio_tokenizer{language::Tokenizer::load(capi::required(path, "path"))}; });
}

regio_status regio_tokenizer_of(const regio_model* model, const char* path, regio_tokenizer** tokenizer,
                                regio_error* error) {
  return capi::create(tokenizer, error, [&] {
    std::unique_ptr<regio_tokenizer> made;
    regio::open_within_budget(capi::required(model, "model")->budget_bytes, [&] {
      made = std::make_unique<regio_tokenizer>(
          regio_tokenizer{language::Tokenizer::of(model->model, capi::text_or_empty(path))});
    });
    return made.release();
  });
}

void regio_tokenizer_free(regio_tokenizer* tokenizer) { delete tokenizer; }

regio_status regio_tokenizer_encode(const regio_tokenizer* tokenizer, const char* text, int64_t* ids, size_t capacity,
                                    size_t* count, regio_error* error) {
  return capi::guarded(
      error, [&] { hand_over(tokenizer_of(tokenizer).encode(capi::required(text, "text")), ids, capacity, count); });
}

regio_status regio_tokenizer_encode_prompt(const regio_tokenizer* tokenizer, const regio_message* messages,
                                           size_t message_count, int64_t* ids, size_t capacity, size_t* count,
                                           regio_error* error) {
  return capi::guarded(error, [&] {
    hand_over(tokenizer_of(tokenizer).encode_prompt(capi::chat_of(messages, message_count)), ids, capacity, count);
  });
}

regio_status regio_tokenizer_decode(const regio_tokenizer* tokenizer, const int64_t* ids, size_t count,
                                    regio_buffer** text, regio_error* error) {
  return capi::create(
      text, error, [&] { return new regio_buffer{tokenizer_of(tokenizer).decode(capi::listed(ids, count, "ids"))}; });
}

regio_status regio_generator_answer(regio_generator* generator, const regio_tokenizer* tokenizer, const int64_t* prompt,
                                    size_t prompt_count, const regio_generate_options* options, regio_generated* result,
                                    regio_error* error) {
  return capi::guarded(error, [&] {
    const capi::GenerateCall call(prompt, prompt_count, options, result);
    capi::required(generator, "generator");
    const language::Answer answer = language::answer(
        generator->generator, tokenizer_of(tokenizer), call.prompt(), call.options(),
        [&](int64_t token, std::string_view text) { call.report(token, text); }, generator->cancelled);
    generator->last = {answer.tokens, answer.ending};
    generator->last_text = answer.text;
    call.finish(*generator);
  });
}

regio_status regio_generator_answer_text(regio_generator* generator, const regio_tokenizer* tokenizer, const char* text,
                                         const regio_generate_options* options, regio_generated* result,
                                         regio_error* error) {
  return answer_prompt(generator, tokenizer, options, result, error, [&](const auto& model, const auto& with) {
    return language::prompt_for(model, with, std::string(capi::required(text, "text")));
  });
}

regio_status regio_generator_answer_chat(regio_generator* generator, const regio_tokenizer* tokenizer,
                                         const regio_message* messages, size_t message_count,
                                         const regio_generate_options* options, regio_generated* result,
                                         regio_error* error) {
  return answer_prompt(generator, tokenizer, options, result, error, [&](const auto& model, const auto& with) {
    return language::prompt_for(model, with, capi::chat_of(messages, message_count));
  });
}
