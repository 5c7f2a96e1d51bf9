#include <map>
#include <span>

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
  return [=](const std::string& piece, bool, const WordSink& sink) {
    std::string word;
    const auto end_word = [&] {
      if (!word.empty()) sink(word);
      word.clear();
    };
    bool previous_matches = false;
    pattern.for_each_stretch(piece, [&](const Stretch& stretch) {
      const bool matches = stretch.matches != invert;
      if (matches && delimiter == Delimiter::Removed) return;
      if (!joins_previous(delimiter, previous_matches, matches)) end_word();
      word.append(piece, stretch.begin, stretch.end - stretch.begin);
      previous_matches = matches;
    });
    end_word();
  };
}

void with_leading_blank(const std::string& piece, bool, const WordSink& sink) {
  piece.starts_with(' ') ? sink(piece) : sink(' ' + piece);
}

void in_visible_bytes(const std::string& piece, bool, const WordSink& sink) {
  std::string visible;
  for (const char byte : piece) visible += to_utf8(visible_byte(static_cast<uint8_t>(byte)));
  sink(visible);
}

PreTokenizer marking_blanks(const Metaspace& metaspace) {
  return [metaspace](const std::string& piece, bool first, const WordSink& sink) {
    std::string marked = replaced(piece, " ", metaspace.mark);
    const bool prepends =
        metaspace.prepend == Metaspace::Prepend::Always || (metaspace.prepend == Metaspace::Prepend::First && first);
    if (prepends && !marked.starts_with(metaspace.mark)) marked.insert(0, metaspace.mark);
    sink(marked);
  };
}

/// Takes each word through all the steps before the next is cut, so that a book's words are never held together.
class WordFlow {
 public:
  WordFlow(std::span<const PreTokenizer> steps, size_t piece_bytes, bool first, const WordSink& sink)
      : steps_(steps), piece_bytes_(piece_bytes), first_(first), sink_(sink), seen_(steps.size() + 1) {}

  void pass(const std::string& word, size_t step) {
    Seen& seen = seen_[step];
    require_modest_growth(piece_bytes_, seen.size_bytes += word.size());
    if (step == steps_.size()) return sink_(word);
    steps_[step](word, seen.words++ == 0 && first_, [this, step](const std::string& finer) { pass(finer, step + 1); });
  }

 private:
  struct Seen {
    size_t words = 0;
    size_t size_bytes = 0;
  };

  std::span<const PreTokenizer> steps_;
  size_t piece_bytes_;
  bool first_;
  const WordSink& sink_;
  std::vector<Seen> seen_;  ///< By each step, and by the sink.
};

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
  return [steps](const std::string& piece, bool first, const WordSink& sink) {
    WordFlow(steps, piece.size(), first, sink).pass(piece, 0);
  };
}

}  // namespace regio::language
