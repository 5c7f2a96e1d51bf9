// Reading ONNX files.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "core/ir/graph.hpp"
#include "regio/limits.hpp"

namespace regio {

/// The bytes of a model and of its external data, which the writer copies from.
class OnnxSource;

struct OnnxModel {
  /// Nodes are sorted, and every name that is read is defined once; see also `flatten_names`. Sparse tensors are
  /// made dense. An initializer of a type that regio cannot hold becomes a Constant node whose value is an
  /// UnsupportedAttribute.
  Network network;
  std::shared_ptr<const OnnxSource> source;
};

struct OnnxReadOptions {
  Limits limits;
  /// Where a model that comes from a buffer or a descriptor keeps its external data. Without it, such data is refused.
  std::string base_directory;
  /// If set, large tensors that are not aligned are copied to a scratch file there, so that they can be released too.
  std::optional<std::string> scratch_directory;
};

/// Maps the file. Aligned tensors borrow its pages, which become resident only when they are read.
OnnxModel read_onnx_file(const std::string& path, const OnnxReadOptions& options = {});
/// Maps `size_bytes` of an open file, from `offset_bytes`; a negative size means the rest. The descriptor may be closed
/// afterwards.
OnnxModel read_onnx_descriptor(int descriptor, int64_t offset_bytes, int64_t size_bytes,
                               const OnnxReadOptions& options = {});
/// Copies the buffer, unless an `owner` keeps it alive and unchanged.
OnnxModel read_onnx_buffer(std::span<const std::byte> bytes, const OnnxReadOptions& options = {},
                           std::shared_ptr<const void> owner = nullptr);

/// A checksum of the model's bytes and of its external data. Reads them all, and leaves none resident.
uint64_t fingerprint(const OnnxSource& source);

/// Gives the network a new weight store, and has both release the pages of this source.
void release_pages_through(const std::shared_ptr<const OnnxSource>& source, Network& network);

}  // namespace regio
