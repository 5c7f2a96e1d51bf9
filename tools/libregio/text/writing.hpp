// Examples that a model answers with text, such as clips to transcribe.
#pragma once

#include <string_view>

#include "regio/dataset.hpp"
#include "regio/runner.hpp"

namespace regio::language {

/// Case and punctuation do not count. In scripts without spaces, such as Chinese, each character is a word.
WordErrors word_errors(std::string_view reference, std::string_view text);

class WritingDataset : public Dataset, public Writing {
 public:
  Writing* writing() final { return this; }
  WordErrors errors_in(int64_t row, const std::string& text) const final { return word_errors(reference(row), text); }
  /// What the model should write; empty without labels.
  virtual std::string reference(int64_t row) const = 0;
};

}  // namespace regio::language
