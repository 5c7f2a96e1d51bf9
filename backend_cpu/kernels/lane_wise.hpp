// Reductions in which each lane keeps to itself: depthwise convolutions, pools, and sums down columns.
#pragma once

#include "backend_cpu/kernels/vector.hpp"

namespace regio::cpu {

enum class LaneMode : uint8_t { Plain, Products, SharedProducts, Winners };

template <class Isa, Combine kCombine, LaneMode kMode>
struct LaneWise {
  using Floats = typename Isa::Floats;
  static constexpr int64_t kSize = kLanes<Isa>;

  [[gnu::flatten]] static void kernel(const LaneTile& tile) {
    constexpr int kTall = kMode == LaneMode::Winners ? 2 : 4;
    int64_t row = 0;
    if constexpr (kMode == LaneMode::SharedProducts) {
      // Threes finish any number of rows that fours do not divide, and share more than single rows would.
      const int64_t threes = (kTall - tile.rows % kTall) % kTall;
      for (; row < 3 * threes && row + 3 <= tile.rows; row += 3) strip<3, 2>(tile, row, 0);
    }
    for (; row + kTall <= tile.rows; row += kTall) strip<kTall, 2>(tile, row, 0);
    for (; row < tile.rows; ++row) strip<1, 4>(tile, row, 0);
  }

 private:
  template <int kRows, int kVectors>
  static void strip(const LaneTile& tile, int64_t row, int64_t column) {
    for (; column + kVectors * kSize <= tile.columns; column += kVectors * kSize) {
      block<kRows, kVectors, false>(tile, row, column, kSize);
    }
    if constexpr (kVectors > 2) {
      strip<kRows, kVectors / 2>(tile, row, column);
    } else {
      for (; column < tile.columns; column += kSize) {
        block<kRows, 1, true>(tile, row, column, tile.columns - column < kSize ? tile.columns - column : kSize);
      }
    }
  }

  /// Takes all taps of a window that moves by one tap from row to row, so that the rows share what is loaded.
  template <int kRun, int kRows, int kVectors>
  static const Segment* slide(Floats (&sums)[kRows][kVectors], const float* a, const float* b, int64_t b_vector,
                              const Taps& taps) {
    const Segment* segment = taps.segments;
    for (; segment != taps.segments + taps.count; ++segment) {
      REGIO_UNROLL for (int v = 0; v < kVectors; ++v) {
        // All lines then share one set of offsets, which fits the registers.
        const float* const line = opaque<Isa>(a + segment->a) + v * kSize;
        const float* const filter = opaque<Isa>(b + segment->b + v * b_vector);
        Floats weights[kRun];
        REGIO_UNROLL for (int tap = 0; tap < kRun; ++tap) weights[tap] = load<Isa>(filter + tap * taps.b_step);
        REGIO_UNROLL for (int at = 0; at < kRows + kRun - 1; ++at) {
          const Floats x = load<Isa>(line + at * taps.a_step);
          REGIO_UNROLL for (int r = 0; r < kRows; ++r) {
            if (at < r || at - r >= kRun) continue;
            add_product<Isa>(sums[r][v], x, weights[at - r]);
            pin<Isa>(sums[r][v]);
          }
        }
      }
    }
    return segment;
  }

  template <int kRows, int kVectors, bool kPartial>
  static void block(const LaneTile& tile, int64_t row, int64_t column, int64_t last_lanes) {
    const auto tail = Isa::tail(last_lanes);
    const auto read = [&](const float* from) { return kPartial ? Isa::load(from, tail) : load<Isa>(from); };
    const Taps taps = tile.taps;
    Floats sums[kRows][kVectors];
    Floats winners[kRows][kVectors];
    int64_t rows[kRows];
    REGIO_UNROLL for (int r = 0; r < kRows; ++r) {
      rows[r] = tile.c + (row + r) * tile.c_stride;
      REGIO_UNROLL for (int v = 0; v < kVectors; ++v) {
        sums[r][v] = identity<Isa, kCombine>();
        winners[r][v] = Floats(taps.count > 0 ? static_cast<float>(taps.segments[0].b) : 0.0F);
      }
    }
    const float* const first_a = tile.a + (row * tile.a_stride + column);
    const float* const first_b = tile.b + column * tile.b_lane_stride;
    const int64_t b_vector = kSize * tile.b_lane_stride;
    const Segment* segment = taps.segments;
    if constexpr (kMode == LaneMode::SharedProducts && kRows > 1 && !kPartial) {
      const bool slides = tile.a_stride == taps.a_step;
      if (slides && taps.run == 3) segment = slide<3>(sums, first_a, first_b, b_vector, taps);
      if (slides && taps.run == 5) segment = slide<5>(sums, first_a, first_b, b_vector, taps);
    }
    for (; segment != taps.segments + taps.count; ++segment) {
      const float* a = first_a + segment->a;
      int64_t at_b = segment->b;
      int64_t left = taps.run;
      do {
        REGIO_UNROLL for (int v = 0; v < kVectors; ++v) {
          REGIO_UNROLL for (int r = 0; r < kRows; ++r) {
            const Floats x = read(a + r * tile.a_stride + v * kSize);
            if constexpr (kMode == LaneMode::Plain) {
              sums[r][v] = combined<Isa, kCombine>(sums[r][v], x);
            } else if constexpr (kMode == LaneMode::Winners) {
              const auto loses = (kCombine == Combine::Max ? x <= sums[r][v] : sums[r][v] <= x) || isnan(sums[r][v]);
              sums[r][v] = select(loses, sums[r][v], x);
              winners[r][v] = select(loses, winners[r][v], Floats(static_cast<float>(at_b)));
            } else {
              const int64_t b_row = kMode == LaneMode::Products ? (row + r) * tile.b_stride : 0;
              sums[r][v] = Isa::fma(x, read(first_b + (at_b + b_row + v * b_vector)), sums[r][v]);
            }
          }
        }
        a += taps.a_step;
        at_b += taps.b_step;
      } while (--left > 0);
    }
    if constexpr (kSize > 4 || (kRows > 3 && !kPartial)) {
      finish_tile<Isa, kCombine>(sums, *tile.finish, rows, column, tail);
    } else {
      finish_rare_tile<Isa, kCombine>(sums, *tile.finish, rows, column, tail);
    }
    if constexpr (kMode == LaneMode::Winners) {
      REGIO_UNROLL for (int r = 0; r < kRows; ++r) {
        uint8_t bytes[kVectors * kSize];
        REGIO_UNROLL for (int v = 0; v < kVectors; ++v) Isa::to_bytes(bytes + v * kSize, winners[r][v]);
        __builtin_memcpy(tile.winners + rows[r] + column, bytes, kPartial ? last_lanes : kVectors * kSize);
      }
    }
  }
};

}  // namespace regio::cpu
