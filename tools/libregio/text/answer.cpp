#include <algorithm>
#include <utility>

#include "tools/libregio/text/text_to_text.hpp"
#include "tools/libregio/text/tokenizer_state.hpp"

namespace regio::language {

std::vector<int64_t> prompt_for(const Model& model, const Tokenizer& tokenizer, const std::string& text) {
  return prompt_for(model, tokenizer, std::vector<Message>{{"user", text}});
}

std::vector<int64_t> prompt_for(const Model& model, const Tokenizer& tokenizer, const std::vector<Message>& chat) {
  const bool chats = tokenizer.has_chat_template() && !has_encoder(model);  // an encoder is tuned on plain prompts
  if (!chats && chat.size() == 1 && chat[0].role == "user") return tokenizer.encode(chat[0].content);
  return tokenizer.encode_prompt(chat);
}

Answer answer(Generator& generator, const Tokenizer& tokenizer, std::span<const int64_t> prompt,
              GenerateOptions options, const TokenListener& on_token, const CancelCheck& cancelled) {
  Tensors source;
  if (has_encoder(generator.model())) source = encoder_source(generator.model(), tokenizer, std::exchange(prompt, {}));
  if (options.end_tokens.empty()) options.end_tokens = tokenizer.end_tokens();
  if (options.context_length == 0) options.context_length = tokenizer.context_length();

  // After a word, the blank that a token starts with is meant. After a line break or a special token it is not.
  const std::string last = tokenizer.decode(prompt.last(std::min<size_t>(prompt.size(), 1)));
  TextStream stream(tokenizer.state().pipeline, !last.empty() && !last.ends_with('\n'));
  std::string text;
  const auto hear = [&](int64_t token) {
    // A character that the model leaves open is its mistake, and shows. One that a limit cuts short is left out.
    const bool ends = std::count(options.end_tokens.begin(), options.end_tokens.end(), token) > 0;
    const std::string piece = ends ? stream.finish() : stream.add(token);
    text += piece;
    if (on_token) on_token(token, piece);
  };
  Generated generated = generator.generate(source, prompt, options, hear, cancelled);
  return {std::move(generated), text};
}

}  // namespace regio::language
