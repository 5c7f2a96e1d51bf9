#include "tools/libregio/text/tokenizer/stages.hpp"

#include <map>

#include "tools/libregio/data/words.hpp"

namespace regio::language {

void require_known_settings(const std::string& type, const Json& settings) {
  // Beside those that are used: trim_offsets and str_rep, and add_prefix_space after the model, change no id.
  static const std::map<std::string, const char*> known{
      {"tokenizer", "version truncation padding added_tokens normalizer pre_tokenizer model post_processor decoder"},
      {"added token", "id content special normalized single_word lstrip rstrip"},
      {"BPE",
       "vocab merges unk_token fuse_unk byte_fallback ignore_merges dropout continuing_subword_prefix "
       "end_of_word_suffix"},
      {"WordPiece", "vocab unk_token continuing_subword_prefix max_input_chars_per_word prefix cleanup"},
      {"Unigram", "vocab unk_id byte_fallback"},
      {"Precompiled", "precompiled_charsmap"},
      {"Sequence", "normalizers pretokenizers processors decoders"},
      {"BertNormalizer", "clean_text handle_chinese_chars strip_accents lowercase"},
      {"Strip", "strip_left strip_right content start stop"},
      {"Replace", "pattern content"},
      {"Prepend", "prepend"},
      {"ByteLevel", "add_prefix_space trim_offsets use_regex"},
      {"Split", "pattern behavior invert"},
      {"Digits", "individual_digits"},
      {"Punctuation", "behavior"},
      {"Metaspace", "replacement str_rep add_prefix_space prepend_scheme split"},
      {"BertProcessing", "cls sep"},
      {"RobertaProcessing", "cls sep trim_offsets add_prefix_space"},
      {"TemplateProcessing", "single pair special_tokens"}};
  const std::vector<std::string> keys = data::split(known.contains(type) ? known.at(type) : "", ' ');
  for (const auto& setting : settings.items()) {
    if (setting.key() == "type" || setting.value().is_null() || std::ranges::count(keys, setting.key()) > 0) continue;
    fail(ErrorKind::Unsupported, "the setting \"{}\" of the {} is not supported", setting.key(), type);
  }
}

std::vector<const Json*> parts_of(const Json& stage, const char* key) {
  constexpr size_t kMostParts = 64;
  if (stage.is_null()) return {};
  if (type_of(stage) != "Sequence") return {&stage};
  require_known_settings("Sequence", stage);
  std::vector<const Json*> parts;
  for (const Json& child : stage.at(key)) {
    for (const Json* part : parts_of(child, key)) parts.push_back(part);
  }
  if (parts.size() > kMostParts) fail(ErrorKind::Limit, "there are more than {} {}", kMostParts, key);
  return parts;
}

std::string type_of(const Json& stage) { return stage.at("type").get<std::string>(); }

void refuse_stage(const char* kind, const Json& stage) {
  fail(ErrorKind::Unsupported, "the {} \"{}\" is not supported. Tokenise elsewhere, and give regio the ids as arrays.",
       kind, type_of(stage));
}

void require_modest_growth(size_t given_bytes, size_t grown_bytes) {
  constexpr size_t kMostGrowth = 64;  // NFKC alone can give 11, and the byte alphabet 2
  if (grown_bytes > kMostGrowth * (given_bytes + 1)) {
    fail(ErrorKind::Limit, "the tokenizer makes a text more than {} times as long", kMostGrowth);
  }
}

std::string insertion_of(const Json& stage, const char* key) {
  constexpr size_t kLongestInsertion = 32;
  std::string insertion = stage.at(key).get<std::string>();
  if (insertion.size() > kLongestInsertion) {
    fail(ErrorKind::Limit, "the {} of {} is longer than {} bytes", key, type_of(stage), kLongestInsertion);
  }
  return insertion;
}

int32_t visible_byte(uint8_t byte) {
  // The 68 bytes that are blank or control characters in Latin-1 follow each other from U+0100 on.
  if (byte <= 32) return 0x100 + byte;
  if (byte >= 127 && byte <= 160) return 0x100 + 33 + (byte - 127);
  return byte == 173 ? 0x100 + 67 : byte;
}

Metaspace::Metaspace(const Json& stage) : mark(insertion_of(stage, "replacement")) {
  const char* older_form = member_or(stage, "add_prefix_space", true) ? "always" : "never";
  const auto scheme = member_or<std::string>(stage, "prepend_scheme", older_form);
  if (scheme == "first") {
    prepend = Prepend::First;
  } else if (scheme == "never") {
    prepend = Prepend::Never;
  } else if (scheme != "always") {
    fail(ErrorKind::Unsupported, "the prepend_scheme \"{}\" is not supported", scheme);
  }
}

}  // namespace regio::language
