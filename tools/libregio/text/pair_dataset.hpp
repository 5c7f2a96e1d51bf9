// Rows of an anchor, its positive and perhaps negatives, as the views of an example.
#pragma once

#include "regio/text.hpp"
#include "tools/libregio/text/row_source.hpp"

namespace regio::language {

/// By the first row. Names that other rows have too, such as "question" and "answer", count only for a text encoder.
bool holds_pairs(RowSource& source, const Model& model, const data::Options& options);

std::unique_ptr<Dataset> open_pairs(RowSource& source, const Model& model, const Tokenizer& tokenizer,
                                    const TextOptions& options);

}  // namespace regio::language
