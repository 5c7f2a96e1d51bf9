// What the data sets of all recognisers share.
#pragma once

#include "tools/libregio/data/clip_store.hpp"
#include "tools/libregio/text/speech/clip_list.hpp"
#include "tools/libregio/text/speech/speech.hpp"

namespace regio::language {

using data::Clip;

class ClipDataset : public WritingDataset {
 public:
  int64_t size() const override { return std::ssize(rows_); }
  std::string describe(int64_t row) const override;
  std::string reference(int64_t row) const override { return rows_.at(row).text; }
  bool has_loss(int64_t row) const override { return excess_of(rows_.at(row)).empty(); }
  std::optional<std::string> fingerprint() const override;
  Tensor read_labels(std::span<const int64_t> rows) override;

 protected:
  struct ClipRow : ListedClip {
    Clip clip;
    std::vector<int64_t> labels;
  };

  /// The model hears up to `window` samples at once, and writes up to `most_labels` for them.
  ClipDataset(int64_t sample_rate, int64_t window, int64_t most_labels, const data::Options& options)
      : store_(sample_rate, options.scratch_directory), window_(window), most_labels_(most_labels) {}

  /// Has `label` check each row, and decodes its clip.
  void add_rows(ClipSource clips, const data::Options& options, const std::function<void(ClipRow&)>& label);
  /// Throws for a row that is too long to be read at once.
  const ClipRow& whole_row(int64_t row) const;
  /// The samples of the longest clip that fits the window.
  int64_t longest_clip() const { return longest_clip_; }
  /// Of the longest of these rows, rounded up so that few plans serve all.
  int64_t label_width(std::span<const int64_t> rows) const;
  Tensor padded_labels(std::span<const int64_t> rows, int64_t width) const;
  /// Joins what `hear` gives for the pieces of a clip, as ClipStore::first_piece cuts them.
  std::string heard_in_pieces(Clip clip, int64_t usual, int64_t most,
                              const std::function<std::string(Clip)>& hear) const;

  data::ClipStore store_;
  std::vector<ClipRow> rows_;
  const int64_t window_;
  const int64_t most_labels_;

 private:
  void keep(ClipRow row, const data::Media& sound);
  void add_files(std::vector<ListedClip> files, const data::Options& options,
                 const std::function<void(ClipRow&)>& label);
  /// Empty if the row fits the model.
  std::string excess_of(const ClipRow& row) const;

  int64_t longest_clip_ = 0;
};

/// The folders in which the files of a model's vocabulary may lie, the nearest first.
std::vector<std::string> vocabulary_folders(const Model& model, const SpeechOptions& options);

/// Whether the model takes sounds and scores each token or frame, as one that transcribes does.
bool may_transcribe(const Model& model);
/// The data set that suits the model.
std::unique_ptr<WritingDataset> open_clips(ClipSource clips, const Model& model, const SpeechOptions& options);

std::unique_ptr<WritingDataset> whisper_clips(ClipSource clips, const Model& model, const SpeechOptions& options);
std::unique_ptr<WritingDataset> spelt_clips(ClipSource clips, const Model& model, const SpeechOptions& options);

}  // namespace regio::language
