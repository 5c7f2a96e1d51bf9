// The loops of every integer GEMM micro-kernel.
//
// A `Tile` is a template over its number of rows. It holds their sums in registers, and its `add_step` takes
// kStepTaps taps. A Tile is local to its file, and so is every template instance that
// names it.
#pragma once

#include "backend_cpu/kernels/integer/requantize.hpp"

namespace regio::cpu {

/// The sums of a tile whose lanes are its columns.
template <class Isa, int kRows, int kVectors>
struct ColumnSums {
  using Ints = typename Isa::Ints;
  using Finisher = TileFinisher<Isa, kVectors>;
  static constexpr int kLanes = kIntLanes<Isa>;
  static constexpr int kColumns = kVectors * kLanes;  ///< Of a panel.

  void start(const int32_t* starts) {
    REGIO_UNROLL for (int r = 0; r < kRows; ++r) {
      REGIO_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = read_as<Ints, Isa>(starts + v * kLanes);
    }
  }

  [[gnu::always_inline]] void finish(const Finisher& finisher, int64_t row) const { finisher.finish(row, kRows, sums); }

  Ints sums[kRows][kVectors];
};

/// For an instruction that adds the products of four taps to each lane, `Isa::dot`. It may take only the first vectors
/// of a panel.
template <class Isa, int kRows, int kVectors, int kPanelVectors = kVectors>
struct DotTile : ColumnSums<Isa, kRows, kVectors> {
  using Ints = typename Isa::Ints;
  static constexpr int kColumns = kPanelVectors * kIntLanes<Isa>;

  void add_step(const uint8_t* lhs, int64_t stride, const int8_t* rhs) {
    REGIO_UNROLL for (int half = 0; half < 2; ++half) {
      Ints weights[kVectors];
      REGIO_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] =
          read_as<Ints, Isa>(rhs + (half * kPanelVectors + v) * sizeof(Ints));
      REGIO_UNROLL for (int r = 0; r < kRows; ++r) {
        const Ints taps = Ints{} + read_as<int32_t, Isa>(lhs + r * stride + 4 * half);
        REGIO_UNROLL for (int v = 0; v < kVectors; ++v) Isa::dot(this->sums[r][v], taps, weights[v]);
      }
    }
  }
};

/// For an instruction that adds the products of two 16-bit taps to each lane. Weights are widened as they are read.
template <class Isa, int kRows, int kVectors>
struct WordTile : ColumnSums<Isa, kRows, kVectors> {
  using Ints = typename Isa::Ints;

  void add_step(const uint8_t* lhs, int64_t stride, const int8_t* rhs) {
    REGIO_UNROLL for (int pair = 0; pair < kStepTaps / 2; ++pair) {
      Ints weights[kVectors];
      REGIO_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] =
          Isa::widen_weights(rhs + (pair * kVectors + v) * sizeof(Ints) / 2);
      REGIO_UNROLL for (int r = 0; r < kRows; ++r) {
        const Ints taps = Ints{} + read_as<int32_t, Isa>(lhs + r * stride + 4 * pair);
        REGIO_UNROLL for (int v = 0; v < kVectors; ++v) Isa::add_word_products(this->sums[r][v], taps, weights[v]);
      }
    }
  }
};

template <class Tile, LhsFormat kFormat, bool kRepeats>
[[gnu::always_inline]] inline void multiply_rows(const GemmTile& work, const typename Tile::Finisher& finisher,
                                                 int64_t row, uintptr_t& upcoming) {
  constexpr int64_t kLhsStepBytes = kFormat == LhsFormat::Int16 ? 2 * kStepTaps : kStepTaps;
  constexpr int64_t kRhsStepBytes = Tile::kColumns * kStepTaps;
  const int64_t stride = work.lhs_stride_bytes;
  const uint8_t* const first = work.lhs + row * stride;
  Tile tile;
  tile.start(work.starts);
  const uint8_t* lhs = first;
  const int8_t* rhs = work.panel;
  const int8_t* const end = rhs + work.steps * kRhsStepBytes;
  do {
    tile.add_step(lhs, stride, rhs);
    __builtin_prefetch(reinterpret_cast<const void*>(upcoming), 0, 2);  // NOLINT(performance-no-int-to-ptr)
    upcoming += work.fetched_bytes;
    lhs += kLhsStepBytes;
    rhs += kRhsStepBytes;
  } while (rhs != end);
  if constexpr (kRepeats) {
    for (int64_t i = 0; i < work.repeat_count; ++i)
      tile.add_step(first + work.repeated_steps[i] * kLhsStepBytes, stride, work.repeats + i * kRhsStepBytes);
  }
  tile.finish(finisher, row);
}

/// Covers the rows with tall tiles, and the rest with ever shorter ones.
template <template <int> class Tile, int kRows, LhsFormat kFormat, bool kRepeats>
[[gnu::flatten]] void multiply_panel(const GemmTile& given, const Requantization& block) {
  const GemmTile work = given;  // which no store can change
  const int64_t rows = block.rows;
  typename Tile<1>::Finisher finisher(block, work.column);
  uintptr_t upcoming = reinterpret_cast<uintptr_t>(work.panel) + work.steps * Tile<1>::kColumns * kStepTaps;
  int64_t row = 0;
  for (; row + kRows <= rows; row += kRows)
    multiply_rows<Tile<kRows>, kFormat, kRepeats>(work, finisher, row, upcoming);
  if constexpr (kRows >= 8) {
    for (; row + 4 <= rows; row += 4) multiply_rows<Tile<4>, kFormat, kRepeats>(work, finisher, row, upcoming);
  }
  if constexpr (kRows > 2) {
    for (; row + 2 <= rows; row += 2) multiply_rows<Tile<2>, kFormat, kRepeats>(work, finisher, row, upcoming);
  }
  if (row < rows) multiply_rows<Tile<1>, kFormat, kRepeats>(work, finisher, row, upcoming);
}

template <template <int> class Tile, int kRows, LhsFormat kFormat, int kGroup, int kShortSum = 0>
constexpr GemmKernel kGemmKernel{
    multiply_panel<Tile, kRows, kFormat, kShortSum != 0>, kFormat, kRows, Tile<1>::kColumns, kGroup, kShortSum};

}  // namespace regio::cpu
