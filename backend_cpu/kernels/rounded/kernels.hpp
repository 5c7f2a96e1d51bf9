// The kernels of one instruction set for factors that are rounded to 16 bits. Plain data only, since files with
// different flags share it.
//
// A *word* holds the codes of two neighbouring taps, and moves as the bits of one float. Each row of the LHS and each
// column of the RHS has a scale of its own for a block of taps.
#pragma once

#include "backend_cpu/kernels/kernels.hpp"

namespace regio::cpu {

/// The most taps in a block. The error of int16 grows with the root of this, and is 2.5e-4 of a product here.
constexpr int64_t kRoundedTaps = 384;
/// A micro-kernel takes this many words at a time.
constexpr int64_t kStepWords = 2;
/// From one rounded row to the next. Whole vectors may spill past its taps.
constexpr int64_t kRowWords = kRoundedTaps / 2 + kLineFloats;
/// Stands for a tap that is zero.
constexpr int64_t kNoTap = INT64_MIN;

/// Rows whose taps lie side by side. In `taps`, `a` is the place in a row of the source, and `b` that among its codes.
struct RowsToRound {
  const float* source;
  int64_t source_stride;
  int64_t rows;
  Taps taps;
  float* words;
  float* scales;
};

/// Columns that lie side by side, at most a panel's. For one word after another, `words` gets them as whole vectors.
struct ColumnsToRound {
  const float* source;
  const int64_t* taps;  ///< The offset of each, in whole steps.
  int64_t word_count;
  int64_t columns;
  float* words;
  float* scales;
};

/// result[c_rows[r] + column + j] = row_scales[r] * column_scales[j] * the sum of the products of their codes.
struct RoundedTile {
  const float* rows;
  const float* row_scales;
  const float* panel;
  const float* column_scales;
  int64_t word_count;
  const int64_t* c_rows;
  int64_t column;
  int64_t columns;
  const Finish* finish;
  Lookahead* lookahead;
};

struct RoundedKernels {
  const char* name;
  double speed;    ///< Of a large product, over that in float32.
  bool is_scaled;  ///< Otherwise the codes are floats, with fewer digits.
  int tile_rows;
  int tile_vectors;
  void (*round_rows)(const RowsToRound&);
  void (*round_columns)(const ColumnsToRound&);
  /// The same, in the order in which `tile` reads a panel.
  void (*round_panel)(const ColumnsToRound&);
  void (*tile[kMostTileVectors + 1][kMostTileRows + 1])(const RoundedTile&);
};

const RoundedKernels& portable_rounded_kernels();
const RoundedKernels& avx2_rounded_kernels();
const RoundedKernels& avx_vnni_rounded_kernels();
const RoundedKernels& avx512_rounded_kernels();
const RoundedKernels& avx512_vnni_rounded_kernels();
const RoundedKernels& neon_bfloat16_kernels();

}  // namespace regio::cpu
