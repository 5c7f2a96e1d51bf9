// The kernels that read encoded constants. Plain data only, since files with different flags share it.
#pragma once

#include <cstddef>
#include <cstdint>

namespace regio::cpu {

/// Converts the elements [first, first + count) of an array to float32.
using WidenKernel = void (*)(const std::byte* elements, int64_t first, int64_t count, float* out);

/// Products with 4-bit codes take their taps in groups of this many, which share a scale and a zero point.
constexpr int64_t kGroupTaps = 32;
constexpr int64_t kGroupBytes = kGroupTaps / 2;
constexpr int32_t kLowNibbles = 0x0f0f0f0f;
/// A *quad* is the four taps whose bytes fill a lane.
constexpr int kGroupQuads = kGroupTaps / 4;
constexpr int64_t kNibbleTileRows = 4;
/// A panel is as wide as a group, so that each tap of an input gradient has one scale in it.
constexpr int64_t kNibblePanelColumns = kGroupTaps;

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
  /// Restates an even number of groups in the order in which the codes leave their bytes. `out` is aligned to a vector.
  void (*prepare_row)(const float* row, int64_t groups, float* out);
  int64_t floats_per_group;  ///< Of a prepared row.
  void (*run)(const NibbleColumns& columns, const float* prepared_row, float* out, int64_t out_stride);
};

/// One group of taps of a panel, as signed bytes: each code less its zero point.
struct [[gnu::may_alias]] PanelGroup {
  int32_t quads[kGroupQuads][kNibblePanelColumns];
  int32_t starts[kNibblePanelColumns];  ///< Of sums whose rows have an offset, which these take out.
  float scales[kNibblePanelColumns];
};

/// One group of taps of a tile's rows.
template <class Number>
struct [[gnu::may_alias]] alignas(32) RowGroup {
  Number numbers[kNibbleTileRows][kGroupTaps];
  float scales[kNibbleTileRows];
};

/// A panel whose columns are rows of the weight, as in the forward pass. Each list has a panel's width of numbers for
/// each word or block.
struct WeightRowsToPack {
  const float* words;  ///< The bits of eight codes.
  const float* scales;
  const float* zero_points;
  int64_t zero_point_stride;  ///< From block to block.
  int64_t first_group;        ///< Counted from the start of the first block.
  int block_shift;
  int64_t groups;
};

/// A panel whose taps are rows of the weight, as for an input gradient. Each list has a number for each tap of whole
/// groups.
struct WeightColumnsToPack {
  const std::byte* codes;
  int64_t code_stride_bytes;
  const float* scales;
  const float* zero_points;
  int64_t taps;
};

struct NibblePackers {
  /// Rounds the groups of `x` into one row of a tile, for panels of `pack_weight_rows`.
  void (*round_row)(const float* x, int64_t groups, int64_t row, RowGroup<int8_t>* out);
  void (*pack_weight_rows)(const WeightRowsToPack& source, PanelGroup* panel);

  // For input gradients; null where they gain nothing over products of 16 bits.
  /// Divides each column of `scales` by its largest magnitude, which goes to `peaks`.
  void (*normalise_scales)(float* scales, int64_t blocks, int64_t taps, float* peaks);
  /// Rounds the groups of `x * peaks` into one row of a tile.
  void (*round_row_finely)(const float* x, const float* peaks, int64_t groups, int64_t row, RowGroup<int16_t>* out);
  /// Each tap's scale goes to `factors`.
  void (*pack_weight_columns)(const WeightColumnsToPack& source, PanelGroup* panel, int16_t* factors);
  /// Multiplies each tap by its factor, and rounds to bytes.
  void (*fold_factors)(const RowGroup<int16_t>* rows, const int16_t* factors, int64_t groups, RowGroup<int8_t>* out);
};

/// out[r][j] = row r times column j of a panel.
struct NibbleTile {
  const RowGroup<int8_t>* rows;
  const PanelGroup* panel;
  int64_t groups;
  float* out[kNibbleTileRows];
  bool adds;  ///< To what `out` holds.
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

/// Instruction sets that differ only in their products of bytes share the rest.
struct NibbleKernels {
  const NibbleDot& exact_dot;
  const NibbleDot& rounded_dot;  ///< Rounds each group of the row to 8 bits.
  const NibblePackers& packers;
  void (*arrange)(PanelGroup* panel, int64_t groups);  ///< Makes a packed panel ready for `tile`. May be null.
  void (*tile)(const NibbleTile& tile);
};

extern const NibbleDot kAvx2ExactDot, kAvx2RoundedDot, kNeonExactDot, kNeonDotRoundedDot;
extern const NibblePackers kAvx2NibblePackers, kNeonNibblePackers;

const WideningKernels& portable_widening_kernels();
const WideningKernels& avx2_widening_kernels();
const WideningKernels& neon_widening_kernels();
const NibbleKernels& portable_nibble_kernels();
const NibbleKernels& avx2_nibble_kernels();
const NibbleKernels& avx_vnni_nibble_kernels();
const NibbleKernels& avx512_vnni_nibble_kernels();
const NibbleKernels& neon_nibble_kernels();
const NibbleKernels& neon_dot_nibble_kernels();
const NibbleKernels& neon_i8mm_nibble_kernels();

}  // namespace regio::cpu
