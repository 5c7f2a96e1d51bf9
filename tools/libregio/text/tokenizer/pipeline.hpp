// A tokenizer.json: added tokens, normalizer, pre-tokenizer, model, post-processor and decoder.
#pragma once

#include <span>

#include "tools/libregio/text/marked_text.hpp"
#include "tools/libregio/text/tokenizer/added_tokens.hpp"
#include "tools/libregio/text/tokenizer/frame.hpp"
#include "tools/libregio/text/tokenizer/stages.hpp"
#include "tools/libregio/text/tokenizer/word_models.hpp"

namespace regio::language {

/// It neither pads nor cuts. Of those settings it only reports the token and the side.
class Pipeline {
 public:
  explicit Pipeline(std::string_view json_text);
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;

  /// Without the post-processor's tokens, even if the text spells them out. Other special tokens act as such.
  std::vector<int64_t> encode_bare(std::string_view text) const;
  /// The same, a few thousand at a time.
  void encode_bare(std::string_view text, const std::function<void(std::span<const int64_t>)>& sink) const;
  /// With the post-processor's tokens around it, once.
  std::vector<int64_t> encode(std::string_view text) const { return frame_.around({encode_bare(text)}).ids; }
  const Frame& frame() const { return frame_; }
  std::optional<int64_t> pad_token() const { return pad_token_; }
  bool cuts_start() const { return cuts_start_; }

  /// Cuts a laid-out chat at its added tokens. A special one counts only where the template wrote it.
  std::vector<Cut> cut_chat(const MarkedText& chat) const;
  /// The ids of one of those cuts.
  std::vector<int64_t> encode_cut(std::string_view chat, const Cut& cut) const;

  const std::map<int64_t, AddedToken>& added_tokens() const { return added_; }
  std::optional<int64_t> id_of(const std::string& token) const;
  /// Nothing for a special token, or for an id that no token has.
  std::optional<std::string> bytes_of(int64_t id, bool first) const;

 private:
  enum class Specials { Act, StayText };
  void read_added_tokens(const Json& list);
  void add_ids(std::string_view text, const Cut& piece, Specials specials, std::vector<int64_t>& ids,
               const AfterPart& after_part) const;

  Vocabulary vocabulary_;
  std::map<int64_t, AddedToken> added_;
  TokenCutter before_normalizing_;
  TokenCutter after_normalizing_;
  TokenCutter in_chats_;  ///< Also the special tokens that are otherwise cut later, when their author is forgotten.
  Normalizer normalize_;
  PreTokenizer cut_words_;
  WordModel add_word_;
  Frame frame_;
  Decoder decode_;
  std::optional<int64_t> pad_token_;
  bool cuts_start_ = false;
};

}  // namespace regio::language
