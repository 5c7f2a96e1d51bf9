// A tokenizer whose tokens are bytes, and language models small enough to read.
#pragma once

#include "regio/text.hpp"
#include "tests/api/models.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {

using Ids = std::vector<int64_t>;

// Ids below 256 are bytes.
constexpr int64_t kOpenTurn = 256;  ///< "<turn>"
constexpr int64_t kEndTurn = 257;   ///< "<over>"
constexpr int64_t kEndText = 258;   ///< "<end>"
constexpr int64_t kVocabulary = 259;
constexpr int64_t kLastPosition = 299;

constexpr const char* kTurns =
    "{% for m in messages %}<turn>{{ m.role[0] }}:{{ m.content | trim }}<over>;{% endfor %}"
    "{% if add_generation_prompt %}<turn>a:{% endif %}";

/// `stages` are more members of tokenizer.json, each followed by a comma. An empty template is left out.
language::Tokenizer byte_tokenizer(const Folder& folder, const std::string& chat_template = kTurns,
                                   const std::string& stages = "");
/// With <turn>, <over> and <end> as their tokens.
Ids ids_of(std::string_view text);

enum class Cache { None, Appended, WithoutPositions, Buffer };
/// One head of attention over the last 5 tokens, then a head with a bias. Its logits pass through `last_operator`.
OnnxBuilder tiny_decoder(Cache cache, const std::string& last_operator = "Identity");

}  // namespace regio::test
