// Recordings for Whisper, and for models that spell with CTC. See docs/speech.md.
#pragma once

#include "regio/data.hpp"
#include "tools/libregio/text/writing.hpp"

namespace regio::language {

/// Of data::Options, these apply: language, label (the column of the text), ignored, encoding, like, sample_rate,
/// skip_unreadable, scratch_directory, max_row_bytes, on_note and on_progress.
struct SpeechOptions : data::Options {
  /// The folder of tokenizer.json or vocab.json; by default the model's, or one up.
  std::string tokenizer;
  /// For detecting the language of transcribed clips, where none is given.
  RunOptions run;
};

/// Whether `path` and the model are for `open_transcripts`, and not for regio::data.
bool holds_transcripts(const std::string& path, const Model& model, const SpeechOptions& options = {});
/// Likewise for `open_recordings`.
bool holds_recordings(const std::string& path, const Model& model, const SpeechOptions& options = {});

/// Clips with their text: a folder with metadata.csv or metadata.jsonl, or such a list itself. Each clip is decoded
/// once, into a scratch file.
std::unique_ptr<WritingDataset> open_transcripts(const std::string& path, const Model& model,
                                                 const SpeechOptions& options = {});
/// Recordings of any length, without text. Each path is a sound, a folder of sounds, or a list as above.
std::unique_ptr<WritingDataset> open_recordings(const std::vector<std::string>& paths, const Model& model,
                                                const SpeechOptions& options = {});

}  // namespace regio::language
