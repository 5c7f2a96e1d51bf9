// The optional library regio::data: arrays and examples from the files that people have.
#pragma once

#include <functional>
#include <memory>

#include "regio/dataset.hpp"
#include "regio/image_options.hpp"
#include "regio/predictor.hpp"

namespace regio {

/// Sound in memory, from -1 to 1. Channels are interleaved.
struct Samples {
  std::span<const float> values;
  int64_t rate = 0;  ///< In Hz.
  int64_t channels = 1;
};

}  // namespace regio

namespace regio::data {

/// Every array of an npz or safetensors file by name, or that of an npy file as "arr_0". The content tells the format.
REGIO_API Tensors read_arrays(const std::string& path);

/// The file appears whole or not at all. bfloat16, which NumPy lacks, is written as float32.
REGIO_API void write_npz(const std::string& path, const Tensors& arrays);

struct Options {
  /// The array or the CSV column that holds the labels. A column may be given by its number, from 1, and several
  /// columns of targets with commas between.
  std::string label;
  /// Arrays or CSV columns that are neither inputs nor labels, such as an id.
  std::vector<std::string> ignored;
  /// Of text files without a byte-order mark, by a name that ICU knows, such as "windows-1250"; by default UTF-8.
  std::string encoding;
  ImageOptions images;
  /// The Dataset::metadata of the training data, when opening data that must be prepared in the same way.
  Metadata like;

  /// Where unpacked arrays, parsed tables and decoded media are kept, in files without a name; by default the system's
  /// temporary folder.
  std::string scratch_directory;
  int64_t max_array_bytes = int64_t{64} << 30;  ///< Of one array, once unpacked.
  int64_t max_pixels = int64_t{1} << 28;
  int64_t max_row_bytes = int64_t{64} << 20;  ///< Of one CSV row.

  /// A sentence on something that was decided or skipped.
  std::function<void(const std::string&)> on_note;
  /// Hears how many files have been read, and how many there are; also now and then within a long one. Of examples in
  /// memory it hears a `total` of 0 until the last. It may throw.
  std::function<void(int64_t done, int64_t total)> on_progress;

  /// Of sounds, in Hz. Left unset, it follows `like`, then what the model has recorded, then the files if they all
  /// agree.
  std::optional<int64_t> sample_rate;
  /// The array that says how many steps of each padded sequence count.
  std::string lengths;
  /// Leaves out the files of a folder that cannot be read.
  bool skip_unreadable = false;
  /// A file of arrays may lack "labels", as for a loss that names its own arrays.
  bool labels_optional = false;
  /// Of speech, such as "en", or "auto" to detect that of each clip. Left empty, it follows `like` and then the model.
  std::string language;
  /// The one of `splits_of` the data to read; by default "train".
  std::string split;
  /// With `like`, the Dataset::class_names of the training data. A label that spells one of them is that class, even if
  /// it looks like a number. In rows of text and examples in memory, these classes come first, in this order.
  std::vector<std::string> class_names;
};

/// Labelled examples for `model`, from an npz, safetensors or CSV file, or from a folder of class folders of images,
/// sounds, recordings or tables. For a detector, from Ultralytics' data.yaml or COCO's JSON. They stay on disk, and are
/// read as they are needed.
REGIO_API std::unique_ptr<Dataset> open_dataset(const std::string& path, const Model& model,
                                                const Options& options = {});

/// Examples without labels: those of one array or CSV file, one image or sound, or all those under a folder.
REGIO_API std::unique_ptr<Dataset> open_unlabelled(const std::string& path, const Model& model,
                                                   const Options& options = {});

/// The files from which those two may take examples: `path` itself, or those under that folder.
REGIO_API std::vector<std::string> example_files(const std::string& path);

/// Which of "train", "val" and "test" a data.yaml names, or a folder of boxes holds. Other data has none.
REGIO_API std::vector<std::string> splits_of(const std::string& path, const Options& options = {});

/// Writes `photo`, upright, with the boxes that were predicted for it and their names and probabilities. The file is a
/// PNG if its name ends so, and otherwise a JPEG. It appears whole or not at all.
REGIO_API void draw_boxes(const std::string& photo, const std::vector<FoundBox>& boxes, const std::string& path,
                          const Options& options = {});

}  // namespace regio::data
