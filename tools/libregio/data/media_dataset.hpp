// Data sets whose examples are each a photo, a sound or a recording.
#pragma once

#include "media_source.hpp"

namespace regio::data {

/// Every example is decoded once, which also finds the bad ones before training. The results go to a scratch file.
class MediaDataset : public Dataset {
 public:
  int64_t size() const override { return std::ssize(media_.files); }
  Tensor read_labels(std::span<const int64_t> rows) override;
  std::vector<std::string> class_names() const override { return media_.classes; }
  std::string describe(int64_t row) const override { return media_.files.at(row).path; }

 protected:
  explicit MediaDataset(const Request& request)
      : is_labelled_(request.labelled), store_(File::scratch(request.options.scratch_directory)) {}

  void decode_all(MediaSource& source, const Decode& decode);
  const MediaFile& file_at(int64_t row) const;
  const Shape& decoded_shape(int64_t row) const { return decoded_.at(row).shape; }
  Tensor decoded(int64_t row) const;
  bool is_labelled() const { return is_labelled_; }
  /// A batch without inputs yet.
  Batch batch_of_labels(std::span<const int64_t> rows);

 private:
  struct Decoded {
    DType type;
    Shape shape;
    int64_t offset_bytes;
  };

  bool is_labelled_;
  MediaFiles media_;
  std::vector<Decoded> decoded_;
  std::shared_ptr<File> store_;
};

std::unique_ptr<Dataset> open_image_dataset(MediaSource& source, const Request& request);
std::unique_ptr<Dataset> open_sound_dataset(MediaSource& source, int64_t sample_rate, const Request& request);
/// At the stated rate, or else at the one that the files share.
std::unique_ptr<Dataset> open_sound_dataset(MediaFiles media, const Request& request);
std::unique_ptr<Dataset> open_recording_dataset(MediaFiles media, const Request& request);
/// Whether a row of the folder's tables fills the model's inputs. Otherwise each table is a recording.
bool rows_are_examples(const MediaFiles& tables, const Request& request);
/// The rows of all the tables, each with the class of its folder.
std::unique_ptr<Dataset> open_table_folder(const MediaFiles& tables, const Request& request);
/// Whether the model was tuned on recordings, so that a lone table or array is one example.
bool takes_recordings(const Request& request);

}  // namespace regio::data
