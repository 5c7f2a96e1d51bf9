// The GEMM micro-kernel for 4-bit weights, in both directions. A group's products stay narrow integers, and only their
// totals are scaled.
//
// x86 multiplies unsigned bytes by signed ones. There the rows have a `kRowOffset` of 128, and each sum starts from
// -128 times the sum of its codes.
#pragma once

#include "backend_cpu/kernels/decoding/widening.hpp"
#include "backend_cpu/kernels/vector.hpp"

namespace regio::cpu {

/// Of a tile, side by side.
constexpr int kNibbleTileVectors = 2;

template <class Isa>
[[gnu::flatten]] void set_starts_kernel(PanelGroup* panel, int64_t groups) {
  using Ints = typename Isa::Ints;
  using Bytes = typename Isa::Bytes;
  for (; groups > 0; --groups, ++panel) {
    for (int64_t column = 0; column < kNibblePanelColumns; column += Isa::kLanes) {
      Bytes negated_sums{};  // at most 8 * 15
      REGIO_UNROLL for (const int32_t* quads : panel->quads) negated_sums -= read_as<Bytes, Isa>(quads + column);
      write_as<Isa>(panel->starts + column,
                    Isa::add_products(typename Isa::Partial{}, Ints(Bytes{} + Isa::kRowOffset), Ints(negated_sums)));
    }
  }
}

/// Shows each group's rows, and its panel as if that began at `column`. So two pointers reach all that a step reads.
template <class Isa, class Visit>
void for_each_group(const NibbleTile& tile, int64_t column, const Visit& visit) {
  const auto* panel = reinterpret_cast<const PanelGroup*>(tile.panel->quads[0] + column);
  for (const RowGroup<int8_t>* rows = tile.rows; rows != tile.rows + tile.groups; ++rows, ++panel) {
    rows = opaque<Isa>(rows);
    panel = opaque<Isa>(panel);
    visit(*rows, *panel);
  }
}

/// `sums` and the products of one quad of a row with a vector of columns.
template <class Isa, class Partial>
Partial add_quad(Partial sums, typename Isa::Ints codes, const int8_t* row, int64_t quad) {
  if constexpr (requires { Isa::add_quad; }) {
    return Isa::add_quad(sums, codes, row, quad);
  } else {
    return Isa::add_products(sums, typename Isa::Ints{} + read_as<int32_t, Isa>(row + 4 * quad), codes);
  }
}

template <class Isa, class Floats = typename Isa::Floats>
void store_nibble_tile(const NibbleTile& tile, int64_t column,
                       const Floats (&sums)[kNibbleTileRows][kNibbleTileVectors]) {
  const bool adds = tile.adds;
  REGIO_UNROLL for (int r = 0; r < kNibbleTileRows; ++r) {
    float* out = tile.out[r] + column;
    REGIO_UNROLL for (int v = 0; v < kNibbleTileVectors; ++v, out += Isa::kLanes) {
      write_as<Isa>(out, adds ? read_as<Floats, Isa>(out) + sums[r][v] : sums[r][v]);
    }
  }
}

template <class Isa, class Floats = typename Isa::Floats>
void add_group(const RowGroup<int8_t>& rows, const PanelGroup& panel,
               Floats (&sums)[kNibbleTileRows][kNibbleTileVectors]) {
  using Partial = typename Isa::Partial;
  Partial partials[kNibbleTileRows][kNibbleTileVectors];
  REGIO_UNROLL for (int v = 0; v < kNibbleTileVectors; ++v) {
    Partial start{};
    if constexpr (Isa::kRowOffset != 0) start = read_as<Partial, Isa>(panel.starts + v * Isa::kLanes);
    REGIO_UNROLL for (int r = 0; r < kNibbleTileRows; ++r) partials[r][v] = start;
  }
  REGIO_UNROLL for (int quad = 0; quad < kGroupQuads; ++quad) {
    REGIO_UNROLL for (int r = 0; r < kNibbleTileRows; ++r) {
      REGIO_UNROLL for (int v = 0; v < kNibbleTileVectors; ++v) {
        const auto codes = read_as<typename Isa::Ints, Isa>(panel.quads[quad] + v * Isa::kLanes);
        partials[r][v] = add_quad<Isa>(partials[r][v], codes, rows.numbers[r], quad);
      }
    }
  }
  REGIO_UNROLL for (int r = 0; r < kNibbleTileRows; ++r) {
    REGIO_UNROLL for (int v = 0; v < kNibbleTileVectors; ++v) {
      const Floats scales = read_as<Floats, Isa>(panel.scales + v * Isa::kLanes) * rows.scales[r];
      sums[r][v] = Isa::fma(as_floats<Isa>(Isa::totals(partials[r][v])), scales, sums[r][v]);
    }
  }
}

template <class Isa>
[[gnu::flatten]] void nibble_tile_kernel(const NibbleTile& tile) {
  for (int64_t column = 0; column < kNibblePanelColumns; column += kNibbleTileVectors * Isa::kLanes) {
    typename Isa::Floats sums[kNibbleTileRows][kNibbleTileVectors] = {};
    for_each_group<Isa>(tile, column, [&](const auto& rows, const auto& panel) { add_group<Isa>(rows, panel, sums); });
    store_nibble_tile<Isa>(tile, column, sums);
  }
}

}  // namespace regio::cpu
