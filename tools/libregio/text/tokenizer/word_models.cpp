#include "tools/libregio/text/tokenizer/word_models.hpp"

#include <bitset>
#include <queue>

#include "tools/libregio/text/tokenizer/stages.hpp"
#include "tools/libregio/text/tokenizer/unigram.hpp"
#include "tools/libregio/text/unicode.hpp"

namespace regio::language {
namespace {

constexpr int64_t kMostTokens = int64_t{1} << 22;

int64_t required_id(const Vocabulary& vocabulary, const std::string& token) {
  const std::optional<int64_t> id = vocabulary.id_of(token);
  if (!id) fail("the vocabulary lacks the token \"{}\"", token);
  return *id;
}

/// Starts from characters, and joins the adjacent pair that comes first among the merges until none is left.
class BytePairEncoding {
 public:
  BytePairEncoding(const Json& json, const Vocabulary& vocabulary, const Merges& merges)
      : vocabulary_(vocabulary),
        byte_fallback_(member_or(json, "byte_fallback", false)),
        fuse_unknown_(member_or(json, "fuse_unk", false)),
        whole_words_first_(member_or(json, "ignore_merges", false)) {
    for (const char* option : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
      const Json& value = member(json, option);
      const bool unset = value.is_null() || value == 0 || value == Json("");
      if (!unset) fail(ErrorKind::Unsupported, "BPE with the option {} is not supported", option);
    }
    if (!member(json, "unk_token").is_null()) unknown_ = json.at("unk_token").get<std::string>();
    merges_.reserve(merges.size());
    int32_t rank = 0;
    for (const auto& [left, right] : merges) {
      if (!left.empty() && !right.empty()) seams_.set(seam_of(left.back(), right.front()));
      merges_[pair_key(required_id(vocabulary, left), required_id(vocabulary, right))] = {
          rank++, static_cast<int32_t>(required_id(vocabulary, left + right))};
    }
  }

  void operator()(const std::string& word, std::vector<int64_t>& ids, const AfterPart& after_part) const {
    if (const auto whole = whole_words_first_ ? vocabulary_.id_of(word) : std::nullopt) return ids.push_back(*whole);
    for (std::string_view rest = word; !rest.empty();) {
      const std::string_view part = rest.substr(0, independent_bytes(rest));
      add_merged(part, ids);
      rest.remove_prefix(part.size());
      if (!rest.empty()) after_part();
    }
  }

 private:
  void add_merged(std::string_view word, std::vector<int64_t>& ids) const {
    std::vector<Symbol> symbols;
    for (const int64_t id : character_ids(word)) {
      const int64_t place = std::ssize(symbols);
      symbols.push_back({id, place - 1, place + 1});
    }
    merge_all(symbols);
    for (int64_t at = 0; at < std::ssize(symbols); at = symbols[at].next) ids.push_back(symbols[at].id);
  }

  static constexpr int64_t kMergedAway = -1;

  struct Merge {
    int32_t rank;
    int32_t id;
  };
  /// A link of the word's chain of tokens.
  struct Symbol {
    int64_t id;
    int64_t previous;
    int64_t next;
  };

  static int64_t pair_key(int64_t left, int64_t right) { return left * kMostTokens + right; }

  static size_t seam_of(char left, char right) {
    return static_cast<uint8_t>(left) * 256 + static_cast<uint8_t>(right);
  }

  /// The size of a start that no merge joins to the rest. Without a pre-tokenizer, a whole book is one word.
  size_t independent_bytes(std::string_view word) const {
    constexpr size_t kLeastPartBytes = 4096;
    for (size_t at = kLeastPartBytes; at < word.size(); ++at) {
      if (is_continuation(word[at])) continue;
      const size_t before = last_character(word.substr(0, at)).size_bytes;
      const std::vector<int64_t> left = character_ids(word.substr(at - before, before));
      const std::vector<int64_t> right = character_ids(word.substr(at, first_character(word.substr(at)).size_bytes));
      if (left.empty() || right.empty() || left.back() == right.front()) continue;  // unknown ones may fuse
      const std::string& last = *vocabulary_.token_of(left.back());
      const std::string& next = *vocabulary_.token_of(right.front());
      if (!last.empty() && !next.empty() && !seams_[seam_of(last.back(), next.front())]) return at;
    }
    return word.size();
  }

  /// Without an unknown token, a character that has no token is left out.
  std::vector<int64_t> character_ids(std::string_view word) const {
    std::vector<int64_t> ids;
    bool after_unknown = false;
    for_each_character(word, [&](int32_t, std::string_view bytes) {
      const std::optional<int64_t> id = vocabulary_.id_of(std::string(bytes));
      if (id) ids.push_back(*id);
      const bool known = id || (byte_fallback_ && vocabulary_.add_byte_ids(bytes, ids));
      if (!known && unknown_ && !(after_unknown && fuse_unknown_)) ids.push_back(required_id(vocabulary_, *unknown_));
      after_unknown = !known;
    });
    return ids;
  }

  const Merge* merge_at(const std::vector<Symbol>& symbols, int64_t at) const {
    if (at < 0 || symbols[at].id == kMergedAway || symbols[at].next == std::ssize(symbols)) return nullptr;
    const auto found = merges_.find(pair_key(symbols[at].id, symbols[symbols[at].next].id));
    return found == merges_.end() ? nullptr : &found->second;
  }

  /// A heap keeps a word of a million letters from taking quadratic time.
  void merge_all(std::vector<Symbol>& symbols) const {
    using RankAndPlace = std::pair<int32_t, int64_t>;
    std::priority_queue<RankAndPlace, std::vector<RankAndPlace>, std::greater<>> candidates;
    const auto offer = [&](int64_t at) {
      if (const Merge* merge = merge_at(symbols, at)) candidates.emplace(merge->rank, at);
    };
    for (int64_t at = 0; at < std::ssize(symbols); ++at) offer(at);
    while (!candidates.empty()) {
      const auto [rank, at] = candidates.top();
      candidates.pop();
      const Merge* merge = merge_at(symbols, at);
      if (merge == nullptr || merge->rank != rank) continue;  // a neighbour has changed since
      Symbol& left = symbols[at];
      Symbol& right = symbols[left.next];
      left = {merge->id, left.previous, right.next};
      right.id = kMergedAway;
      if (left.next < std::ssize(symbols)) symbols[left.next].previous = at;
      offer(left.previous);
      offer(at);
    }
  }

  const Vocabulary& vocabulary_;
  bool byte_fallback_;
  bool fuse_unknown_;
  bool whole_words_first_;
  std::optional<std::string> unknown_;
  std::unordered_map<int64_t, Merge> merges_;
  std::bitset<1 << 16> seams_;  ///< The pairs of bytes that meet in some merge.
};

/// Takes the longest token that starts the rest of the word. If there is none, the whole word is unknown.
class WordPiece {
 public:
  WordPiece(const Json& json, const Vocabulary& vocabulary)
      : vocabulary_(vocabulary),
        unknown_(required_id(vocabulary, json.at("unk_token").get<std::string>())),
        prefix_(member_or<std::string>(json, "continuing_subword_prefix", "##")),
        longest_word_(member_or<int64_t>(json, "max_input_chars_per_word", 100)) {
    constexpr int64_t kLongestWord = 1000;  // the search takes cubic time
    if (longest_word_ > kLongestWord) fail(ErrorKind::Limit, "max_input_chars_per_word exceeds {}", kLongestWord);
  }

  void operator()(const std::string& word, std::vector<int64_t>& ids, const AfterPart& /*after_part*/) const {
    int64_t length = 0;
    for_each_character(word, [&](int32_t, std::string_view) { ++length; });
    const size_t before = ids.size();
    if (length <= longest_word_ && add_pieces(word, ids)) return;
    ids.resize(before);
    ids.push_back(unknown_);
  }

 private:
  bool add_pieces(std::string_view word, std::vector<int64_t>& ids) const {
    for (std::string_view rest = word; !rest.empty();) {
      const std::string prefix = rest.size() == word.size() ? "" : prefix_;
      std::string_view piece = rest;
      std::optional<int64_t> id;
      while (!piece.empty() && !(id = vocabulary_.id_of(prefix + std::string(piece)))) {
        piece.remove_suffix(last_character(piece).size_bytes);
      }
      if (!id) return false;
      ids.push_back(*id);
      rest.remove_prefix(piece.size());
    }
    return true;
  }

  const Vocabulary& vocabulary_;
  int64_t unknown_;
  std::string prefix_;
  int64_t longest_word_;
};

}  // namespace

void Vocabulary::add(std::string token, int64_t id) {
  if (id < 0 || id >= kMostTokens) {
    fail(ErrorKind::Limit, "the token \"{}\" has the id {}, which is not in [0, {})", token, id, kMostTokens);
  }
  if (id >= std::ssize(tokens_)) tokens_.resize(id + 1);
  tokens_[id] = &ids_.insert_or_assign(std::move(token), static_cast<int32_t>(id)).first->first;
}

std::optional<int64_t> Vocabulary::id_of(const std::string& token) const {
  const auto found = ids_.find(token);
  if (found == ids_.end()) return std::nullopt;
  return found->second;
}

const std::string* Vocabulary::token_of(int64_t id) const {
  return id >= 0 && id < std::ssize(tokens_) ? tokens_[id] : nullptr;
}

bool Vocabulary::add_byte_ids(std::string_view bytes, std::vector<int64_t>& ids) const {
  const size_t before = ids.size();
  for (const char byte : bytes) {
    const std::optional<int64_t> id = id_of(fmt::format("<0x{:02X}>", static_cast<uint8_t>(byte)));
    if (!id) {
      ids.resize(before);
      return false;
    }
    ids.push_back(*id);
  }
  return true;
}

WordModel read_word_model(const Json& json, const Vocabulary& vocabulary, ModelTables tables) {
  // Old files do not name their model.
  const char* by_content = json.contains("merges") ? "BPE" : json.contains("unk_id") ? "Unigram" : "WordPiece";
  const auto type = member_or<std::string>(json, "type", by_content);
  if (type == "BPE" || type == "WordPiece" || type == "Unigram") require_known_settings(type, json);
  if (type == "BPE") return BytePairEncoding(json, vocabulary, tables.merges);
  if (type == "Unigram") return unigram_model(json, vocabulary, std::move(tables.scores));
  if (type == "WordPiece") return WordPiece(json, vocabulary);
  fail(ErrorKind::Unsupported,
       "the model \"{}\" is not supported, only BPE, WordPiece and Unigram. Tokenise elsewhere, and give regio the "
       "ids as arrays.",
       type);
}

}  // namespace regio::language
