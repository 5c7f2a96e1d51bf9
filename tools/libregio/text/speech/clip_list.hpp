// Lists of clips, as Hugging Face's audio folders, Common Voice and NeMo have them.
#pragma once

#include "tools/libregio/text/json_rows.hpp"

namespace regio::language {

struct ListedClip {
  std::string path;
  std::string place;  ///< Its line and list; empty for a sound that was given itself.
  std::string text;   ///< With single spaces; empty where no text was asked for.
  std::string language;
};

/// The metadata.csv or metadata.jsonl of a folder; empty if it has none.
std::string list_in_folder(const std::string& folder);

/// The rows of a list, or of that of a folder.
std::vector<ListedClip> transcribed_clips(const std::string& path, const data::Options& options);
/// A sound itself, the sounds under a folder, or the rows of a list.
std::vector<ListedClip> clips_to_transcribe(const std::string& path, const data::Options& options);

}  // namespace regio::language
