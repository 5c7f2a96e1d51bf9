// The kernels of one instruction set for 8-bit integers. Plain data only, since files with different flags share it.
#pragma once

#include <cstdint>

namespace regio::cpu {

struct Rows;

/// A GEMM micro-kernel takes this many taps at a time.
constexpr int64_t kStepTaps = 8;
/// The other kernels take this many columns at a time.
constexpr int64_t kByteLanes = 16;
/// The values of a byte.
constexpr int kCodeCount = 256;

/// Rows of bytes, with unit stride along them.
struct ByteRows {
  uint8_t* data;
  int64_t stride;
};

/// Bytes that are read as unsigned once the bits of `flip` have changed.
struct ByteOperand {
  ByteRows rows;
  uint8_t flip;
};

/// result = clamp(x * scale + bias), as floats or rounded to bytes, where x is a block of sums or of bytes. Scales,
/// biases and sums go by column, and may be touched in whole vectors.
struct Requantization {
  int64_t rows;
  int64_t columns;
  int32_t* sums;
  int64_t sums_stride;
  bool in_registers;  ///< The product's kernel takes its sums to bytes, and does not store them.
  ByteOperand bytes;
  ByteOperand addend;  ///< May come with `bytes`, and is added at a scale of its own.
  float addend_scale;
  const float* scales;
  const float* biases;
  float low;
  float high;             ///< For bytes it is whole, and at most 255 above the next.
  int16_t lowest_number;  ///< Takes the place of `low` for bytes.
  uint8_t lowest_code;    ///< The byte that stands for it.
  const uint8_t* table;   ///< If not null, each byte of the result is looked up in it.
  ByteRows result;        ///< Floats count their stride in floats.
};

/// sums[r][column + j] = starts[j] + the sum over k of lhs[r][k] * panel[k][j], for every column of one panel.
/// Sums wrap around, so only their final values need to fit.
struct GemmTile {
  const uint8_t* lhs;
  int64_t lhs_stride_bytes;
  const int8_t* panel;  ///< Step after step, each as [kStepTaps / group][columns][group].
  int64_t steps;
  /// Further steps over taps that the panel has taken already: their weights, and the number of the step they repeat.
  const int8_t* repeats;
  const int32_t* repeated_steps;
  int64_t repeat_count;
  int64_t fetched_bytes;  ///< Each step of each tile fetches so much more of the next panel.
  const int32_t* starts;
  int64_t column;
};

enum class LhsFormat : uint8_t { UInt8, Int8, Int16 };

struct GemmKernel {
  void (*multiply)(const GemmTile&, const Requantization&);
  LhsFormat lhs_format;
  int rows;     ///< Of its tallest tile.
  int columns;  ///< Of a panel.
  int group;    ///< The taps of one column that lie side by side.
  /// How many products the kernel adds in 16 bits before it widens them, or 0 if it is exact for any weights. With 2
  /// they are neighbours in the panel; with 4, also the same two in the second half of the step.
  int short_sum;
};

/// A depthwise kernel may compute so many pixels at once, and so go past the end of a line.
constexpr int64_t kMostTilePixels = 8;

/// One line of pixels, along which a window slides over some rows of the input.
///
/// The kernel first interleaves each group of rows, so that an *entry* holds a group's bytes at one position for
/// kByteLanes columns. Every pixel whose window covers the position then takes the entry in one multiplication:
///
///     sums[p][j] = starts[j] + the sum over t of entries[terms[t] + p * pixel_step][j] . weights[t][j]
struct DepthwiseLine {
  const uint8_t* const* rows;  ///< Each at position `begin`.
  const int64_t* steps;        ///< From one position of a row to the next.
  int64_t row_count;
  int64_t begin;  ///< The positions outside [begin, end) read `padding`.
  int64_t end;
  int64_t positions;
  uint8_t padding;
  uint8_t flip;  ///< Turns the bytes into the kernel's format.
  void* entries;
  int64_t group_entries;  ///< From one group to the next.
  const int32_t* terms;
  int64_t term_count;
  int64_t pixel_step;
  const void* weights;  ///< For each block of columns, an entry for each term.
  const int32_t* starts;
};

struct DepthwiseKernel {
  void (*slide)(const DepthwiseLine&, const Requantization&);
  /// Entries are [kByteLanes][group] numbers. The weights are int16 if the bytes are, and otherwise int8.
  LhsFormat format;
  int group;
};

/// What only a build with integer products holds.
struct IntegerKernels {
  const GemmKernel* gemm;  ///< A list, the fastest first, that ends in an exact one.
  DepthwiseKernel depthwise;
  /// sums[r][j] -= row_sums[r] * zero_points[j]
  void (*centre)(const Requantization&, const int32_t* row_sums, const int32_t* zero_points);
  void (*sums_to_floats)(const Requantization&);
  void (*sums_to_bytes)(const Requantization&);
  void (*bytes_to_bytes)(const Requantization&);
};

using NarrowKernel = void (*)(ByteRows out, const Rows* operands, int64_t rows, int64_t columns);

/// The conversions of tile programs.
struct ByteKernels {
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

const IntegerKernels* portable_integer_kernels();
const IntegerKernels* avx2_integer_kernels();
const IntegerKernels* avx_vnni_integer_kernels();
const IntegerKernels* avx512_vnni_integer_kernels();
const IntegerKernels* neon_integer_kernels();
const IntegerKernels* neon_dot_integer_kernels();
const IntegerKernels* neon_i8mm_integer_kernels();

}  // namespace regio::cpu
