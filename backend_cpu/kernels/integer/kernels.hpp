// The kernels of one instruction set for 8-bit integers. Plain data only, since files with different flags share it.
#pragma once

#include <cstdint>

namespace regio::cpu {

struct Rows;

/// A GEMM micro-kernel takes this many taps at a time.
constexpr int64_t kStepTaps = 8;
/// The other kernels take this many columns at a time.
constexpr int64_t kByteLanes = 16;

/// sums[r * sums_stride + j] = starts[j] + the sum over k of lhs[r][k] * panel[k][j], for every column of one panel.
/// Sums wrap around, so only their final values need to fit.
struct GemmTile {
  const uint8_t* lhs;
  int64_t lhs_stride_bytes;
  int64_t rows;
  const int8_t* panel;  ///< Step after step, each as [kStepTaps / group][columns][group].
  int64_t steps;
  /// Further steps over taps that the panel has taken already: their weights, and the number of the step they repeat.
  const int8_t* repeats;
  const int32_t* repeated_steps;
  int64_t repeat_count;
  int64_t fetched_bytes;  ///< Each step of each tile fetches so much more of the next panel.
  const int32_t* starts;
  int32_t* sums;
  int64_t sums_stride;
};

enum class LhsFormat : uint8_t { UInt8, Int8, Int16 };

struct GemmKernel {
  void (*multiply)(const GemmTile&);
  LhsFormat lhs_format;
  int rows;     ///< Of its tallest tile.
  int columns;  ///< Of a panel.
  int group;    ///< The taps of one column that lie side by side.
  /// How many products the kernel adds in 16 bits before it widens them, or 0 if it is exact for any weights. With 2
  /// they are neighbours in the panel; with 4, also the same two in the second half of the step.
  int short_sum;
};

/// sums[p * sums_stride + j] = starts[j] + the sum over t of taps[t][p * steps[t] + j] * weight t of column j.
struct DepthwiseLine {
  const uint8_t* const* taps;
  const int64_t* steps;
  int64_t tap_pairs;
  int64_t pixels;
  int64_t columns;
  int64_t last_block;  ///< No block of kByteLanes columns begins later, so the last may overlap. It may be negative.
  const int16_t* weights;  ///< For each block, pair after pair of taps, each as [2 / group][kByteLanes][group].
  const int32_t* starts;
  int32_t* sums;
  int64_t sums_stride;
};

/// result = clamp(sums * scale + bias), as floats or as bytes. All but `result` may be read in whole vectors.
struct Requantization {
  int32_t* sums;
  int64_t sums_stride;
  int64_t rows;
  int64_t columns;
  const float* scales;
  const float* biases;
  float low;
  float high;
  bool rounds;       ///< Bytes always are. The bounds are then whole, and at most 255 apart.
  float zero_point;  ///< Added after rounding.
  void* result;
  int64_t result_stride;
};

/// Rows of bytes, with unit stride along them.
struct ByteRows {
  uint8_t* data;
  int64_t stride;
};

using NarrowKernel = void (*)(ByteRows out, const Rows* operands, int64_t rows, int64_t columns);

struct ByteKernels {
  void (*depthwise[2])(const DepthwiseLine&);  ///< For uint8 and for int8, which is read as if 128 were added.
  int depthwise_group;
  /// sums[r][j] -= row_sums[r] * zero_points[j]
  void (*centre)(const Requantization&, const int32_t* row_sums, const int32_t* zero_points);
  void (*to_floats)(const Requantization&);
  void (*to_bytes)(const Requantization&);

  /// out = clamp(round(x / scale) + zero point, low, high), from these five operands.
  NarrowKernel quantize;
  /// Truncates one operand, and keeps the low byte.
  NarrowKernel narrow;
  void (*widen)(float* out, int64_t out_stride, ByteRows bytes, bool is_signed, int64_t rows, int64_t columns);
};

const ByteKernels& portable_byte_kernels();
const ByteKernels& avx2_byte_kernels();
const ByteKernels& avx512_vnni_byte_kernels();
const ByteKernels& neon_byte_kernels();

// Lists of micro-kernels, the fastest first, that end in an exact one.
const GemmKernel* portable_gemm_kernels();
const GemmKernel* avx2_gemm_kernels();
const GemmKernel* avx_vnni_gemm_kernels();
const GemmKernel* avx512_vnni_gemm_kernels();
const GemmKernel* neon_gemm_kernels();
const GemmKernel* neon_dot_gemm_kernels();
const GemmKernel* neon_i8mm_gemm_kernels();

}  // namespace regio::cpu
