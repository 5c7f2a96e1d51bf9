// Float32 numbers that are stored in fewer bits.
#pragma once

#include "regio/tensor.hpp"

namespace regio {

/// Each number is (code - zero point) * scale. Whatever their tensor's shape, the codes count as a row-major matrix,
/// which is cut into blocks that each have one scale and one zero point:
///
///                                 columns           block_rows   block_columns
///     one scale for all           all               1            all
///     one for each channel        from that axis    all          after that axis
///     blocks of the last axis     the last axis     1            the block size
struct Encoding {
  Tensor codes;  ///< Float16, bfloat16, or integers of 4 or 8 bits.
  /// Floats, in a row for each row of blocks. Empty if the codes are the numbers; the rest is then unused.
  Tensor scales;
  /// One for all blocks, or as the scales, where each row may be padded. Empty for zero.
  Tensor zero_points;
  int64_t columns = 1;
  int64_t block_rows = 1;
  int64_t block_columns = 1;
  /// A product may round its other factor to 8 bits, block by block.
  bool may_round_activations = false;

  bool is_scaled() const { return scales.size() != 0; }
  int64_t scales_per_row() const { return (columns + block_columns - 1) / block_columns; }
  /// Of an encoding with a zero point for each block.
  int64_t zero_points_per_row() const { return zero_points.size() / (scales.size() / scales_per_row()); }
  /// Where in `scales`, and where in `zero_points`, the code at a row-major position finds its own.
  int64_t scale_of(int64_t position) const;
  int64_t zero_point_of(int64_t position) const;
};

/// All the numbers, in the shape of the codes.
Tensor decoded(const Encoding& encoding);

}  // namespace regio
