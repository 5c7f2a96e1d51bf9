// The files that a model is read from.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "schema/file_bytes.hpp"

namespace regio {

class OnnxSource {
 public:
  /// External data is looked for in the first of `directories`, and its links may lead into any of them.
  OnnxSource(FileBytes model, std::vector<std::string> directories)
      : model_(std::move(model)), directories_(std::move(directories)) {}

  const FileBytes& model() const { return model_; }
  /// The external data files, by the location that the model states.
  const std::map<std::string, FileBytes>& data_files() const { return data_files_; }
  /// Adds to them. Refuses a location outside the model's directory.
  void open_data_file(const std::string& location);

  void release(std::string_view part) const;

 private:
  FileBytes model_;
  std::vector<std::string> directories_;
  std::map<std::string, FileBytes> data_files_;
};

/// The absolute path without links. Throws if there is no such file.
std::string resolved_path(const std::string& path);

}  // namespace regio
