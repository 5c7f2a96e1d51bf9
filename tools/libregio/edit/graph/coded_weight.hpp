// The integers of a quantised layer's weight, and the numbers that they stand for.
#pragma once

#include "tools/libregio/edit/graph/layer.hpp"

namespace regio {

/// Matrices here are float32, of the layer's `outputs` by `inputs`.
class CodedWeight {
 public:
  /// Throws unless the codes, their scales and their zero points are all stored in the file.
  CodedWeight(const GraphIndex& index, const Layer& layer);

  Tensor decoded() const;
  /// The initializer with `change` added, rounded to the same scales and to the range of codes that it uses now.
  Tensor with_change(const Tensor& change) const;

 private:
  void unpack_blocks(const Node& node, const Tensor* zeros);
  /// Calls `visit` with the position of each element in the matrix, that of its code, and that of its scale.
  void for_each(const std::function<void(int64_t, int64_t, int64_t)>& visit) const;

  int64_t outputs_;
  int64_t inputs_;
  bool inputs_first_;  ///< In the order of the codes.
  Tensor stored_;
  int64_t packed_bits_ = 0;  ///< Of each code, where the initializer is bytes that hold several.
  std::vector<int32_t> codes_;
  Shape shape_;  ///< Of the codes, with any padding.
  int64_t axis_ = 0;
  int64_t block_ =
      0;  ///< How many entries of that axis share a scale; 0 for one scale to each entry of the axis alone.
  std::vector<float> scales_;
  std::vector<float> zeros_;
};

}  // namespace regio
