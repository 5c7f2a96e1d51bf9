// What regio reads from the names of axes, inputs, outputs and columns. It is only a header, so that data and text can
// share it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <utility>

namespace regio::hints {

struct NameHint {
  enum class Match : uint8_t { Whole, Prefix, Suffix, PartInAnyCase };

  Match match;
  const char* word;

  bool fits(std::string_view name) const {
    if (match == Match::Whole) return name == word;
    if (match == Match::Prefix) return name.starts_with(word);
    if (match == Match::Suffix) return name.ends_with(word);
    const auto same = [](char letter, char lower) {
      return (letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter) == lower;
    };
    const std::string_view part = word;
    return std::search(name.begin(), name.end(), part.begin(), part.end(), same) != name.end();
  }
};
using Match = NameHint::Match;

/// The label of the open axis that counts examples.
constexpr NameHint kBatchAxis{Match::PartInAnyCase, "batch"};

// The inputs of a model that takes tokens.
constexpr NameHint kTokenIds{Match::Whole, "input_ids"};
constexpr NameHint kAttentionMask{Match::Whole, "attention_mask"};
constexpr NameHint kPositions{Match::Whole, "position_ids"};
constexpr NameHint kTokenTypes{Match::Whole, "token_type_ids"};
constexpr NameHint kCacheSwitch{Match::Whole, "use_cache_branch"};

// Its cache: the input "past_key_values.3.key" pairs with the output "present.3.key".
constexpr NameHint kPast{Match::Prefix, "past"};
constexpr NameHint kPresent{Match::Prefix, "present"};
constexpr NameHint kCacheInfix{Match::Prefix, "_key_values"};  ///< May follow either of those two.
constexpr NameHint kCachedKeys{Match::Suffix, "key"};

// The outputs of a text encoder: a vector for each token, or one that the graph has pooled.
constexpr const char* kTokenStates[] = {"last_hidden_state", "token_embeddings"};
constexpr const char* kPooledEmbedding = "sentence_embedding";

// The inputs that say how much of a padded sound or recording counts.
constexpr NameHint kSequenceMask{Match::PartInAnyCase, "mask"};
constexpr NameHint kSequenceLengths{Match::PartInAnyCase, "len"};

/// An output of a detector that gives its boxes and its scores apart.
constexpr NameHint kBoxesOutput{Match::PartInAnyCase, "boxes"};

// The columns of a table and the keys of JSON Lines, in any case. In a list, the first that exists wins.
constexpr const char* kLabelColumns[] = {"label", "labels", "class", "target"};
constexpr const char* kTextColumns[] = {"text", "sentence"};
constexpr const char* kChatColumns[] = {"prompt", "instruction", "question", "messages", "conversations"};
constexpr const char* kClipColumns[] = {"file_name",  "audio",    "path", "audio_filepath", "audio_path",
                                        "audio_file", "filename", "file", "wav_filename",   "wav"};
constexpr const char* kTranscriptColumns[] = {"transcription",    "text", "sentence", "transcript", "normalized_text",
                                              "raw_transcription"};
/// The usual names of two texts that a model reads together, as in GLUE.
constexpr std::pair<const char*, const char*> kTextPairs[] = {
    {"text", "text_pair"},      {"sentence1", "sentence2"}, {"sentence_1", "sentence_2"}, {"sentence_a", "sentence_b"},
    {"text1", "text2"},         {"text_1", "text_2"},       {"text_a", "text_b"},         {"premise", "hypothesis"},
    {"question1", "question2"}, {"question", "sentence"},   {"question", "passage"},      {"query", "passage"},
    {"query", "document"}};
/// Texts that should find each other. A negative's name may end in a number.
constexpr const char* kAnchorColumns[] = {"anchor", "query", "question", "sentence1", "text1"};
constexpr const char* kPositiveColumns[] = {"positive", "pos",    "positives", "passage", "document",
                                            "context",  "answer", "sentence2", "text2"};
constexpr const char* kNegativeColumns[] = {"negative", "neg", "negatives", "hard_negative", "hard_negatives"};
constexpr const char* kLastResortLabelColumn = "y";
constexpr const char* kCoordinateColumn = "x";  ///< Beside it, a y is a coordinate and no label.

/// The index of a table that pandas has read and written again.
constexpr NameHint kIndexColumn{Match::Whole, "Unnamed: 0"};

}  // namespace regio::hints
