#include "tools/libregio/text/tokenizer/pipeline.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "tools/libregio/text/unicode.hpp"

namespace regio::language {
namespace {

/// Takes model.vocab and model.merges out of the JSON while it is parsed. As a tree they would be ten times the file.
class TableReader {
 public:
  TableReader(Vocabulary& vocabulary, ModelTables& tables) : vocabulary_(vocabulary), tables_(tables) {}

  /// Whether the part stays in the tree.
  bool operator()(int depth, Json::parse_event_t event, Json& part) {
    const bool is_key = event == Json::parse_event_t::key;
    if (is_key && depth <= kEntryDepth) keys_[depth] = part.get<std::string>();
    if (depth != kEntryDepth || keys_[1] != "model") return true;
    if (keys_[2] == "vocab") {
      if (event == Json::parse_event_t::value) vocabulary_.add(keys_[kEntryDepth], part.get<int64_t>());
      if (event != Json::parse_event_t::array_end) return !is_key;
      vocabulary_.add(part.at(0).get<std::string>(), std::ssize(tables_.scores));
      tables_.scores.push_back(part.at(1).get<double>());
      return false;
    }
    if (keys_[2] != "merges" || event == Json::parse_event_t::array_start) return true;
    tables_.merges.push_back(pair_of(part));
    return false;
  }

 private:
  static constexpr int kEntryDepth = 3;

  static Merges::value_type pair_of(const Json& merge) {
    if (merge.is_array()) return {merge.at(0).get<std::string>(), merge.at(1).get<std::string>()};
    const auto both = merge.get<std::string>();
    const size_t blank = both.find(' ');
    if (blank == std::string::npos) fail("the merge \"{}\" is not two tokens", both);
    return {both.substr(0, blank), both.substr(blank + 1)};
  }

  Vocabulary& vocabulary_;
  ModelTables& tables_;
  std::array<std::string, kEntryDepth + 1> keys_;
};

}  // namespace

Pipeline::Pipeline(std::string_view json_text) {
  ModelTables tables;
  const Json json = parse_json(json_text, TableReader(vocabulary_, tables));
  if (!member(json, "model").is_object()) fail("it has no \"model\", so it is no tokenizer.json");
  reading_json([&] {
    require_known_settings("tokenizer", json);
    add_word_ = read_word_model(json.at("model"), vocabulary_, std::move(tables));
    normalize_ = read_normalizer(member(json, "normalizer"));
    cut_words_ = read_pre_tokenizer(member(json, "pre_tokenizer"));
    frame_ = Frame(member(json, "post_processor"));
    decode_ = read_decoder(member(json, "decoder"));
    read_added_tokens(member(json, "added_tokens"));
    if (const Json& id = member(member(json, "padding"), "pad_id"); !id.is_null()) pad_token_ = id.get<int64_t>();
    cuts_start_ = member(member(json, "truncation"), "direction") == "Left";
  });
}

void Pipeline::read_added_tokens(const Json& list) {
  for (const Json& entry : list) {
    require_known_settings("added token", entry);
    const bool special = member_or(entry, "special", false);
    AddedToken token{entry.at("content").get<std::string>(), entry.at("id").get<int64_t>(), special};
    token.normalized = member_or(entry, "normalized", !special);
    token.single_word = member_or(entry, "single_word", false);
    token.takes_blanks_before = member_or(entry, "lstrip", false);
    token.takes_blanks_after = member_or(entry, "rstrip", false);
    added_[token.id] = token;
  }
  for (const auto& [id, token] : added_) {
    if (token.normalized) {
      after_normalizing_.add(normalize_(token.content), token);
    } else {
      before_normalizing_.add(token.content, token);
    }
    if (token.special || !token.normalized) in_chats_.add(token.content, token);
  }
}

void Pipeline::add_ids(std::string_view text, const Cut& piece, Specials specials, std::vector<int64_t>& ids,
                       const AfterPart& after_part) const {
  if (piece.token != nullptr) return ids.push_back(piece.token->id);
  const std::string normal = normalize_(std::string(text.substr(piece.begin, piece.end - piece.begin)));
  const auto permit = [&](const AddedToken& token, size_t, size_t) {
    return specials == Specials::Act || !token.special;
  };
  for (const Cut& cut : after_normalizing_.cut(normal, permit)) {
    if (cut.token != nullptr) {
      ids.push_back(cut.token->id);
      continue;
    }
    const bool first = piece.begin == 0 && cut.begin == 0;
    const WordSink add = [&](const std::string& word) {
      add_word_(word, ids, after_part);
      after_part();
    };
    const size_t size = cut.end - cut.begin;
    size == normal.size() ? cut_words_(normal, first, add) : cut_words_(normal.substr(cut.begin, size), first, add);
  }
}

std::vector<int64_t> Pipeline::encode_bare(std::string_view text) const {
  std::vector<int64_t> all;
  encode_bare(text, [&](std::span<const int64_t> ids) { all.insert(all.end(), ids.begin(), ids.end()); });
  return all;
}

// A text that starts with the frame already, as one that a chat template has laid out does, loses it at both ends.
void Pipeline::encode_bare(std::string_view text, const std::function<void(std::span<const int64_t>)>& sink) const {
  constexpr size_t kPassedAtOnce = 4096;
  require_utf8(text);
  const std::vector<int64_t> start = frame_.start();
  const std::vector<int64_t> end = frame_.end();
  std::vector<int64_t> ids;
  std::optional<bool> is_framed;
  const auto remove_start = [&] {
    if (is_framed) return;
    is_framed = !start.empty() && std::ranges::mismatch(start, ids).in1 == start.end();
    if (*is_framed) ids.erase(ids.begin(), ids.begin() + std::ssize(start));
  };
  const auto pass_on = [&] {
    if (ids.size() < kPassedAtOnce + start.size() + end.size()) return;
    remove_start();
    sink(std::span(ids).first(ids.size() - end.size()));
    ids.erase(ids.begin(), ids.end() - std::ssize(end));
  };
  for (const Cut& cut : before_normalizing_.cut(text, [](const AddedToken&, size_t, size_t) { return true; })) {
    add_ids(text, cut, Specials::Act, ids, pass_on);
  }
  remove_start();
  const bool has_end = end.size() <= ids.size() && std::ranges::equal(end, std::span(ids).last(end.size()));
  sink(std::span(ids).first(ids.size() - (is_framed == true && has_end ? end.size() : 0)));
}

std::vector<Cut> Pipeline::cut_chat(const MarkedText& chat) const {
  require_utf8(chat.bytes());
  return in_chats_.cut(chat.bytes(), [&](const AddedToken& token, size_t begin, size_t end) {
    return !token.special || chat.is_by_template(begin, end);
  });
}

std::vector<int64_t> Pipeline::encode_cut(std::string_view chat, const Cut& cut) const {
  std::vector<int64_t> ids;
  add_ids(chat, cut, Specials::StayText, ids, [] {});
  return ids;
}

std::optional<int64_t> Pipeline::id_of(const std::string& token) const {
  for (const auto& [id, added] : added_) {
    if (added.content == token) return id;
  }
  return vocabulary_.id_of(token);
}

std::optional<std::string> Pipeline::bytes_of(int64_t id, bool first) const {
  const auto added = added_.find(id);
  if (added != added_.end()) {
    const AddedToken& token = added->second;
    if (token.special) return std::nullopt;
    return decode_(token.normalized ? normalize_(token.content) : token.content, first);
  }
  const std::string* token = vocabulary_.token_of(id);
  if (token == nullptr) return std::nullopt;
  return decode_(*token, first);
}

}  // namespace regio::language
