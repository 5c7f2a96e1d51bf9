// One register tile of an outer-product sum: every matrix product and dense convolution, forward and backward.
#pragma once

#include "backend_cpu/kernels/vector.hpp"

namespace regio::cpu {

template <class Isa, int kRows, int kVectors>
[[gnu::flatten]] void product_kernel(const ProductTile& tile) {
  using Floats = typename Isa::Floats;
  constexpr int64_t kWidth = kVectors * kLanes<Isa>;
  constexpr int64_t kUnrolled = kLanes<Isa> == 8 ? 8 : 4;  // as many cycles with half the lanes
  constexpr int64_t kAhead = 6;                            // taps; covers the latency of the second-level cache
  constexpr bool kIsWide = kLanes<Isa> >= 8;
  // With four lanes, nearly all columns fall into the widest tile.
  constexpr bool kIsLargest = kVectors + 1 == std::size(Isa::kTileRows) && kRows == Isa::kTileRows[kVectors];
  constexpr bool kIsCommon = kIsWide ? kRows + 1 >= Isa::kTileRows[kVectors] : kIsLargest;
  Floats sums[kRows][kVectors];
  const float* a[kRows];
  REGIO_UNROLL for (int r = 0; r < kRows; ++r) {
    a[r] = tile.a + tile.a_rows[r];
    REGIO_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = Floats(0.0F);
  }
  const auto take_tap = [&](int64_t at, const float* b) {
    Floats row[kVectors];
    REGIO_UNROLL for (int v = 0; v < kVectors; ++v) row[v] = load<Isa>(b + v * kLanes<Isa>);
    REGIO_UNROLL for (int r = 0; r < kRows; ++r) {
      const Floats factor(a[r][at]);
      REGIO_UNROLL for (int v = 0; v < kVectors; ++v) add_product<Isa>(sums[r][v], factor, row[v]);
    }
  };
  const Taps taps = tile.taps;
  Lookahead& ahead = *tile.lookahead;
  fetch_tile<Isa, kRows, kVectors>(*tile.finish, tile.c_rows, tile.column);
  const Segment* segment = taps.segments;
  if (kIsCommon && taps.run == 1) {
    for (; segment != taps.segments + taps.count; ++segment) take_tap(segment->a, tile.b + segment->b);
  }
  for (; segment != taps.segments + taps.count; ++segment) {
    int64_t at = segment->a;
    const float* b = tile.b + segment->b;
    int64_t left = taps.run;
    // Tall tiles over packed panels do nearly all the work, and a plain loop's own instructions would slow them.
    if (kIsCommon && taps.b_step == kWidth) {
      for (; left >= kUnrolled; left -= kUnrolled, b += kUnrolled * kWidth) {
        fetch_next<Isa>(ahead);
        // Every other line: the processor follows with its neighbour, and each instruction counts on a shared core.
        REGIO_UNROLL for (int64_t line = 0; line < kUnrolled * kWidth; line += 32)
            __builtin_prefetch(b + kAhead * kWidth + line);
        REGIO_UNROLL for (int64_t tap = 0; tap < kUnrolled; ++tap, at = opaque<Isa>(at + taps.a_step))
            take_tap(at, b + tap * kWidth);
      }
    }
    for (; left > 0; --left, at = opaque<Isa>(at + taps.a_step), b += taps.b_step) {
      take_tap(at, b);
      if (__builtin_expect(left % kUnrolled == 0, false)) fetch_next<Isa>(ahead);
    }
  }
  const auto tail = Isa::tail(tile.columns - (kVectors - 1) * kLanes<Isa>);
  if constexpr (kIsWide || kIsLargest) {
    finish_tile<Isa, Combine::Sum>(sums, *tile.finish, tile.c_rows, tile.column, tail);
  } else {
    finish_rare_tile<Isa, Combine::Sum>(sums, *tile.finish, tile.c_rows, tile.column, tail);
  }
}

template <class Isa, int kVectors>
[[gnu::flatten]] void row_product_kernel(const ProductTile& tile, int64_t panel_stride) {
  using Floats = typename Isa::Floats;
  Floats sums[1][kRowSums];
  REGIO_UNROLL for (Floats& sum : sums[0]) sum = Floats(0.0F);
  const Taps taps = tile.taps;
  for (const Segment* segment = taps.segments; segment != taps.segments + taps.count; ++segment) {
    const float* a = tile.a + tile.a_rows[0] + segment->a;
    const float* b = tile.b + segment->b;
    for (int64_t left = taps.run; left > 0; --left, a += taps.a_step, b += taps.b_step) {
      const Floats factor(*a);
      REGIO_UNROLL for (int v = 0; v < kRowSums; ++v)
          add_product<Isa>(sums[0][v], factor, load<Isa>(b + v / kVectors * panel_stride + v % kVectors * kLanes<Isa>));
    }
  }
  finish_tile<Isa, Combine::Sum>(sums, *tile.finish, tile.c_rows, tile.column, Isa::tail(kLanes<Isa>));
}

/// Reads `b` as several streams that each go forwards, which one core fetches three times as fast as a single one
/// (Zen 3). The sums wait in the first-level cache meanwhile.
template <class Isa, int kRows>
[[gnu::flatten]] void streamed_product_kernel(const StreamedTile& given) {
  using Floats = typename Isa::Floats;
  const StreamedTile tile = given;  // which the stores cannot change
  const int64_t length = tile.taps / kStreams;
  for (int64_t first = 0; first < length; ++first) {
    float factors[kStreams][kRows];
    for (int s = 0; s < kStreams; ++s) {
      REGIO_UNROLL for (int r = 0; r < kRows; ++r) factors[s][r] = tile.a[r][(first + s * length) * tile.a_step];
    }
    for (int64_t column = 0; column < tile.columns; column += 2 * kLanes<Isa>) {
      Floats sums[kRows][2];
      REGIO_UNROLL for (int k = 0; k < 2 * kRows; ++k) sums[k / 2][k % 2] =
          first == 0 ? Floats(0.0F) : load<Isa>(tile.out[k / 2] + column + k % 2 * kLanes<Isa>);
      const float* b = tile.b + first * tile.b_step + column;
      for (int s = 0; s < kStreams; ++s, b += length * tile.b_step) {
        const Floats row[2] = {load<Isa>(b), load<Isa>(b + kLanes<Isa>)};
        __builtin_prefetch(b + 4 * kLineFloats);
        REGIO_UNROLL for (int k = 0; k < 2 * kRows; ++k)
            add_product<Isa>(sums[k / 2][k % 2], Floats(factors[s][k / 2]), row[k % 2]);
      }
      REGIO_UNROLL for (int k = 0; k < 2 * kRows; ++k) sums[k / 2][k % 2].store_unaligned(tile.out[k / 2] + column +
                                                                                          k % 2 * kLanes<Isa>);
    }
  }
}

}  // namespace regio::cpu
