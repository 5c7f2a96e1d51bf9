#include "tools/libregio/text/tokenizer/unigram.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "tools/libregio/text/unicode.hpp"

namespace regio::language {
namespace {

/// `tokenizers` reads a number by rounding its digits to a double, and dividing that by a power of ten. The last bit
/// that this may change decides between equal cuts, as of a row of dashes.
double as_tokenizers_reads(double score) {
  const std::string decimal = fmt::format("{}", std::abs(score));
  if (decimal.find_first_not_of("0123456789.") != std::string::npos) return score;
  uint64_t digits = 0;
  double divisor = 1;
  bool is_fraction = false;
  for (const char digit : decimal) {
    if (digit != '.') digits = 10 * digits + (digit - '0');
    if (is_fraction) divisor *= 10;
    is_fraction = is_fraction || digit == '.';
  }
  return std::copysign(static_cast<double>(digits) / divisor, score);
}

class Unigram {
 public:
  Unigram(const Json& json, const Vocabulary& vocabulary, std::vector<double> scores)
      : vocabulary_(vocabulary),
        scores_(std::move(scores)),
        unknown_(member_or<int64_t>(json, "unk_id", kNoUnknown)),
        byte_fallback_(member_or(json, "byte_fallback", false)) {
    constexpr double kUnknownPenalty = 10;  // SentencePiece's
    constexpr size_t kLongestPiece = 1024;  // each character looks up every length
    if (scores_.empty() || vocabulary.size() != std::ssize(scores_)) fail("a Unigram lists pairs of piece and score");
    if (unknown_ < kNoUnknown || unknown_ >= vocabulary.size()) fail("the unk_id {} is no token's", unknown_);
    std::ranges::transform(scores_, scores_.begin(), as_tokenizers_reads);
    unknown_score_ = std::ranges::min(scores_) - kUnknownPenalty;
    for (int64_t id = 0; id < vocabulary.size(); ++id) {
      const std::string& piece = *vocabulary.token_of(id);
      if (piece.size() > kLongestPiece) fail(ErrorKind::Limit, "token {} is longer than {} bytes", id, kLongestPiece);
      size_t& longest = longest_[static_cast<uint8_t>(piece[0])];
      longest = std::max(longest, piece.size());
    }
  }

  void operator()(const std::string& word, std::vector<int64_t>& ids, const AfterPart& after_part) const {
    const std::vector<Path> paths = best_paths(word);
    std::vector<size_t> starts;  // from the last piece to the first
    for (size_t end = word.size(); end > 0; end = paths[end].last_start) {
      const size_t start = paths[end].last_start;
      const bool fuses = start > 0 && paths[end].last_id == unknown_ && paths[start].last_id == unknown_;
      if (!fuses) starts.push_back(start);
    }
    for (size_t k = starts.size(); k-- > 0;) {
      add_piece(word.substr(starts[k], (k == 0 ? word.size() : starts[k - 1]) - starts[k]), ids);
      after_part();
    }
  }

 private:
  static constexpr int64_t kNoUnknown = -1;

  /// The best way to cut the bytes before a position.
  struct Path {
    double score = 0;
    size_t last_start = std::string::npos;
    int64_t last_id = 0;
  };

  /// Viterbi's algorithm. Of equal paths the one with the longest last piece wins.
  std::vector<Path> best_paths(const std::string& word) const {
    std::vector<Path> paths(word.size() + 1);
    std::string piece;
    for_each_character(word, [&](int32_t, std::string_view character) {
      const auto start = static_cast<size_t>(character.data() - word.data());
      const auto offer = [&](size_t end, int64_t id, double score) {
        const Path path{paths[start].score + score, start, id};
        if (paths[end].last_start == std::string::npos || path.score > paths[end].score) paths[end] = path;
      };
      bool is_known = false;
      const size_t last_end = std::min(word.size(), start + longest_[static_cast<uint8_t>(character[0])]);
      for (size_t end = start + character.size(); end <= last_end; ++end) {
        if (is_continuation(word[end])) continue;
        const std::optional<int64_t> id = vocabulary_.id_of(piece.assign(word, start, end - start));
        if (!id) continue;
        offer(end, *id, scores_[*id]);
        is_known = is_known || piece.size() == character.size();
      }
      if (!is_known) offer(start + character.size(), unknown_, unknown_score_);
    });
    return paths;
  }

  void add_piece(const std::string& piece, std::vector<int64_t>& ids) const {
    if (const std::optional<int64_t> id = vocabulary_.id_of(piece)) return ids.push_back(*id);
    if (byte_fallback_ && vocabulary_.add_byte_ids(piece, ids)) return;
    if (unknown_ == kNoUnknown) fail("the tokenizer has no token for \"{}\", and no unk_id", piece);
    ids.push_back(unknown_);
  }

  const Vocabulary& vocabulary_;
  std::vector<double> scores_;
  int64_t unknown_;
  bool byte_fallback_;
  double unknown_score_ = 0;
  std::array<size_t, 256> longest_{};  ///< The size of the longest piece, by its first byte.
};

}  // namespace

WordModel unigram_model(const Json& json, const Vocabulary& vocabulary, std::vector<double> scores) {
  return Unigram(json, vocabulary, std::move(scores));
}

}  // namespace regio::language
