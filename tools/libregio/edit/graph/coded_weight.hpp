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
  /// Gives the change to one output's weights. It holds until the next call.
  using ChangeOf = std::function<std::span<const float>(int64_t output)>;
  /// The initializer with the changes added, rounded to the same scales and to the range of codes that it uses now.
  Tensor with_change(const ChangeOf& change_of) const;

 private:
  void read_blocks(const Node& node, const Tensor* zeros);
  int32_t code_at(int64_t position) const;
  /// Calls `visit` with the position of each element in the matrix, that of its code, and that of its scale.
  void for_each(const std::function<void(int64_t, int64_t, int64_t)>& visit) const;

  int64_t outputs_;
  int64_t inputs_;
  bool inputs_first_;  ///< In the order of the codes.
  Tensor stored_;
  int64_t packed_bits_ = 0;  ///< Of each code, where the initializer has several to a byte.
  Shape shape_;              ///< Of the codes, with any padding.
  int64_t axis_ = 0;
  int64_t block_ =
      0;  ///< How many entries of that axis share a scale; 0 for one scale to each entry of the axis alone.
  std::vector<float> scales_;
  std::vector<float> zeros_;
};

}  // namespace regio
