// Tokenizers, and answers as text.
#include "../native.hpp"
#include "chat.hpp"

namespace regio::java {
namespace {

/// The tokens of a function that is first asked for their number.
template <class Function, class... Arguments>
Ref encoded(Function function, Arguments... arguments) {
  size_t count = 0;
  checked(function, arguments..., nullptr, 0, &count);
  std::vector<int64_t> tokens(count);
  checked(function, arguments..., tokens.data(), tokens.size(), &count);
  return to_java(std::span<const int64_t>(tokens.data(), count));
}

}  // namespace

NATIVE(jlong, loadTokenizer, jstring path) {
  return entered(
      jni, [&] { return new_handle(regio_tokenizer_free, regio_tokenizer_load, text_of(path, "the path").c_str()); });
}

NATIVE(jlong, tokenizerOf, jlong model, jstring path) {
  return entered(jni, [&] {
    Storage storage;
    const char* folder = path == nullptr ? nullptr : storage.keep(text_of(path, "the path"));
    return new_handle(regio_tokenizer_free, regio_tokenizer_of, Pointer{model}, folder);
  });
}

NATIVE(void, freeTokenizer, jlong tokenizer) { regio_tokenizer_free(Pointer{tokenizer}); }

NATIVE(jobject, encodeText, jlong tokenizer, jstring text) {
  return entered(
      jni, [&] { return encoded(regio_tokenizer_encode, Pointer{tokenizer}, text_of(text, "the text").c_str()); });
}

NATIVE(jobject, encodePrompt, jlong tokenizer, jobject chat) {
  return entered(jni, [&] {
    Storage storage;
    const std::vector<regio_message> messages = messages_of(chat, storage);
    return encoded(regio_tokenizer_encode_prompt, Pointer{tokenizer}, messages.data(), messages.size());
  });
}

NATIVE(jobject, decodeTokens, jlong tokenizer, jobject given) {
  return entered(jni, [&] {
    const std::vector<int64_t> tokens = integers_of(required(given, "tokens"));
    const auto buffer =
        created(regio_buffer_free, regio_tokenizer_decode, Pointer{tokenizer}, tokens.data(), tokens.size());
    size_t size = 0;
    const auto* text = static_cast<const char*>(regio_buffer_data(buffer.get(), &size));
    return to_java(std::string_view(text, size));
  });
}

NATIVE(jobject, answerTokens, jlong generator, jobject listener, jlong tokenizer, jobject prompt, jobject options,
       jobject receiver) {
  return entered(jni, listener, [&] {
    const std::vector<int64_t> tokens = integers_of(required(prompt, "the prompt"));
    return answered(options, receiver, regio_generator_answer, Pointer{generator}, Pointer{tokenizer}, tokens.data(),
                    tokens.size());
  });
}

NATIVE(jobject, answerText, jlong generator, jobject listener, jlong tokenizer, jstring prompt, jobject options,
       jobject receiver) {
  return entered(jni, listener, [&] {
    return answered(options, receiver, regio_generator_answer_text, Pointer{generator}, Pointer{tokenizer},
                    text_of(prompt, "the prompt").c_str());
  });
}

NATIVE(jobject, answerChat, jlong generator, jobject listener, jlong tokenizer, jobject chat, jobject options,
       jobject receiver) {
  return entered(jni, listener, [&] {
    Storage storage;
    const std::vector<regio_message> messages = messages_of(chat, storage);
    return answered(options, receiver, regio_generator_answer_chat, Pointer{generator}, Pointer{tokenizer},
                    messages.data(), messages.size());
  });
}

}  // namespace regio::java
