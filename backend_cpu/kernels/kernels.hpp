// The float32 kernels of one instruction set. Plain data only, since files with different flags share it.
#pragma once

#include <cstdint>

#include "core/ir/op.hpp"

namespace regio::cpu {

constexpr int64_t kLineFloats = 16;  ///< In a cache line.
constexpr int kFewestLanes = 4;      ///< A shorter row is not worth a vector.
constexpr int kMostTileRows = 8;
constexpr int kMostTileVectors = 4;

/// Rows of floats. With a `step` of 0, a row is one vector that holds its value in every lane.
struct Rows {
  const float* data;
  int64_t stride;
  int64_t step;
};

/// Applies a function to operands[0], operands[1]... Bools are 0 and 1. `out` may be an operand.
using MapKernel = void (*)(float* out, int64_t out_stride, const Rows* operands, int64_t rows, int64_t columns);
/// Reduces each row of the first operand, or of the product of two, to one vector of `out`.
using RowKernel = void (*)(float* out, const Rows* operands, int64_t rows, int64_t columns);

/// Where a run of taps begins in each factor.
struct Segment {
  int64_t a;
  int64_t b;
};

/// The points that a sum visits, in order: each segment, for `run` steps. With any segment, `run` is positive.
struct Taps {
  const Segment* segments;
  int64_t count;
  int64_t run;
  int64_t a_step;
  int64_t b_step;
};

/// What happens to sums on their way from the registers, in this order. Null parts are skipped. All but `bias`,
/// which goes by column, are indexed as the result is.
struct Finish {
  const float* earlier;  ///< The sums of earlier taps.
  float scale;
  const float* bias;
  const float* addend;
  bool swishes;  ///< Takes the hard swish, if it does not clamp.
  bool clamps;
  float low;
  float high;
  const float* gate;  ///< The result is kept where it lies strictly between the next two.
  float gate_low;
  float gate_high;
  bool gate_has_high;
  float* result;
  const float* fetched[4];  ///< What is about to be read or written there, up to the first null.
};

/// Rows of memory that a kernel fetches towards the cache, a piece for every few taps. It keeps its place here.
struct Lookahead {
  static constexpr int64_t kBytes = 128;
  uintptr_t address;
  int64_t left;  ///< Pieces.
  int64_t left_in_row;
  int64_t per_row;
  int64_t gap;  ///< Bytes from the end of a row to the next.
};

/// result[c_rows[r] + column + j] = sum over taps of a[a_rows[r] + tap.a] * b[tap.b + j]. `b` has whole vectors.
struct ProductTile {
  const float* a;
  int64_t a_rows[kMostTileRows];
  int64_t c_rows[kMostTileRows];
  const float* b;
  int64_t column;
  int64_t columns;
  Taps taps;
  const Finish* finish;
  Lookahead* lookahead;
};
using ProductKernel = void (*)(const ProductTile&);
/// A tile of one row takes as many whole panels at once as give this many sums, which hides the latency of each.
constexpr int kRowSums = 8;

/// A few rows times a matrix that comes from main memory: out[r][j] = sum over taps t of a[r][t * a_step] *
/// b[t * b_step + j]. The taps are a multiple of kStreams, and the columns of two vectors.
constexpr int kStreams = 8;
constexpr int kMostStreamedRows = 4;
struct StreamedTile {
  const float* a[kMostStreamedRows];
  float* out[kMostStreamedRows];
  const float* b;
  int64_t a_step;
  int64_t b_step;
  int64_t taps;
  int64_t columns;
};

/// result[c + r * c_stride + j] = combination over taps of a[r * a_stride + tap.a + j] (* b[r * b_stride + tap.b + j]).
struct LaneTile {
  const float* a;
  const float* b;
  int64_t a_stride;
  int64_t b_stride;
  int64_t b_lane_stride;  ///< 1, or 0 where each tap of `b` is one vector that serves all columns.
  int64_t c;
  int64_t c_stride;
  int64_t rows;
  int64_t columns;
  Taps taps;
  const Finish* finish;
  uint8_t* winners;  ///< Receives tap.b of the first extreme; indexed as the result is.
};
using LaneKernel = void (*)(const LaneTile&);

/// A rectangle of floats with unit stride along its rows.
struct Block {
  const float* source;
  int64_t source_stride;
  float* target;
  int64_t target_stride;
  int64_t rows;  ///< Of the target.
  int64_t columns;
  bool outgrows_caches = false;  ///< Its target does, so a transposition may write past them.
};

/// Functions that one kernel applies in a row, each with its own rounding.
constexpr Op kFirstOfPair[] = {Op::Add, Op::Sub, Op::Mul};
constexpr Op kSecondOfPair[] = {Op::Add, Op::Sub, Op::Mul, Op::Exp};
constexpr int kFirstOfPairCount = sizeof kFirstOfPair / sizeof(Op);
constexpr int kSecondOfPairCount = sizeof kSecondOfPair / sizeof(Op);

struct ByteKernels;
struct IntegerKernels;
struct NibbleKernels;
struct RoundedKernels;
struct WideningKernels;

struct Kernels {
  const char* name;
  int64_t lanes;
  MapKernel map[kOpCount];  ///< Null where only the scalar definition exists.
  MapKernel not_zero;
  MapKernel pairs[kFirstOfPairCount][kSecondOfPairCount];  ///< second(first(operands[0], operands[1]), operands[2])
  RowKernel reduce_rows[5];                                ///< By Combine; Assign's place holds the sum of products.

  int tile_vectors;                     ///< The widest product tile that fits the registers.
  int tile_rows[kMostTileVectors + 1];  ///< By width.
  ProductKernel product[kMostTileVectors + 1][kMostTileRows + 1];
  /// One row by kRowSums / tile_vectors of the widest panels.
  void (*row_product)(const ProductTile&, int64_t panel_stride);
  void (*streamed_product[kMostStreamedRows + 1])(const StreamedTile&);  ///< By rows. Null without attention.

  LaneKernel lane_wise[5];      ///< By Combine; Assign's place holds the sum of products.
  LaneKernel lane_wise_shared;  ///< The sum of products where all rows share `b`.
  LaneKernel lane_wise_winner[5];

  void (*transpose)(const Block&);
  /// Splits the columns into panels of `target_stride` floats a row, `panel_stride` apart.
  void (*pack)(const Block&, int64_t panel_stride);
  /// target += source where `tested`, which has the source's shape, equals `expected`.
  void (*add_where)(const Block&, const uint8_t* tested, int64_t tested_stride, uint8_t expected);
  /// Assigns or adds to every other element of the target's rows. It stores those in between again, unchanged.
  void (*spread)(const Block&, bool adds);

  const ByteKernels* bytes;
  const IntegerKernels* integers;  ///< Null in a build without integer products.
  const WideningKernels* widening;
  const NibbleKernels* nibbles;   ///< Null in a build without integer products.
  const RoundedKernels* rounded;  ///< Null where the processor has none.
};

const Kernels& portable_kernels();
const Kernels& avx2_kernels();
const Kernels& avx512_kernels();
const Kernels& neon_kernels();

}  // namespace regio::cpu
