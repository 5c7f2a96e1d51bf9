#include <algorithm>

#include "tools/libregio/data/words.hpp"
#include "tools/libregio/text/tokenizer/precompiled.hpp"
#include "tools/libregio/text/tokenizer/regex.hpp"
#include "tools/libregio/text/tokenizer/stages.hpp"
#include "tools/libregio/text/unicode.hpp"

namespace regio::language {
namespace {

Normalizer normal_form(data::NormalForm form) {
  return [form](const std::string& text) {
    std::optional<std::string> result = data::normalized(text, form);
    if (!result) fail("the text cannot be normalised: it is not UTF-8");
    return *std::move(result);
  };
}

Normalizer replacing(const Regex& pattern, const std::string& replacement) {
  return [=](const std::string& text) { return pattern.replace_all(text, replacement); };
}

std::string with_blanks_around_ideographs(const std::string& text) {
  // The blocks that BERT counts as Chinese.
  constexpr std::pair<int32_t, int32_t> kBlocks[] = {{0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},
                                                     {0x20000, 0x2A6DF}, {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF},
                                                     {0x2F800, 0x2FA1F}};
  std::string spaced;
  for_each_character(text, [&](int32_t code, std::string_view bytes) {
    const auto holds = [code](const auto& block) { return code >= block.first && code <= block.second; };
    const char* blank = std::any_of(std::begin(kBlocks), std::end(kBlocks), holds) ? " " : "";
    spaced.append(blank).append(bytes).append(blank);
  });
  return spaced;
}

void add_bert_steps(const Json& stage, std::vector<Normalizer>& steps) {
  const bool lower = member_or(stage, "lowercase", true);
  if (member_or(stage, "clean_text", true)) {
    steps.push_back(replacing(Regex(R"((?![\t\n\r])[\p{Cc}\p{Cf}\p{Co}\x{FFFD}])"), ""));
    steps.push_back(replacing(Regex(R"(\s)"), " "));
  }
  if (member_or(stage, "handle_chinese_chars", true)) steps.emplace_back(with_blanks_around_ideographs);
  if (member_or(stage, "strip_accents", lower)) {
    steps.push_back(normal_form({}));
    steps.push_back(replacing(Regex(R"(\p{Mn})"), ""));
  }
  if (lower) steps.emplace_back(lower_cased);
}

void add_normalizer_steps(const Json& stage, std::vector<Normalizer>& steps) {
  const std::string type = type_of(stage);
  if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
    steps.push_back(normal_form({.composes = type.ends_with('C'), .compatible = type[2] == 'K'}));
  } else if (type == "BertNormalizer") {
    add_bert_steps(stage, steps);
  } else if (type == "Precompiled") {
    const auto table = member_or<std::string>(stage, "precompiled_charsmap", "");
    if (!table.empty()) steps.push_back(precompiled_normalizer(table));
  } else if (type == "Lowercase") {
    steps.emplace_back(lower_cased);
  } else if (type == "StripAccents") {
    steps.push_back(replacing(Regex(R"(\p{M})"), ""));
  } else if (type == "Strip") {
    if (member_or(stage, "strip_left", true)) steps.push_back(replacing(Regex(R"(\A\s+)"), ""));
    if (member_or(stage, "strip_right", true)) steps.push_back(replacing(Regex(R"((?<!\s)\s++\z)"), ""));
  } else if (type == "Replace") {
    steps.push_back(replacing(Regex::from_json(stage.at("pattern")), insertion_of(stage, "content")));
  } else if (type == "Prepend") {
    steps.emplace_back([start = insertion_of(stage, "prepend")](const std::string& text) {
      return text.empty() ? text : start + text;
    });
  } else {
    refuse_stage("normalizer", stage);
  }
  require_known_settings(type, stage);
}

}  // namespace

Normalizer read_normalizer(const Json& json) {
  std::vector<Normalizer> steps;
  for (const Json* part : parts_of(json, "normalizers")) add_normalizer_steps(*part, steps);
  return [steps](std::string text) {
    const size_t given_bytes = text.size();
    for (const Normalizer& step : steps) {
      text = step(std::move(text));
      require_modest_growth(given_bytes, text.size());
    }
    return text;
  };
}

}  // namespace regio::language
