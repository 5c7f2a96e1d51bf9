// Rows of a prompt and its completion, for a model whose encoder reads the one and whose decoder writes the other.
#pragma once

#include "regio/text.hpp"
#include "tools/libregio/text/row_source.hpp"

namespace regio::language {

/// What the encoder is given for the tokens of one prompt.
Tensors encoder_source(const Model& model, const Tokenizer& tokenizer, std::span<const int64_t> source);

/// A WritingDataset. Unless it is `labelled`, a row needs no completion.
std::unique_ptr<Dataset> open_text_to_text(RowSource& source, const Model& model, const Tokenizer& tokenizer,
                                           const TextOptions& options, bool labelled);

}  // namespace regio::language
