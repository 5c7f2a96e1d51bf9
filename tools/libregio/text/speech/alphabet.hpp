// The characters with which a CTC model spells.
#pragma once

#include <set>

#include "tools/libregio/text/speech/speech.hpp"

namespace regio::language {

class Alphabet {
 public:
  /// What a tuned model records, or else the vocab.json beside it. Nothing if there is none for the model's classes.
  static std::optional<Alphabet> of(const Model& model, const SpeechOptions& options);

  Metadata record() const;
  /// In the alphabet's case. Punctuation that it lacks parts words, and is added to `left_out`. Throws on any other
  /// character that it lacks.
  std::vector<int64_t> spell(const std::string& text, std::set<std::string>& left_out) const;
  /// What the likeliest class of each frame spells, in scores whose last axis holds the classes.
  std::string read(const Tensor& scores) const;

 private:
  Alphabet(std::vector<std::string> letters, int64_t blank);
  /// The classes of a character in any case, whole or as a letter and its accents.
  std::optional<std::vector<int64_t>> classes_of(const std::string& character) const;

  std::vector<std::string> letters_;  ///< Of each class: a space between words, and nothing for a special token.
  std::map<std::string, int64_t, std::less<>> classes_;
  int64_t blank_;
};

}  // namespace regio::language
