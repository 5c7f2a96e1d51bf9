// The post-processor of a tokenizer.json: the tokens around a text, or around a pair of them.
#pragma once

#include "tools/libregio/text/json.hpp"

namespace regio::language {

/// The ids of one text, or of two.
using Texts = std::vector<std::vector<int64_t>>;

struct Framed {
  std::vector<int64_t> ids;
  std::vector<int64_t> types;  ///< One for each id.
};

class Frame {
 public:
  Frame() = default;
  explicit Frame(const Json& post_processor);

  Framed around(const Texts& texts) const;
  /// What precedes a single text.
  std::vector<int64_t> start() const;
  /// How many tokens it adds to one text, or to two.
  int64_t size(size_t text_count) const { return std::ssize(around(Texts(text_count)).ids); }
  /// What follows it.
  std::vector<int64_t> end() const;

 private:
  static constexpr int kNoText = -1;
  /// A text, or a special token.
  struct Piece {
    int text = kNoText;
    int64_t id = 0;
    int64_t type = 0;
  };
  static std::vector<Piece> read_pieces(const Json& processor, const char* key);

  std::vector<Piece> single_{{.text = 0}};
  std::vector<Piece> pair_{{.text = 0}, {.text = 1, .type = 1}};
};

/// Cuts the texts to `most` tokens in all, the longer one first. They lose their ends, or else their starts.
void cut_longest_first(Texts& texts, int64_t most, bool at_start);

}  // namespace regio::language
