// What the data sets of text share: their tokens, which wait in a scratch file, and what a model says of their shape.
#pragma once

#include "regio/files.hpp"
#include "tools/libregio/text/rows.hpp"

namespace regio::language {

constexpr const char* kPadTokenKey = "regio.pad_token";
constexpr const char* kDecoderLengthKey = "regio.generation.context_length";

/// A whole number in the metadata. Throws if the entry is anything else.
std::optional<int64_t> recorded_number(const Model& model, const char* key);
/// A declared extent, or 0 where it is open.
int64_t fixed_extent(const TensorSpec& spec, size_t axis);
int64_t fixed_length_of(const Model& model);
/// The model's own comes first: a decoder that classifies finds its last token by it.
std::optional<int64_t> pad_token_of(const Model& model, const Tokenizer& tokenizer);
/// The most tokens of an example: those `wanted` or, for 0, what the model takes, or its folder gives a text that it
/// `embeds`.
int64_t max_length_of(const Model& model, const Tokenizer& tokenizer, int64_t wanted, bool embeds);
void require_room(int64_t max_length, int64_t least);

/// Cuts the texts so that they fit `max_length` within the frame, and gives whether that took anything.
bool cut_to_fit(Texts& texts, const Frame& frame, int64_t max_length, const Tokenizer& tokenizer);

struct StoredToken {
  int32_t id;
  int32_t note;  ///< For a language model, the id if it trains. For others, the token's type.
};

class TokenStore {
 public:
  explicit TokenStore(const std::string& scratch_directory) : file_(File::scratch(scratch_directory)) {}

  /// Lists of tokens are numbered as they come.
  void add(std::span<const int64_t> ids, std::span<const int64_t> notes);
  int64_t size() const { return std::ssize(starts_) - 1; }
  int64_t length(int64_t number) const { return starts_.at(number + 1) - starts_[number]; }
  std::vector<StoredToken> tokens(int64_t number) const;

 private:
  std::shared_ptr<File> file_;
  std::vector<int64_t> starts_{0};
};

}  // namespace regio::language
