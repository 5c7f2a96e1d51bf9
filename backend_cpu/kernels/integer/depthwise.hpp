// The kernel of integer depthwise convolutions.
//
// `Isa::interleave<n>` makes an entry of the first n of four vectors of bytes, flipped. Its other places meet weights
// of 0.
#pragma once

#include "backend_cpu/kernels/integer/requantize.hpp"

namespace regio::cpu {

template <class Isa>
class SlidingWindow {
 public:
  [[gnu::flatten]] static void slide(const DepthwiseLine& given, const Requantization& block) {
    const DepthwiseLine line = given;  // which no store can change
    const auto* weights = static_cast<const Entry*>(line.weights);
    for (int64_t column = 0; column < block.columns; column += kByteLanes, weights += line.term_count) {
      if (const int64_t count = block.columns - column; count >= kByteLanes) {
        fill_entries(line, [&](const uint8_t* row) { return read_as<ByteVector, Isa>(row + column); });
      } else {
        fill_entries(line, [&](const uint8_t* row) { return read_first<Isa>(row + column, count); });
      }
      multiply(line, weights, block, column);
    }
  }

 private:
  using Ints = typename Isa::Ints;
  static constexpr int kGroup = Isa::kWindowGroup;
  static constexpr int kVectors = kBlockVectors<Isa>;
  static constexpr int kPixels = Isa::kWindowPixels;
  static_assert(kMostTilePixels % kPixels == 0);

  struct [[gnu::may_alias]] Entry {
    Ints vectors[kGroup == 1 ? kVectors / 2 : kVectors];
  };

  template <class Read>
  static void fill_entries(const DepthwiseLine& line, const Read& read) {
    auto* entries = static_cast<Entry*>(line.entries);
    for (int64_t row = 0; row < line.row_count; row += kGroup, entries += line.group_entries)
      fill_group<kGroup>(line, row, entries, read);
  }

  /// The last group may have fewer rows.
  template <int kRows, class Read>
  static void fill_group(const DepthwiseLine& line, int64_t first_row, Entry* entries, const Read& read) {
    if constexpr (kRows > 1) {
      if (line.row_count - first_row < kRows) return fill_group<kRows - 1>(line, first_row, entries, read);
    }
    const auto entry_of = [&](const auto& bytes_of_row) {
      ByteVector bytes[4] = {};
      REGIO_UNROLL for (int r = 0; r < kRows; ++r) bytes[r] = bytes_of_row(r);
      Entry entry;
      Isa::template interleave<kRows>(bytes, line.flip, entry.vectors);
      return entry;
    };
    const uint8_t* rows[kRows];
    int64_t steps[kRows];
    REGIO_UNROLL for (int r = 0; r < kRows; ++r) {
      rows[r] = line.rows[first_row + r];
      steps[r] = line.steps[first_row + r];
    }
    const Entry padding = entry_of([&](int) { return ByteVector{} + line.padding; });
    Entry* to = entries;
    for (; to != entries + line.begin; ++to) *to = padding;
    for (; to != entries + line.end; ++to) {
      *to = entry_of([&](int r) { return read(rows[r]); });
      REGIO_UNROLL for (int r = 0; r < kRows; ++r) rows[r] += steps[r];
    }
    for (; to != entries + line.positions; ++to) *to = padding;
  }

  /// For vector `v` of a pixel's sums. A reference to those would make GCC keep them in memory.
  static Ints add_products(Ints sums, const Entry& taps, const Entry& weights, int v) {
    if constexpr (kGroup == 4) Isa::dot(sums, taps.vectors[v], weights.vectors[v]);
    if constexpr (kGroup == 2) Isa::add_word_products(sums, taps.vectors[v], weights.vectors[v]);
    if constexpr (kGroup == 1) Isa::add_half_products(sums, taps.vectors[v / 2], weights.vectors[v / 2], v % 2);
    return sums;
  }

  static void multiply(const DepthwiseLine& line, const Entry* weights, const Requantization& block, int64_t column) {
    TileFinisher<Isa, kVectors> finisher(block, column);
    const int64_t pixels = block.rows;
    const auto* entries = static_cast<const Entry*>(line.entries);
    for (int64_t pixel = 0; pixel < pixels; pixel += kPixels, entries += kPixels * line.pixel_step) {
      Ints sums[kPixels][kVectors];
      REGIO_UNROLL for (int p = 0; p < kPixels; ++p) {
        REGIO_UNROLL for (int v = 0; v < kVectors; ++v) sums[p][v] =
            read_as<Ints, Isa>(line.starts + column + v * kIntLanes<Isa>);
      }
      int64_t term = 0;
      do {
        const Entry* entry = entries + line.terms[term];
        REGIO_UNROLL for (int p = 0; p < kPixels; ++p, entry += line.pixel_step) {
          asm("" : "+r"(entry));  // one addition, where the compiler would keep an offset for each pixel
          REGIO_UNROLL for (int v = 0; v < kVectors; ++v) sums[p][v] =
              add_products(sums[p][v], *entry, weights[term], v);
        }
      } while (++term < line.term_count);
      finisher.finish(pixel, pixels - pixel, sums);
    }
  }
};

}  // namespace regio::cpu
