// The micro-kernel for rounded factors, and the table of an instruction set.
//
// `Codes::Sums<rows, vectors>` holds a tile's sums in registers. After `start`, `add_step` takes kStepWords words of
// each row and of the panel, and `at` gives a vector of the sums as floats.
#pragma once

#include "backend_cpu/kernels/rounded/rounding.hpp"

namespace regio::cpu {

/// For an instruction that adds the two products of a word to each lane, `Codes::plus_products`.
template <class Codes, int kRows, int kVectors>
struct WordSums {
  using Isa = typename Codes::Isa;
  using Ints = typename Codes::Ints;

  void start() {
    REGIO_UNROLL for (int r = 0; r < kRows; ++r) {
      REGIO_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = Ints{};
    }
  }

  void add_step(const float* rows, const float* panel) {
    REGIO_UNROLL for (int word = 0; word < kStepWords; ++word) {
      Ints columns[kVectors];
      REGIO_UNROLL for (int v = 0; v < kVectors; ++v) columns[v] =
          read_as<Ints, Isa>(panel + (word * kVectors + v) * kLanes<Isa>);
      REGIO_UNROLL for (int r = 0; r < kRows; ++r) {
        const Ints taps = Ints{} + read_as<int32_t, Isa>(rows + r * kRowWords + word);
        REGIO_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = Codes::plus_products(sums[r][v], taps, columns[v]);
      }
    }
  }

  typename Isa::Floats at(int r, int v) const { return Codes::to_floats(sums[r][v]); }

  Ints sums[kRows][kVectors];
};

/// What all int16 codes share. `Self` adds `nearest`, `to_floats`, `in_order` and `plus_products`.
template <class Self>
struct Int16Codes {
  static constexpr const char* kName = "int16";
  static constexpr bool kIsScaled = true;
  template <int kRows, int kVectors>
  using Sums = WordSums<Self, kRows, kVectors>;

  template <class Floats>
  static auto interleaved(Floats even, Floats odd) {
    using Unsigned = typename Self::Unsigned;
    return (Unsigned(Self::nearest(even)) & 0xffff) | Unsigned(Self::nearest(odd)) << 16;
  }
};

template <class Codes, int kRows, int kVectors>
[[gnu::flatten]] void rounded_kernel(const RoundedTile& tile) {
  using Isa = typename Codes::Isa;
  using Floats = typename Isa::Floats;
  constexpr int64_t kWidth = kVectors * kLanes<Isa>;
  // With narrow vectors, nearly all columns fall into the widest tile.
  constexpr bool kIsCommonWidth = kVectors == Codes::kTileVectors || kLanes<Isa> == kLineFloats;
  constexpr bool kIsCommon = kIsCommonWidth && kRows + 1 >= Codes::kTileRows;
  fetch_tile<Isa, kRows, kVectors>(*tile.finish, tile.c_rows, tile.column);
  Lookahead ahead = *tile.lookahead;
  typename Codes::template Sums<kRows, kVectors> sums;
  sums.start();
  const float* rows = tile.rows;
  const float* panel = tile.panel;
  for (const float* const end = rows + tile.word_count; rows != end; rows += kStepWords, panel += kStepWords * kWidth) {
    fetch_next<Isa>(ahead);
    sums.add_step(rows, panel);
  }
  *tile.lookahead = ahead;

  Floats results[kRows][kVectors];
  REGIO_UNROLL for (int r = 0; r < kRows; ++r) {
    REGIO_UNROLL for (int v = 0; v < kVectors; ++v) {
      results[r][v] = sums.at(r, v);
      // One scale after the other: their product could leave the range of floats.
      if constexpr (Codes::kIsScaled)
        results[r][v] = results[r][v] * load<Isa>(tile.column_scales + v * kLanes<Isa>) * Floats(tile.row_scales[r]);
    }
  }
  const auto tail = Isa::tail(tile.columns - (kVectors - 1) * kLanes<Isa>);
  if constexpr (kIsCommon) {
    finish_tile<Isa, Combine::Sum>(results, *tile.finish, tile.c_rows, tile.column, tail);
  } else {
    finish_rare_tile<Isa, Combine::Sum>(results, *tile.finish, tile.c_rows, tile.column, tail);
  }
}

template <class Codes, size_t... kNumber>
constexpr void enrol_rounded_tiles(RoundedKernels& table, std::index_sequence<kNumber...> /*numbers*/) {
  constexpr int kRows = Codes::kTileRows;
  ((table.tile[kNumber / kRows + 1][kNumber % kRows + 1] =
        rounded_kernel<Codes, kNumber % kRows + 1, kNumber / kRows + 1>),
   ...);
}

/// Instruction sets that differ only in how they multiply share the packers of `PackedAs`.
template <class Codes, class PackedAs = Codes>
constexpr RoundedKernels rounded_kernels_for(double speed) {
  using Packers = Rounding<PackedAs>;
  constexpr int kVectors = Codes::kTileVectors;
  constexpr bool kOrdersPanels = requires { &Codes::order_step; };
  RoundedKernels table{Codes::kName,
                       speed,
                       Codes::kIsScaled,
                       Codes::kTileRows,
                       kVectors,
                       Packers::rows,
                       Packers::template columns<kVectors, false>,
                       Packers::template columns<kVectors, kOrdersPanels>};
  enrol_rounded_tiles<Codes>(table, std::make_index_sequence<size_t{Codes::kTileRows} * kVectors>());
  return table;
}

}  // namespace regio::cpu
