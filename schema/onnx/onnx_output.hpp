// Nested messages that are written straight to a file or a sink.
#pragma once

#include <functional>
#include <optional>

#include "regio/files.hpp"
#include "schema/file_bytes.hpp"

namespace regio {

/// A message's length precedes it, so everything is written twice: to measure it, and after `open` for real.
class OnnxOutput {
 public:
  /// With a `data_path`, large tensors go to that file.
  explicit OnnxOutput(std::string data_path) : data_path_(std::move(data_path)) {}

  int64_t size_bytes() const { return size_bytes_; }
  void open(const std::string& path);
  /// Likewise, for no file and no `data_path`.
  void open(ByteSink sink);
  void commit();

  void append(std::string_view bytes);
  void append_field(uint64_t number, std::string_view message);
  /// Appends a part of `file`, and leaves it out of resident memory.
  void copy(const FileBytes& file, std::string_view part);
  /// A field that holds what `body` appends.
  void append_message(uint64_t number, const std::function<void()>& body);
  /// The elements of a TensorProto. `produce` is called only when writing.
  void append_elements(int64_t size_bytes, const std::function<void(const ByteSink&)>& produce);

 private:
  std::string data_path_;
  ByteSink sink_;  ///< Empty while measuring.
  std::optional<OutputFile> file_;
  std::optional<OutputFile> data_file_;
  int64_t size_bytes_ = 0;
  int64_t data_bytes_ = 0;
  std::vector<int64_t> lengths_;  ///< Of each message, in the order in which they start.
  size_t started_ = 0;
};

}  // namespace regio
