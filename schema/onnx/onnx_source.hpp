// The files that a model is read from.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "regio/files.hpp"
#include "schema/file_bytes.hpp"
#include "schema/onnx/flat_names.hpp"

namespace regio {

class OnnxSource {
 public:
  /// External data is looked for in the first of `directories`, and its links may lead into any of them.
  OnnxSource(FileBytes model, std::vector<std::string> directories, std::optional<std::string> scratch_directory)
      : model_(std::move(model)),
        directories_(std::move(directories)),
        scratch_directory_(std::move(scratch_directory)) {}

  const FileBytes& model() const { return model_; }
  /// The external data files, by the location that the model states.
  const std::map<std::string, FileBytes>& data_files() const { return data_files_; }
  /// Adds to them. Refuses a location outside the model's directory.
  void open_data_file(const std::string& location);

  /// The model's other ONNX files, if it has several. What is released or checked here is so there too.
  const std::vector<std::shared_ptr<const OnnxSource>>& companions() const { return companions_; }
  void add_companion(std::shared_ptr<const OnnxSource> source) { companions_.push_back(std::move(source)); }

  /// The tensor whose elements are `part` of one of the files.
  Tensor tensor(const FileBytes& file, DType type, const Shape& shape, std::string_view part);
  /// The same tensor, mapped from a scratch file if it is large and there is a directory for that.
  Tensor on_disk(const Tensor& tensor);
  /// Later copies go to a file of their own, since a source that this one was copied from shares the present one.
  void start_new_scratch_file() { scratch_.reset(); }
  /// The mapped file that holds `part`, whose pages `release` can drop from resident memory; or nothing.
  std::string_view mapping_of(std::string_view part) const;
  void release(std::string_view part) const;
  void release_all() const;
  /// Throws if one of the files has been written to since it was mapped.
  void require_unchanged() const;

  const Renames& renames() const { return renames_; }
  void set_renames(Renames renames) { renames_ = std::move(renames); }

 private:
  /// Null where memory has to serve.
  const FileBytes* aligned_copy(const FileBytes& file, std::string_view part);

  FileBytes model_;
  std::vector<std::string> directories_;
  std::map<std::string, FileBytes> data_files_;
  std::optional<std::string> scratch_directory_;
  std::shared_ptr<File> scratch_;
  std::vector<FileBytes> aligned_copies_;
  Renames renames_;
  std::vector<std::shared_ptr<const OnnxSource>> companions_;
};

}  // namespace regio
