// The rows of a JSON Lines or CSV file of text.
#pragma once

#include "tools/libregio/text/tokenizer_state.hpp"

namespace regio::language {

struct Row {
  int64_t line = 0;
  Json fields;  ///< An object whose keys are in lower case.
  Json label;   ///< Null if there is none.
};

/// Blank lines are skipped. What `visit` throws is given the file's name and the row's line.
void for_each_row(const std::string& path, const data::Options& options, const std::function<void(const Row&)>& visit);

Tokens tokens_of(const Row& row, const Tokenizer& tokenizer);

}  // namespace regio::language
