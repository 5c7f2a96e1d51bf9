#include <map>

#include "tools/libregio/text/tokenizer/regex.hpp"
#include "tools/libregio/text/tokenizer/stages.hpp"
#include "tools/libregio/text/unicode.hpp"

namespace regio::language {
namespace {

/// What becomes of the matches when a piece is cut at them.
enum class Delimiter { Removed, Isolated, MergedWithPrevious, MergedWithNext, Contiguous };

constexpr const char* kGpt2Words = R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
constexpr const char* kPunctuation = R"([\p{P}!-/:-@\[-`{-~])";

Delimiter delimiter_of(const Json& stage) {
  static const std::map<std::string, Delimiter> by_name{{"Removed", Delimiter::Removed},
                                                        {"Isolated", Delimiter::Isolated},
                                                        {"MergedWithPrevious", Delimiter::MergedWithPrevious},
                                                        {"MergedWithNext", Delimiter::MergedWithNext},
                                                        {"Contiguous", Delimiter::Contiguous}};
  const auto name = member_or<std::string>(stage, "behavior", "Isolated");
  if (!by_name.contains(name)) fail(ErrorKind::Unsupported, "the behavior \"{}\" is not supported", name);
  return by_name.at(name);
}

bool joins_previous(Delimiter delimiter, bool previous_matches, bool matches) {
  if (delimiter == Delimiter::MergedWithPrevious) return matches && !previous_matches;
  if (delimiter == Delimiter::MergedWithNext) return previous_matches && !matches;
  return delimiter == Delimiter::Contiguous && matches == previous_matches;
}

PreTokenizer cutting(const Regex& pattern, Delimiter delimiter, bool invert = false) {
  return [=](const std::string& piece, bool) {
    Words words;
    bool previous_matches = false;
    for (const Stretch& stretch : pattern.stretches(piece)) {
      const bool matches = stretch.matches != invert;
      if (matches && delimiter == Delimiter::Removed) continue;
      if (words.empty() || !joins_previous(delimiter, previous_matches, matches)) words.emplace_back();
      words.back().append(piece, stretch.begin, stretch.end - stretch.begin);
      previous_matches = matches;
    }
    std::erase(words, "");
    return words;
  };
}

Words with_leading_blank(const std::string& piece, bool) { return {piece.starts_with(' ') ? piece : ' ' + piece}; }

Words in_visible_bytes(const std::string& piece, bool) {
  std::string visible;
  for (const char byte : piece) visible += to_utf8(visible_byte(static_cast<uint8_t>(byte)));
  return {visible};
}

PreTokenizer marking_blanks(const Metaspace& metaspace) {
  return [metaspace](const std::string& piece, bool first) {
    const std::string marked = replaced(piece, " ", metaspace.mark);
    const bool prepends =
        metaspace.prepend == Metaspace::Prepend::Always || (metaspace.prepend == Metaspace::Prepend::First && first);
    return Words{prepends && !marked.starts_with(metaspace.mark) ? metaspace.mark + marked : marked};
  };
}

void add_pre_tokenizer_steps(const Json& stage, std::vector<PreTokenizer>& steps) {
  const std::string type = type_of(stage);
  if (type == "ByteLevel") {
    if (member_or(stage, "add_prefix_space", true)) steps.emplace_back(with_leading_blank);
    if (member_or(stage, "use_regex", true)) steps.push_back(cutting(Regex(kGpt2Words), Delimiter::Isolated));
    steps.emplace_back(in_visible_bytes);
  } else if (type == "Split") {
    steps.push_back(
        cutting(Regex::from_json(stage.at("pattern")), delimiter_of(stage), member_or(stage, "invert", false)));
  } else if (type == "Digits") {
    const bool individual = member_or(stage, "individual_digits", false);
    steps.push_back(cutting(Regex(R"(\p{N})"), individual ? Delimiter::Isolated : Delimiter::Contiguous));
  } else if (type == "Punctuation") {
    steps.push_back(cutting(Regex(kPunctuation), delimiter_of(stage)));
  } else if (type == "WhitespaceSplit" || type == "BertPreTokenizer") {
    steps.push_back(cutting(Regex(R"(\s+)"), Delimiter::Removed));
    if (type == "BertPreTokenizer") steps.push_back(cutting(Regex(kPunctuation), Delimiter::Isolated));
  } else if (type == "Whitespace") {
    const std::string word = R"(\p{L}\p{M}\p{Nd}\p{Nl}\p{Pc}\x{200C}\x{200D})";
    steps.push_back(cutting(Regex(fmt::format(R"([{0}]+|[^{0}\s]+)", word)), Delimiter::Removed, true));
  } else if (type == "Metaspace") {
    const Metaspace metaspace(stage);
    steps.push_back(marking_blanks(metaspace));
    if (member_or(stage, "split", true))
      steps.push_back(cutting(Regex(metaspace.mark, true), Delimiter::MergedWithNext));
  } else {
    refuse_stage("pre_tokenizer", stage);
  }
  require_known_settings(type, stage);
}

}  // namespace

PreTokenizer read_pre_tokenizer(const Json& json) {
  std::vector<PreTokenizer> steps;
  for (const Json* part : parts_of(json, "pretokenizers")) add_pre_tokenizer_steps(*part, steps);
  return [steps](const std::string& piece, bool first) {
    Words words{piece};
    for (const PreTokenizer& step : steps) {
      Words finer;
      size_t size_bytes = 0;
      for (size_t k = 0; k < words.size(); ++k) {
        for (std::string& word : step(words[k], first && k == 0)) {
          size_bytes += word.size();
          finer.push_back(std::move(word));
        }
      }
      require_modest_growth(piece.size(), size_bytes);
      words = std::move(finer);
    }
    return words;
  };
}

}  // namespace regio::language
