// Which data and which models are for speech.
#include "tools/libregio/text/speech/speech.hpp"

#include <algorithm>
#include <filesystem>

#include "core/os/path.hpp"
#include "regio/generator.hpp"
#include "tools/libregio/data/array_file.hpp"
#include "tools/libregio/data/media_files.hpp"
#include "tools/libregio/data/sound_input.hpp"
#include "tools/libregio/text/speech/alphabet.hpp"
#include "tools/libregio/text/speech/clip_dataset.hpp"

namespace regio::language {
namespace {

/// Whether the model may transcribe, and `path` is no file of arrays for it.
bool may_be_speech(const std::string& path, const Model& model) {
  if (!may_transcribe(model)) return false;
  std::error_code absent;
  return !std::filesystem::is_regular_file(to_path(path), absent) || !data::holds_arrays(*File::open(path));
}

/// A vocab.json may lie beside a model of other sequences for any reason, so something must speak of sounds too.
bool spells_sounds(const std::string& path, const Model& model, const SpeechOptions& options) {
  const bool hears = data::has_sample_rate(model, options) || data::medium_by_extension(path) == data::Medium::Sound;
  return hears && Alphabet::of(model, options);
}

}  // namespace

bool may_transcribe(const Model& model) {
  const auto scores_steps = [](const TensorSpec& output) { return output.shape.value_or(Shape(3)).size() == 3; };
  return !takes_tokens(model) && std::ranges::any_of(model.inputs(), data::takes_sound) &&
         std::ranges::any_of(model.outputs(), scores_steps);
}

std::unique_ptr<WritingDataset> open_clips(ClipSource clips, const Model& model, const SpeechOptions& options) {
  if (clips.files.empty() && !clips.next_held) fail("no recordings were given");
  if (!options.split.empty())
    fail("clips have no split \"{}\". Give the folder or the list of that split", options.split);
  if (std::ranges::none_of(model.inputs(), data::takes_sound)) fail("the model has no input for sounds");
  return (has_encoder(model) ? whisper_clips : spelt_clips)(std::move(clips), model, options);
}

bool holds_recordings(const std::string& path, const Model& model, const SpeechOptions& options) {
  return may_be_speech(path, model) && (has_encoder(model) || spells_sounds(path, model, options));
}

bool holds_transcripts(const std::string& path, const Model& model, const SpeechOptions& options) {
  namespace fs = std::filesystem;
  if (!may_be_speech(path, model)) return false;
  if (has_encoder(model)) return true;
  const bool spells = spells_sounds(path, model, options);
  if (!data::is_folder(to_path(path)))
    return spells || within(path, [&] { return holds_json(File::open(path), options); });
  // Folders within may be classes, for which such a model gets a new head.
  std::error_code failed;
  const bool has_folders = std::any_of(fs::directory_iterator(to_path(path), failed), fs::directory_iterator(),
                                       [&](const fs::directory_entry& entry) { return entry.is_directory(failed); });
  if (!spells && has_folders) return false;
  return !list_in_folder(path).empty() || (spells && !has_folders);
}

std::unique_ptr<WritingDataset> open_transcripts(const std::string& path, const Model& model,
                                                 const SpeechOptions& options) {
  return open_clips({transcribed_clips(path, options)}, model, options);
}

std::unique_ptr<WritingDataset> open_recordings(const std::vector<std::string>& paths, const Model& model,
                                                const SpeechOptions& options) {
  std::vector<ListedClip> clips;
  for (const std::string& path : paths)
    std::ranges::move(clips_to_transcribe(path, options), std::back_inserter(clips));
  return open_clips({std::move(clips)}, model, options);
}

}  // namespace regio::language
