// ONNX's TensorProto.
#pragma once

#include <optional>

#include "core/ir/graph.hpp"
#include "regio/limits.hpp"
#include "schema/onnx/onnx_source.hpp"

namespace regio {

/// The type of this ONNX number, if regio holds it.
std::optional<DType> dtype_from_onnx(int64_t number);
/// Names a type that regio does not hold.
std::string name_of_onnx_type(int64_t number);

/// What a TensorProto says about itself. Parsing it does not read the elements.
struct TensorRecord {
  explicit TensorRecord(std::string_view message);

  /// The file that holds the raw elements, and their part of it. An external file must have been opened.
  std::pair<const FileBytes*, std::string_view> raw_bytes(const OnnxSource& source) const;

  std::string name;
  int64_t type_number = 0;
  Shape shape;
  std::optional<std::string_view> raw;
  bool external = false;
  std::string location;
  int64_t offset_bytes = 0;
  std::optional<int64_t> length_bytes;
};

struct NamedTensor {
  std::string name;
  Attribute value;  ///< A Tensor, or an UnsupportedAttribute.
};

NamedTensor read_onnx_tensor(std::string_view message, OnnxSource& source, const Limits& limits);
/// Reads a SparseTensorProto into a dense tensor.
NamedTensor read_onnx_sparse_tensor(std::string_view message, OnnxSource& source, const Limits& limits);

}  // namespace regio
