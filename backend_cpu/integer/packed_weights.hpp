// The second factor of an integer product, laid out as its kernels read it. Each packing is one tensor of bytes.
#pragma once

#include "backend_cpu/runner.hpp"

namespace regio::cpu {

/// The second factor as matrices of taps by columns: one for each point of the other target loops that move it.
class WeightMatrices {
 public:
  /// `codes` and `zero_points` are the whole buffers.
  WeightMatrices(const ReduceStep& step, Tensor codes, Tensor zero_points);

  /// The number of the matrix at a point of the target.
  static int64_t matrix_at(const ReduceStep& step, const Point& point);

  int64_t count() const { return std::ssize(corners_); }
  int64_t taps() const { return std::ssize(tap_offsets_); }
  int64_t columns() const { return columns_; }
  /// A number that leaves every code within int8, and small, when it is subtracted.
  int centre() const;
  int zero_point(int64_t matrix, int64_t column) const;
  /// Writes each tap's code less `centre` to its place. Returns the sum of the codes less their zero point.
  template <class Packed>
  int32_t copy_column(int64_t matrix, int64_t column, int centre, const int32_t* places, Packed* to) const;

 private:
  const ReduceStep& step_;
  Tensor codes_;
  Tensor zero_points_;
  int64_t columns_;
  std::vector<Point> corners_;
  std::vector<int64_t> tap_offsets_;
};

/// Panels of a few columns for the fastest micro-kernel that suits the weights.
///
/// A kernel that adds products in 16 bits would saturate on a few large weights in a row. Those are cut down to what is
/// safe for any activation, and the excess goes into a repeat of that step. Weights that need many repeats get the next
/// kernel of the list.
class PackedPanels {
 public:
  static Tensor pack(const WeightMatrices& weights, const GemmKernel* kernels);
  PackedPanels(std::byte* packing, const GemmKernel* kernels);

  const GemmKernel& kernel() const { return *kernel_; }
  /// Sets the weights of a tile to the panel that begins at `column`.
  void select(int64_t matrix, int64_t column, GemmTile& tile) const;
  /// From `column` on, the sums of the codes less their zero points.
  const int32_t* column_sums(int64_t matrix, int64_t column) const { return column_sums_ + place_of(matrix, column); }
  /// The zero points of the panels' codes. Null if all are 0.
  const int32_t* zero_points(int64_t matrix, int64_t column) const {
    return header_.has_zero_points ? zero_points_ + place_of(matrix, column) : nullptr;
  }

 private:
  struct Header {
    int64_t kernel_number;
    int64_t matrices;
    int64_t columns;  ///< Of each matrix, in whole panels.
    int64_t steps;
    int64_t most_repeats;
    bool has_zero_points;
  };

  PackedPanels(const Header& header, const GemmKernel* kernels, std::byte* bytes);
  int64_t place_of(int64_t matrix, int64_t column) const { return matrix * header_.columns + column; }
  // These return false if the repeats outgrow their room.
  bool fill(const WeightMatrices& weights, int centre);
  bool add_repeats(int64_t panel_number, int8_t* panel);

  Header header_;
  const GemmKernel* kernel_;
  int8_t* panels_ = nullptr;
  int8_t* repeats_ = nullptr;
  int32_t* column_sums_ = nullptr;
  int32_t* zero_points_ = nullptr;
  int32_t* first_repeats_ = nullptr;  ///< Of each panel, and then their end.
  int32_t* repeated_steps_ = nullptr;
  int64_t size_bytes_ = 0;
};

/// The filters of a depthwise convolution, less their zero points, as the terms of each block of kByteLanes columns.
/// Weights that a kernel's int8 cannot hold are split into parts, and all terms are repeated for each.
class PackedFilters {
 public:
  /// 255 = 127 + 127 + 1
  static constexpr int64_t kMostParts = 3;

  /// `places` gives where each tap of the first column goes among so many terms.
  static Tensor pack(const WeightMatrices& weights, const DepthwiseKernel& kernel, const std::vector<int32_t>& places,
                     int64_t terms);
  explicit PackedFilters(std::byte* packing) : header_(*reinterpret_cast<const Header*>(packing)), bytes_(packing) {}

  /// Of all parts.
  int64_t terms() const { return header_.terms; }
  /// The block that begins at `column`, and those after it.
  std::byte* blocks(int64_t matrix, int64_t column) const;
  int32_t* column_sums(int64_t matrix, int64_t column) const;

 private:
  struct Header {
    int64_t matrices;
    int64_t columns;  ///< Of each matrix, in whole blocks.
    int64_t terms;
    int64_t column_bytes;
  };

  Header header_;
  std::byte* bytes_;
};

}  // namespace regio::cpu
