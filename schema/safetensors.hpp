// The safetensors format.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "schema/file_bytes.hpp"
#include "schema/tensor_stream.hpp"

namespace regio {

using Metadata = std::map<std::string, std::string>;

/// The contents of a file of named tensors.
struct TensorFile {
  Tensors tensors;  ///< Read-only pages of the file, which become resident when they are read.
  Metadata metadata;
  /// Drops a tensor's pages from resident memory. They stay readable.
  std::function<void(const Tensor&)> release_pages;
};

TensorFile read_safetensors(const std::string& path);
/// Messages call the file `path`.
TensorFile read_safetensors(const FileBytes& file, const std::string& path);

/// The file appears whole or not at all.
void write_safetensors(const std::string& path, const PendingTensors& tensors, const Metadata& metadata);

/// Hands the bytes of such a file to `write`, in order. Wider types come first, so that every tensor is aligned.
void encode_safetensors(const PendingTensors& tensors, const Metadata& metadata, const ByteSink& write);

}  // namespace regio
