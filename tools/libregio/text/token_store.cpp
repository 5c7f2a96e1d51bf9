#include "tools/libregio/text/token_store.hpp"

#include <algorithm>
#include <charconv>

namespace regio::language {

std::optional<int64_t> recorded_number(const Model& model, const char* key) {
  const auto recorded = model.metadata().find(key);
  if (recorded == model.metadata().end()) return std::nullopt;
  const std::string& digits = recorded->second;
  int64_t number = -1;
  if (std::from_chars(digits.data(), digits.data() + digits.size(), number).ptr != digits.data() + digits.size() ||
      number < 0) {
    fail("the model's {} is \"{}\", which is no whole number", key, digits);
  }
  return number;
}

int64_t fixed_extent(const TensorSpec& spec, size_t axis) {
  return spec.shape && axis < spec.shape->size() ? std::max<int64_t>((*spec.shape)[axis], 0) : 0;
}

int64_t fixed_length_of(const Model& model) {
  for (const TensorSpec& input : model.inputs()) {
    if (input.shape && input.shape->size() == 2 && fixed_extent(input, 1) > 0) return fixed_extent(input, 1);
  }
  return 0;
}

std::optional<int64_t> pad_token_of(const Model& model, const Tokenizer& tokenizer) {
  const std::optional<int64_t> own = recorded_number(model, kPadTokenKey);
  return own ? own : tokenizer.state().pad_token;
}

int64_t max_length_of(const Model& model, const Tokenizer& tokenizer, int64_t wanted, bool embeds) {
  const int64_t most = fixed_length_of(model) > 0 ? fixed_length_of(model) : tokenizer.context_length();
  if (most > 0 && wanted > most) fail("the maximum length is {}, but the model takes only {} tokens", wanted, most);
  int64_t length = wanted != 0 ? wanted : most > 0 ? most : INT64_MAX;
  if (wanted == 0 && embeds)
    length = std::min(length, recorded_number(model, "regio.embedding_tokens").value_or(length));
  require_room(length, std::max<int64_t>(2, tokenizer.state().pipeline.frame().size(1) + 1));
  return length;
}

void require_room(int64_t max_length, int64_t least) {
  if (max_length < least) fail("the maximum length is {}, but a row needs at least {} tokens", max_length, least);
}

bool cut_to_fit(Texts& texts, const Frame& frame, int64_t max_length, const Tokenizer& tokenizer) {
  const int64_t added = frame.size(texts.size());
  require_room(max_length, added + std::ssize(texts));
  if (std::ssize(frame.around(texts).ids) <= max_length) return false;
  cut_longest_first(texts, max_length - added, tokenizer.state().cuts_start);
  return true;
}

void TokenStore::add(std::span<const int64_t> ids, std::span<const int64_t> notes) {
  std::vector<StoredToken> stored;
  stored.reserve(ids.size());
  for (size_t at = 0; at < ids.size(); ++at) {
    stored.push_back({static_cast<int32_t>(ids[at]), static_cast<int32_t>(notes[at])});
  }
  file_->append(stored.data(), static_cast<int64_t>(std::span(stored).size_bytes()));
  starts_.push_back(starts_.back() + std::ssize(stored));
}

std::vector<StoredToken> TokenStore::tokens(int64_t number) const {
  std::vector<StoredToken> tokens(length(number));
  file_->read(starts_[number] * int64_t{sizeof(StoredToken)}, tokens.data(),
              static_cast<int64_t>(std::span(tokens).size_bytes()));
  return tokens;
}

}  // namespace regio::language
