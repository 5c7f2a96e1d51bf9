#include "tools/libregio/text/speech/whisper_prompt.hpp"

#include <fmt/ranges.h>
#include <unicode/locid.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace regio::language {
namespace {

/// The vocabulary of the English models is GPT-2's, which is one token shorter. It has the languages' tokens too.
constexpr int64_t kStartOfEnglishModels = 50257;

int64_t prompt_token(const Tokenizer& tokenizer, const std::string& word) {
  if (const std::optional<int64_t> id = tokenizer.state().pipeline.id_of("<|" + word + "|>")) return *id;
  fail(ErrorKind::Unsupported,
       "the tokenizer has no <|{}|>. Of the recognisers with a decoder, regio knows only Whisper's prompt", word);
}

/// Each token such as <|en|> or <|haw|>, by its code.
std::map<std::string, int64_t> language_tokens(const Tokenizer& tokenizer) {
  std::map<std::string, int64_t> languages;
  for (const auto& [id, token] : tokenizer.state().pipeline.added_tokens()) {
    const std::string& word = token.content;
    if (word.size() < 6 || word.size() > 7 || !word.starts_with("<|") || !word.ends_with("|>")) continue;
    languages[word.substr(2, word.size() - 4)] = id;
  }
  return languages;
}

std::string english_name_of(const std::string& code) {
  icu::UnicodeString name;
  std::string utf8;
  icu::Locale(code.c_str()).getDisplayLanguage(icu::Locale::getEnglish(), name).toUTF8String(utf8);
  return lower_cased(utf8);
}

}  // namespace

WhisperPrompt::WhisperPrompt(const Tokenizer& tokenizer, const Json& generation)
    : start_(prompt_token(tokenizer, "startoftranscript")),
      end_(prompt_token(tokenizer, "endoftext")),
      no_timestamps_(prompt_token(tokenizer, "notimestamps")) {
  if (member_or(generation, "is_multilingual", start_ != kStartOfEnglishModels))
    languages_ = language_tokens(tokenizer);
  if (!is_multilingual()) {
    own_language_ = "en";
    return;
  }
  // Older settings force tokens at their places; newer ones name the language and the task.
  task_ = prompt_token(tokenizer, "transcribe");
  for (const Json& forced : member(generation, "forced_decoder_ids")) {
    if (forced.at(0) == 2 && !forced.at(1).is_null()) task_ = forced.at(1).get<int64_t>();
    for (const auto& [code, id] : languages_) {
      if (forced.at(1) == id) own_language_ = code;
    }
  }
  if (const Json& task = member(generation, "task"); !task.is_null())
    task_ = prompt_token(tokenizer, task.get<std::string>());
  if (const Json& language = member(generation, "language"); !language.is_null())
    own_language_ = code_of(language.get<std::string>());
}

std::string WhisperPrompt::code_of(const std::string& language) const {
  const std::string name = lower_cased(replaced(replaced(language, "<|", ""), "|>", ""));
  std::string start = name.substr(0, name.find_first_of("-_"));
  if (!is_multilingual()) {
    if (start == "en" || name == "english") return "en";
    fail("the language is \"{}\", but this model knows only English. Take a multilingual one", language);
  }
  if (languages_.contains(start)) return start;
  std::vector<std::string> codes;
  for (const auto& [code, id] : languages_) {
    if (english_name_of(code) == name) return code;
    codes.push_back(code);
  }
  fail("the language \"{}\" is none of the model's: {}", language, fmt::join(codes, " "));
}

std::vector<int64_t> WhisperPrompt::tokens(const std::string& language) const {
  if (!is_multilingual()) return {start_, no_timestamps_};
  return {start_, languages_.at(language), task_, no_timestamps_};
}

std::string WhisperPrompt::detect(Generator& generator, const Tensors& source, int64_t context_length,
                                  const CancelCheck& cancelled) const {
  std::string likeliest = languages_.begin()->first;
  GenerateOptions options{.max_tokens = context_length,
                          .temperature = 0,
                          .end_tokens = {start_},
                          .context_length = context_length,
                          .repetition_penalty = 1};
  options.suppresses = false;
  options.adjust_scores = [&](std::span<float> scores, std::span<const int64_t> /*tokens*/) {
    const auto score = [&](const auto& entry) {
      return entry.second < std::ssize(scores) ? scores[entry.second] : -INFINITY;
    };
    likeliest = std::ranges::max_element(languages_, {}, score)->first;
    if (start_ < std::ssize(scores)) scores[start_] = std::numeric_limits<float>::max();  // which ends the text
  };
  generator.generate(source, {&start_, 1}, options, {}, cancelled);
  return likeliest;
}

}  // namespace regio::language
