// The kernels that read encoded constants. Plain data only, since files with different flags share it.
#pragma once

#include <cstddef>
#include <cstdint>

namespace regio::cpu {

/// Converts the elements [first, first + count) of an array to float32.
using WidenKernel = void (*)(const std::byte* elements, int64_t first, int64_t count, float* out);

/// Products with 4-bit codes take their taps in groups of this many, which share a scale and a zero point.
constexpr int64_t kGroupTaps = 32;
constexpr int64_t kNibbleTileRows = 4;

/// Columns of a product's RHS, each a row of unsigned 4-bit codes.
struct NibbleColumns {
  const std::byte* codes;
  int64_t code_stride_bytes;
  const float* scales;
  int64_t scale_stride;
  const float* zero_points;  ///< Null if all are `zero_point`.
  int64_t zero_point_stride;
  float zero_point;
  int block_shift;  ///< A group's number, shifted by this, is that of its scale.
  int64_t groups;
  int64_t count;
};

/// One way to multiply a row of floats by such columns.
struct NibbleDot {
  /// Restates a row in the order in which the codes come out of their bytes. `out` is aligned to a vector.
  void (*prepare_row)(const float* row, int64_t taps, float* out);
  int64_t floats_per_group;  ///< Of a prepared row, whose groups are rounded up to an even number.
  void (*run)(const NibbleColumns& columns, const float* prepared_row, float* out);
};

/// out[r][j] = the sum of a row rounded to bytes times column j of a panel, which is two vectors wide.
struct NibbleTile {
  const float* rows;  ///< As `rounded_dot` prepares them.
  int64_t row_stride;
  const float* codes;        ///< As `split_nibbles` leaves them.
  const float* scales;       ///< A row of the panel's width for each block.
  const float* zero_points;  ///< Likewise.
  int block_shift;
  int64_t groups;
  float* out;
  int64_t out_stride;
  int64_t columns;
};

struct WideningKernels {
  WidenKernel from_float16;
  WidenKernel from_bfloat16;
  WidenKernel from_uint8;
  WidenKernel from_int8;
  WidenKernel from_uint4;
  WidenKernel from_int4;
  /// Rounds as Tensor::cast does. Null in a build without mixed precision.
  void (*to_bfloat16)(const float* x, int64_t count, std::byte* out);
  /// x = (x - zero point) * scale, with the next pair for each `run` numbers. The first run has `first_run`.
  void (*scale_runs)(float* x, int64_t count, int64_t first_run, int64_t run, const float* scales,
                     const float* zero_points);
  /// The same with a pair for each column.
  void (*scale_columns)(float* x, int64_t rows, int64_t columns, const float* scales, const float* zero_points);
};

struct NibbleKernels {
  int64_t lanes;
  NibbleDot exact_dot;
  NibbleDot rounded_dot;  ///< Rounds each group of the row to 8 bits.
  /// Turns each row of a panel, with eight codes in a word for each column, into a row of the even ones and a row of
  /// the odd ones, a byte each.
  void (*split_nibbles)(const float* words, int64_t rows, float* out);
  void (*rounded_tile[kNibbleTileRows + 1])(const NibbleTile&);  ///< By height.
};

const WideningKernels& portable_widening_kernels();
const WideningKernels& avx2_widening_kernels();
const WideningKernels& neon_widening_kernels();
const NibbleKernels& portable_nibble_kernels();
const NibbleKernels& avx2_nibble_kernels();
const NibbleKernels& neon_nibble_kernels();
const NibbleKernels& neon_dot_nibble_kernels();

}  // namespace regio::cpu
