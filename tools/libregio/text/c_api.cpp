#include "regio/text.h"
#include "regio/text.hpp"
#include "tools/libregio/c/generator.hpp"
#include "tools/libregio/c/trainer.hpp"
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

}  // namespace

regio_status regio_tokenizer_load(const char* path, regio_tokenizer** tokenizer, regio_error* error) {
  return capi::create(tokenizer, error,
                      [&] { return new regio_tokenizer{language::Tokenizer::load(capi::required(path, "path"))}; });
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
    std::vector<language::Message> chat;
    for (const regio_message& message : std::span(capi::required(messages, "messages"), message_count)) {
      chat.push_back({capi::required(message.role, "a role"), capi::required(message.content, "a content")});
    }
    hand_over(tokenizer_of(tokenizer).encode_prompt(chat), ids, capacity, count);
  });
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

regio_status regio_trainer_fit_text(regio_trainer* trainer, const regio_tokenizer* tokenizer, const char* path,
                                    const char* validation_path, int64_t max_length, regio_error* error) {
  return capi::guarded(error, [&] {
    capi::required(trainer, "trainer")->last_fit.reset();
    language::TextOptions options;
    options.max_length = max_length;
    options.on_note = trainer->callbacks.on_note;
    const auto open = [&](const char* file) {
      return file == nullptr ? nullptr : language::open_dataset(file, trainer->model, tokenizer_of(tokenizer), options);
    };
    trainer->fit(*open(capi::required(path, "path")), open(validation_path).get());
  });
}
