#include "tools/libregio/text/speech/alphabet.hpp"

#include <unicode/uchar.h>

#include <algorithm>
#include <cmath>

#include "tools/libregio/data/words.hpp"
#include "tools/libregio/text/speech/clip_dataset.hpp"
#include "tools/libregio/text/tokenizer_state.hpp"

namespace regio::language {
namespace {

constexpr const char* kLettersKey = "regio.ctc.letters";
constexpr const char* kBlankKey = "regio.ctc.blank";
/// A head may have a few classes more than vocab.json, for the special tokens that a tokenizer adds.
constexpr int64_t kMostAddedClasses = 8;
constexpr int64_t kMostLetters = 1 << 20;

std::string named_token(const Json& settings, const char* name, const char* otherwise) {
  const Json& token = member(settings, name);
  return token.is_object() ? member_or<std::string>(token, "content", otherwise)
                           : member_or<std::string>(settings, name, otherwise);
}

bool is_special_token(const std::string& token) {
  return token.size() > 2 && ((token[0] == '<' && token.back() == '>') || (token[0] == '[' && token.back() == ']'));
}

/// Signs such as % are spoken, so they cannot be left out.
bool is_unspoken(int32_t code) {
  constexpr std::u32string_view kSpoken = U"%&#@\u00A7\u2030";
  return is_white_space(code) || u_charType(code) == U_FORMAT_CHAR ||
         (u_ispunct(code) != 0 && kSpoken.find(static_cast<char32_t>(code)) == std::u32string_view::npos);
}

/// -1 where the model leaves the number open.
int64_t classes_of_frames(const Model& model) {
  const TensorSpec& output = *std::ranges::find(model.outputs(), model.scored_output(), &TensorSpec::name);
  return output.shape && !output.shape->empty() ? output.shape->back() : -1;
}

/// Null also for one that is too large for an alphabet, such as that of a decoder's words.
Json vocabulary_at(const std::string& path) {
  try {
    return settings_at(path);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Limit) throw;
    return nullptr;
  }
}

struct Letters {
  std::vector<std::string> by_class;
  std::optional<int64_t> pad;
};

Letters letters_in(const Json& vocabulary, const Json& settings) {
  const std::string kind = member_or<std::string>(settings, "tokenizer_class", "Wav2Vec2CTCTokenizer");
  if (kind.find("Phoneme") != std::string::npos) fail(ErrorKind::Unsupported, "{} is not supported", kind);
  // MMS has a vocabulary for each language, and weights for one.
  const Json& of_language = member(vocabulary, member_or<std::string>(settings, "target_lang", "").c_str());
  const std::string delimiter = named_token(settings, "word_delimiter_token", "|");
  const std::string pad = named_token(settings, "pad_token", vocabulary.contains("[PAD]") ? "[PAD]" : "<pad>");
  const bool writes_lower_case = member_or(settings, "do_lower_case", false);
  Letters letters;
  for (const auto& entry : (of_language.is_object() ? of_language : vocabulary).items()) {
    const std::string& token = entry.key();
    if (!entry.value().is_number_unsigned() || entry.value() >= kMostLetters) fail("\"{}\" has no class number", token);
    const auto id = entry.value().get<size_t>();
    letters.by_class.resize(std::max(letters.by_class.size(), id + 1));
    if (token == pad) letters.pad = id;
    if (token == pad || (is_special_token(token) && token != delimiter)) continue;
    letters.by_class[id] = token == delimiter ? " " : writes_lower_case ? lower_cased(token) : token;
  }
  return letters;
}

/// The model was trained with the pad token of its config.json, unless that is a default which names a letter.
int64_t blank_among(const Letters& letters, const Model& model) {
  if (const auto stated = model.metadata().find("regio.pad_token"); stated != model.metadata().end()) {
    const auto id = parse_json(stated->second).get<size_t>();
    if (id >= letters.by_class.size() || letters.by_class[id].empty()) return static_cast<int64_t>(id);
  }
  if (!letters.pad) fail("it has no pad token, which is CTC's blank. Name it as pad_token in tokenizer_config.json");
  return *letters.pad;
}

}  // namespace

Alphabet::Alphabet(std::vector<std::string> letters, int64_t blank) : letters_(std::move(letters)), blank_(blank) {
  for (int64_t id = 0; id < std::ssize(letters_); ++id) {
    if (!letters_[id].empty()) classes_.emplace(letters_[id], id);
  }
}

std::optional<Alphabet> Alphabet::of(const Model& model, const SpeechOptions& options) {
  const int64_t classes = classes_of_frames(model);
  const auto fits = [&](const std::vector<std::string>& letters) {
    const auto last = std::find_if(letters.rbegin(), letters.rend(), [](auto& letter) { return !letter.empty(); });
    return classes < 0 || (classes >= letters.rend() - last && classes <= std::ssize(letters) + kMostAddedClasses);
  };
  const Metadata& metadata = model.metadata();
  if (options.tokenizer.empty() && metadata.contains(kLettersKey) && metadata.contains(kBlankKey)) {
    Alphabet recorded = within(kLettersKey, [&] {
      return reading_json([&] {
        return Alphabet(parse_json(metadata.at(kLettersKey)).get<std::vector<std::string>>(),
                        parse_json(metadata.at(kBlankKey)).get<int64_t>());
      });
    });
    return fits(recorded.letters_) ? std::optional(std::move(recorded)) : std::nullopt;
  }
  for (const std::string& folder : vocabulary_folders(model, options)) {
    const std::string path = folder + "/vocab.json";
    const Json vocabulary = vocabulary_at(path);
    if (vocabulary.is_null()) continue;
    const Json settings = settings_at(folder + "/tokenizer_config.json");
    return within(path, [&] {
      return reading_json([&]() -> std::optional<Alphabet> {
        const Letters letters = letters_in(vocabulary, settings);
        if (!fits(letters.by_class)) return std::nullopt;
        return Alphabet(letters.by_class, blank_among(letters, model));
      });
    });
  }
  return std::nullopt;
}

Metadata Alphabet::record() const {
  return {{kLettersKey, Json(letters_).dump()}, {kBlankKey, std::to_string(blank_)}};
}

std::optional<std::vector<int64_t>> Alphabet::classes_of(const std::string& character) const {
  for (const std::string& cased : {character, lower_cased(character), upper_cased(character)}) {
    for (const std::string& form : {cased, plain_form(cased), data::normalized(cased, {}).value_or(cased)}) {
      std::vector<int64_t> ids;
      bool is_spelt = true;
      for_each_character(form, [&](int32_t /*code*/, std::string_view bytes) {
        const auto found = classes_.find(bytes);
        is_spelt = is_spelt && found != classes_.end();
        if (is_spelt) ids.push_back(found->second);
      });
      if (is_spelt) return ids;
    }
  }
  return std::nullopt;
}

std::vector<int64_t> Alphabet::spell(const std::string& text, std::set<std::string>& left_out) const {
  const auto space = classes_.find(" ");
  std::vector<int64_t> labels;
  std::set<std::string> lacking;
  bool parts_words = false;
  for_each_character(data::composed(text), [&](int32_t code, std::string_view bytes) {
    const std::optional<std::vector<int64_t>> ids = code == ' ' ? std::nullopt : classes_of(std::string(bytes));
    if (!ids) {
      if (code != ' ') (is_unspoken(code) ? left_out : lacking).emplace(bytes);
      const bool lies_in_word = plain_form(bytes) == "'" || u_charType(code) == U_FORMAT_CHAR;
      parts_words = parts_words || !lies_in_word;
      return;
    }
    if (parts_words && !labels.empty() && space != classes_.end()) labels.push_back(space->second);
    parts_words = false;
    labels.insert(labels.end(), ids->begin(), ids->end());
  });
  if (!lacking.empty())
    fail("the model's vocabulary lacks {}. Spell the text as it is spoken, in the model's letters",
         quoted_list(lacking));
  if (labels.empty()) fail("the text has no letters. Fill it in, or remove the row");
  return labels;
}

std::string Alphabet::read(const Tensor& scores) const {
  const Tensor floats = scores.cast(DType::Float32);
  const int64_t classes = scores.rank() > 0 ? scores.shape().back() : 1;
  std::string text;
  int64_t previous = blank_;
  for (std::span<const float> rest = floats.values<float>(); !rest.empty(); rest = rest.subspan(classes)) {
    const std::span<const float> frame = rest.first(classes);
    if (std::ranges::any_of(frame, [](float score) { return std::isnan(score); })) fail("the model gives NaN");
    const int64_t best = std::ranges::max_element(frame) - frame.begin();
    if (std::exchange(previous, best) == best || best == blank_ || best >= std::ssize(letters_)) continue;
    if (letters_[best] != " " || !text.ends_with(' ')) text += letters_[best];
  }
  return text;
}

}  // namespace regio::language
