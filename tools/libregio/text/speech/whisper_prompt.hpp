// The tokens with which Whisper's decoder starts: <|startoftranscript|>, the language, the task, <|notimestamps|>.
#pragma once

#include "tools/libregio/text/tokenizer_state.hpp"

namespace regio::language {

class WhisperPrompt {
 public:
  /// `generation` is the model's generation_config.json, or null. Throws if the tokenizer is not Whisper's.
  WhisperPrompt(const Tokenizer& tokenizer, const Json& generation);

  int64_t end_token() const { return end_; }
  bool is_multilingual() const { return !languages_.empty(); }
  /// The language that the model's settings fix; empty if they leave it to be detected.
  const std::string& own_language() const { return own_language_; }
  /// Such as "de", for that, "DE", "de-AT", "<|de|>" or "German". Throws for a language that the model lacks.
  std::string code_of(const std::string& language) const;

  /// `language` is such a code.
  std::vector<int64_t> tokens(const std::string& language) const;
  /// The language that the model finds likeliest for these inputs of its encoder.
  /// The generator plans for a text of `context_length` tokens, so that a budget is settled for what follows too.
  std::string detect(Generator& generator, const Tensors& source, int64_t context_length,
                     const CancelCheck& cancelled) const;

 private:
  int64_t start_;
  int64_t end_;
  int64_t no_timestamps_;
  int64_t task_ = 0;
  std::map<std::string, int64_t> languages_;  ///< Empty for a model that knows only English.
  std::string own_language_;
};

}  // namespace regio::language
