// Data sets of one file for each example.
#pragma once

#include "media_files.hpp"

namespace regio::data {

/// Every file is decoded once, which also finds the bad ones before training. The results go to a scratch file.
class MediaDataset : public Dataset {
 public:
  int64_t size() const override { return std::ssize(media_.files); }
  Tensor read_labels(std::span<const int64_t> rows) override;
  std::vector<std::string> class_names() const override { return media_.classes; }
  std::string describe(int64_t row) const override { return media_.files.at(row).path; }

 protected:
  explicit MediaDataset(MediaFiles media) : media_(std::move(media)) {}

  /// The files for which `decode` throws are named in one error, or left out if the options say so.
  void decode_all(const Request& request, const std::function<Tensor(const std::string& path)>& decode);
  const MediaFile& file_at(int64_t row) const;
  const Shape& decoded_shape(int64_t row) const { return decoded_.at(row).shape; }
  Tensor decoded(int64_t row) const;
  bool is_labelled() const { return !media_.classes.empty(); }
  /// A batch without inputs yet.
  Batch batch_of_labels(std::span<const int64_t> rows);

 private:
  struct Decoded {
    DType type;
    Shape shape;
    int64_t offset_bytes;
  };

  MediaFiles media_;
  std::vector<Decoded> decoded_;
  std::shared_ptr<File> store_;
};

std::unique_ptr<Dataset> open_image_dataset(MediaFiles media, const Request& request);
std::unique_ptr<Dataset> open_sound_dataset(MediaFiles media, const Request& request);
std::unique_ptr<Dataset> open_recording_dataset(MediaFiles media, const Request& request);
/// Whether a row of the folder's tables fills the model's inputs. Otherwise each table is a recording.
bool rows_are_examples(const MediaFiles& tables, const Request& request);
/// The rows of all the tables, each with the class of its folder.
std::unique_ptr<Dataset> open_table_folder(const MediaFiles& tables, const Request& request);
/// Whether the model was tuned on recordings, so that a lone table or array is one example.
bool takes_recordings(const Request& request);

}  // namespace regio::data
