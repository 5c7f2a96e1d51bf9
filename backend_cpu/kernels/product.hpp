// One register tile of an outer-product sum: every matrix product and dense convolution, forward and backward.
#pragma once

#include "backend_cpu/kernels/vector.hpp"

namespace regio::cpu {

template <class Isa, int kRows, int kVectors>
[[gnu::flatten]] void product_kernel(const ProductTile& tile) {
  using Floats = typename Isa::Floats;
  Floats sums[kRows][kVectors];
  const float* a[kRows];
  REGIO_UNROLL for (int r = 0; r < kRows; ++r) {
    a[r] = tile.a + tile.a_rows[r];
    REGIO_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = Floats(0.0F);
  }
  const Taps& taps = tile.taps;
  const char* upcoming = tile.upcoming;
  for (int64_t segment = 0; segment < taps.count; ++segment) {
    int64_t at = taps.segments[segment].a;
    const float* b = tile.b + taps.segments[segment].b;
    for (int64_t left = taps.run; left > 0; --left, at += taps.a_step, b += taps.b_step) {
      Floats row[kVectors];
      REGIO_UNROLL for (int v = 0; v < kVectors; ++v) row[v] = load<Isa>(b + v * kLanes<Isa>);
      REGIO_UNROLL for (int r = 0; r < kRows; ++r) {
        const Floats factor(a[r][at]);
        REGIO_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = Isa::fma(factor, row[v], sums[r][v]);
      }
      __builtin_prefetch(upcoming, 0, 2);
      upcoming += tile.upcoming_step;
    }
  }
  const auto tail = Isa::tail(tile.columns - (kVectors - 1) * kLanes<Isa>);
  finish_tile<Isa, Combine::Sum>(sums, *tile.finish, tile.c_rows, tile.column, tail);
}

}  // namespace regio::cpu
