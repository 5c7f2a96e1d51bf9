// Lists of clips, as Hugging Face's audio folders, Common Voice and NeMo have them.
#pragma once

#include "tools/libregio/text/fields.hpp"

namespace regio::language {

struct ListedClip {
  std::string path;
  std::string place;  ///< Its line and list; empty for a sound that was given itself.
  std::string text;   ///< With single spaces; empty where no text was asked for.
  std::string language;
};

/// The clips of files, or those that the caller holds.
struct ClipSource {
  std::vector<ListedClip> files;
  /// Sets the next clip, whose path is its name, and gives its samples. Nothing after the last.
  std::function<std::optional<Samples>(ListedClip& clip)> next_held;
};

/// Takes the language of a clip from its row, and its text if that is needed. `label` names that field, if given.
void take_clip_fields(Fields& fields, const std::string& label, bool needs_text, ListedClip& clip);

/// The metadata.csv or metadata.jsonl of a folder; empty if it has none.
std::string list_in_folder(const std::string& folder);

/// The rows of a list, or of that of a folder.
std::vector<ListedClip> transcribed_clips(const std::string& path, const data::Options& options);
/// A sound itself, the sounds under a folder, or the rows of a list.
std::vector<ListedClip> clips_to_transcribe(const std::string& path, const data::Options& options);

}  // namespace regio::language
