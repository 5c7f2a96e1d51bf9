#pragma once

#include "tools/libregio/text/tokenizer/word_models.hpp"

namespace regio::language {

/// Cuts a word into the pieces whose `scores`, which are log-probabilities by id, have the highest sum. The model
/// refers to `vocabulary`.
WordModel unigram_model(const Json& json, const Vocabulary& vocabulary, std::vector<double> scores);

}  // namespace regio::language
