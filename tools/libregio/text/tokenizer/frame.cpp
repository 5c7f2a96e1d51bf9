#include "tools/libregio/text/tokenizer/frame.hpp"

#include <algorithm>
#include <utility>

#include "tools/libregio/text/tokenizer/stages.hpp"

namespace regio::language {

Frame::Frame(const Json& post_processor) {
  bool has_frame = false;
  for (const Json* part : parts_of(post_processor, "processors")) {
    const std::string type = type_of(*part);
    if (type == "BertProcessing" || type == "RobertaProcessing") {
      const Piece cls{.id = part->at("cls").at(1).get<int64_t>()};
      const Piece sep{.id = part->at("sep").at(1).get<int64_t>()};
      single_ = {cls, {.text = 0}, sep};
      pair_ = {cls, {.text = 0}, sep, sep, {.text = 1}, sep};
      if (type == "BertProcessing") pair_ = {cls, {.text = 0}, sep, {.text = 1, .type = 1}, {.id = sep.id, .type = 1}};
    } else if (type == "TemplateProcessing") {
      single_ = read_pieces(*part, "single");
      pair_ = read_pieces(*part, "pair");
    } else if (type != "ByteLevel") {  // which only moves offsets
      refuse_stage("post_processor", *part);
    }
    require_known_settings(type, *part);
    if (type != "ByteLevel" && std::exchange(has_frame, true)) {
      fail(ErrorKind::Unsupported, "a second post_processor that adds tokens is not supported");
    }
  }
}

std::vector<Frame::Piece> Frame::read_pieces(const Json& processor, const char* key) {
  std::vector<Piece> pieces;
  for (const Json& entry : member(processor, key)) {
    const bool is_text = entry.contains("Sequence");
    const Json& piece = entry.at(is_text ? "Sequence" : "SpecialToken");
    const auto name = piece.at("id").get<std::string>();
    const auto type = member_or<int64_t>(piece, "type_id", 0);
    if (is_text) {
      pieces.push_back({.text = name == "A" ? 0 : 1, .type = type});
      continue;
    }
    for (const Json& id : processor.at("special_tokens").at(name).at("ids")) {
      pieces.push_back({.id = id.get<int64_t>(), .type = type});
    }
  }
  return pieces;
}

Framed Frame::around(const Texts& texts) const {
  const bool is_pair = texts.size() == 2;
  const std::vector<Piece>& pieces = is_pair ? pair_ : single_;
  if (std::ranges::count(pieces, 0, &Piece::text) != 1 || std::ranges::count(pieces, 1, &Piece::text) != int{is_pair}) {
    fail(ErrorKind::Unsupported, "the \"{}\" of the tokenizer's post_processor must hold each text once",
         is_pair ? "pair" : "single");
  }
  Framed framed;
  for (const Piece& piece : pieces) {
    if (piece.text == kNoText) {
      framed.ids.push_back(piece.id);
    } else {
      framed.ids.insert(framed.ids.end(), texts[piece.text].begin(), texts[piece.text].end());
    }
    framed.types.resize(framed.ids.size(), piece.type);
  }
  return framed;
}

std::vector<int64_t> Frame::start() const {
  std::vector<int64_t> ids;
  for (size_t k = 0; k < single_.size() && single_[k].text == kNoText; ++k) ids.push_back(single_[k].id);
  return ids;
}

std::vector<int64_t> Frame::end() const {
  const std::vector<int64_t> all = around(Texts(1)).ids;
  return {all.begin() + std::ssize(start()), all.end()};
}

void cut_longest_first(Texts& texts, int64_t most, bool at_start) {
  const auto cut = [&](std::vector<int64_t>& ids, int64_t kept) {
    const int64_t excess = std::max<int64_t>(std::ssize(ids) - kept, 0);
    const auto first = at_start ? ids.begin() : ids.end() - excess;
    ids.erase(first, first + excess);
  };
  if (texts.size() == 1) return cut(texts[0], most);
  const size_t shorter = texts[0].size() > texts[1].size() ? 1 : 0;
  cut(texts[shorter], most / 2);
  cut(texts[1 - shorter], most - std::ssize(texts[shorter]));
}

}  // namespace regio::language
