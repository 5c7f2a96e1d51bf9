// Writing a model again, with changes.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "schema/onnx/onnx_reader.hpp"
#include "schema/tensor_stream.hpp"

namespace regio {

/// Changes to the main graph and its subgraphs, under the names that the reader gave. If they touch a node, an output
/// or a tensor's shape, the shape hints (value_info) are dropped.
struct OnnxEdits {
  /// Each replaces the initializer, or the value of the Constant node, of its name. The others are added.
  PendingTensors initializers;
  /// Each replaces the node with the same first output. The others go before their first reader, or last.
  /// They may not hold subgraphs.
  std::vector<Node> nodes;
  /// Initializers by name, and nodes by their first output.
  std::set<std::string> removed;
  /// If set, these are the graph's outputs.
  std::optional<std::vector<Port>> outputs;
  /// Set on top of the model's own.
  std::map<std::string, std::string> metadata;
};

/// The longest file that protobuf readers accept.
constexpr int64_t kMaxOnnxBytes = (int64_t{1} << 31) - 1;

/// Throws unless `path` can be written and is none of the source's own files.
void check_onnx_destination(const OnnxSource& source, const std::string& path);

/// Copies the source field by field, so that whatever is not edited survives. The result needs none of the source's
/// files, appears whole or not at all, and has its weights aligned for mapping. Should it exceed `max_bytes`, the
/// weights go to `path` + ".data".
void write_onnx(const OnnxSource& source, const OnnxEdits& edits, const std::string& path,
                int64_t max_bytes = kMaxOnnxBytes);
/// The bytes of such a file. Throws if it would need a second one.
std::string encode_onnx_file(const OnnxSource& source, const OnnxEdits& edits);

}  // namespace regio
