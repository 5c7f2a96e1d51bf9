// The stages of a tokenizer.json around its model. Each reader refuses by name what it does not know.
#pragma once

#include <functional>

#include "tools/libregio/text/json.hpp"

namespace regio::language {

using Normalizer = std::function<std::string(std::string)>;
Normalizer read_normalizer(const Json& json);

using WordSink = std::function<void(const std::string& word)>;
/// Cuts a piece into the words that the model sees one by one. `first` is true at the start of the whole text.
using PreTokenizer = std::function<void(const std::string& piece, bool first, const WordSink& sink)>;
PreTokenizer read_pre_tokenizer(const Json& json);

/// The bytes that a token stands for. They need not be whole characters.
using Decoder = std::function<std::string(const std::string& token, bool first)>;
Decoder read_decoder(const Json& json);

/// The parts of a stage: none for null, those of a Sequence (which lists them under `key`), or itself.
std::vector<const Json*> parts_of(const Json& stage, const char* key);
/// Refuses by name a key that is not known for this `type` of stage, model or token.
void require_known_settings(const std::string& type, const Json& settings);
std::string type_of(const Json& stage);
[[noreturn]] void refuse_stage(const char* kind, const Json& stage);
/// Stages repeat, and each may multiply the text. Throws if they have together gone beyond reason.
void require_modest_growth(size_t given_bytes, size_t grown_bytes);
/// A string that a stage inserts. Throws if it is long.
std::string insertion_of(const Json& stage, const char* key);

/// The character that byte-level BPE writes for a byte.
int32_t visible_byte(uint8_t byte);

/// What Metaspace means as a pre-tokenizer and as a decoder.
struct Metaspace {
  enum class Prepend { Always, First, Never };
  explicit Metaspace(const Json& stage);

  std::string mark;
  Prepend prepend = Prepend::Always;
};

}  // namespace regio::language
