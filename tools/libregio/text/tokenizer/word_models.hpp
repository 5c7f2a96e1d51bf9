// How one word becomes tokens.
#pragma once

#include <functional>
#include <optional>
#include <unordered_map>

#include "tools/libregio/text/json.hpp"

namespace regio::language {

/// Tokens and their ids, both ways.
class Vocabulary {
 public:
  void add(std::string token, int64_t id);
  std::optional<int64_t> id_of(const std::string& token) const;
  /// Null for an id that no token has.
  const std::string* token_of(int64_t id) const;
  /// One more than the highest id.
  int64_t size() const { return std::ssize(tokens_); }
  /// Appends tokens such as "<0x0A>". False, and no change, unless every byte has one.
  bool add_byte_ids(std::string_view bytes, std::vector<int64_t>& ids) const;

 private:
  std::unordered_map<std::string, int32_t> ids_;
  std::vector<const std::string*> tokens_;
};

/// Pairs of tokens that BPE joins, the most urgent first.
using Merges = std::vector<std::pair<std::string, std::string>>;

/// The long lists of a model, beside its vocabulary.
struct ModelTables {
  Merges merges;
  std::vector<double> scores;  ///< Of a Unigram's pieces, by id.
};

/// Called within a long word, whenever the ids so far may be taken away.
using AfterPart = std::function<void()>;
/// Appends the ids of a word.
using WordModel = std::function<void(const std::string& word, std::vector<int64_t>& ids, const AfterPart& after_part)>;

/// The model refers to `vocabulary`.
WordModel read_word_model(const Json& json, const Vocabulary& vocabulary, ModelTables tables);

}  // namespace regio::language
