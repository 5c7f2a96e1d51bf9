// Products with unsigned 4-bit codes, which never become floats in memory.
//
// A *chunk* is the codes of one vector: eight to a lane, so four lanes to a group. For each group,
//
//     sum(x * (code - zero point) * scale) = (sum(x * code) - zero point * sum(x)) * scale
//
// where sum(x) is taken once for all columns. Beside those of widening.hpp, an `Isa` has `Partial`: sums of products of
// codes and signed bytes, with room for the eight that a group adds to each.
#pragma once

#include "backend_cpu/kernels/decoding/widening.hpp"

namespace regio::cpu {

constexpr int64_t kGroupBytes = kGroupTaps / 2;
constexpr int64_t kGroupLanes = 4;
template <class Isa>
constexpr int64_t kChunkGroups = Isa::kLanes / kGroupLanes;

/// The floats that meet a chunk. A code is masked where it lies in its half of a lane, which saves a shift, so its
/// float is divided by the value of that place.
template <class Isa>
struct [[gnu::may_alias]] ExactChunk {
  using Floats = typename Isa::Floats;
  using Ints = typename Isa::Ints;
  float by_nibble[8][Isa::kLanes];
  float sums[Isa::kLanes];

  static constexpr int32_t place_of(int nibble) { return 1 << (nibble % 4 * 4); }

  void set_group(int64_t first_lane, const float* x) {
    for (int64_t lane = first_lane; lane < first_lane + kGroupLanes; ++lane, x += 8) {
      float sum = 0;
      REGIO_UNROLL for (int nibble = 0; nibble < 8; ++nibble) {
        sum += x[nibble];
        by_nibble[nibble][lane] = x[nibble] / static_cast<float>(place_of(nibble));
      }
      sums[lane] = sum;
    }
  }

  Floats times(Ints codes, Floats zero_points) const {
    const auto read = read_as<Floats, Isa>;
    const auto term = [&](int nibble) {
      return as_floats<Isa>((nibble < 4 ? codes : codes >> 16) & 15 * place_of(nibble));
    };
    // Two chains hide the latency.
    Floats low = term(0) * read(by_nibble[0]);
    Floats high = term(4) * read(by_nibble[4]);
    REGIO_UNROLL for (int nibble = 1; nibble < 4; ++nibble) {
      low = Isa::fma(term(nibble), read(by_nibble[nibble]), low);
      high = Isa::fma(term(nibble + 4), read(by_nibble[nibble + 4]), high);
    }
    return Isa::fma(-zero_points, read(sums), low + high);
  }
};

/// The same floats, each group rounded to bytes with a scale of its own.
template <class Isa>
struct [[gnu::may_alias]] RoundedChunk {
  using Floats = typename Isa::Floats;
  using Ints = typename Isa::Ints;
  int8_t even[4 * Isa::kLanes];
  int8_t odd[4 * Isa::kLanes];
  float scales[Isa::kLanes];
  float sums[Isa::kLanes];  ///< Of the bytes; a group's is in its first lane.

  void set_group(int64_t first_lane, const float* x) {
    constexpr int64_t kVectors = kGroupTaps / Isa::kLanes;
    // Magnitudes compare as integers, where NaN is the largest. It then spoils the scale, and so the results.
    Ints largest{};
    REGIO_UNROLL for (int64_t v = 0; v < kVectors; ++v) {
      const Ints magnitudes = read_as<Ints, Isa>(x + v * Isa::kLanes) & INT32_MAX;
      largest = magnitudes > largest ? magnitudes : largest;
    }
    const float scale = __builtin_bit_cast(float, Isa::largest_lane(largest)) / 127;
    const float inverse = scale >= __FLT_MIN__ ? 1 / scale : 0;
    Ints rounded[kVectors];
    Floats sum{};
    REGIO_UNROLL for (int64_t v = 0; v < kVectors; ++v) {
      rounded[v] = Isa::nearest(read_as<Floats, Isa>(x + v * Isa::kLanes) * inverse);
      sum += as_floats<Isa>(rounded[v]);
    }
    Isa::store_even_and_odd(rounded, even + 4 * first_lane, odd + 4 * first_lane);
    for (int64_t lane = first_lane; lane < first_lane + kGroupLanes; ++lane) {
      scales[lane] = scale;
      sums[lane] = 0;
    }
    sums[first_lane] = Isa::sum_of_lanes(sum);
  }

  Floats times(Ints codes, Floats zero_points) const {
    const auto read = read_as<Floats, Isa>;
    auto partial = Isa::products(codes & 0x0f0f0f0f, read_as<Ints, Isa>(even));
    partial = Isa::add_products(partial, (codes >> 4) & 0x0f0f0f0f, read_as<Ints, Isa>(odd));
    return Isa::fma(-zero_points, read(sums), as_floats<Isa>(Isa::totals(partial))) * read(scales);
  }
};

template <class Isa, class Chunk>
[[gnu::flatten]] void prepare_row_kernel(const float* row, int64_t taps, float* out) {
  constexpr int64_t kChunkTaps = kChunkGroups<Isa> * kGroupTaps;
  auto* chunk = reinterpret_cast<Chunk*>(out);
  float padded[kChunkTaps];
  for (int64_t first = 0; first < taps; first += kChunkTaps, ++chunk) {
    const float* x = row + first;
    if (first + kChunkTaps > taps) {
      for (int64_t i = 0; i < kChunkTaps; ++i) padded[i] = first + i < taps ? x[i] : 0;
      x = padded;
    }
    for (int64_t group = 0; group < kChunkGroups<Isa>; ++group)
      chunk->set_group(group * kGroupLanes, x + group * kGroupTaps);
  }
}

/// One row times each column, with the codes read once from where they lie. The columns are taken from four distant
/// places at a time: one core fetches four streams from memory 1.45 times as fast as one (Zen 3).
template <class Isa, class Chunk, bool kHasZeroPoints>
[[gnu::flatten]] void dot_columns(const NibbleColumns& given, const float* row, float* out) {
  using Floats = typename Isa::Floats;
  using Ints = typename Isa::Ints;
  constexpr int kStreams = 4;
  const NibbleColumns columns = given;  // which the stores cannot change
  const Floats common_zero_point = columns.zero_point - Floats{};
  const int64_t stream_length = (columns.count + kStreams - 1) / kStreams;
  for (int64_t first = 0; first < stream_length; ++first) {
    // The last stream may end early, and then repeats the last column.
    int64_t own[kStreams];
    Floats sums[kStreams];
    REGIO_UNROLL for (int s = 0; s < kStreams; ++s) {
      own[s] = first + s * stream_length < columns.count ? first + s * stream_length : columns.count - 1;
      sums[s] = Floats{};
    }
    const auto* chunk = reinterpret_cast<const Chunk*>(row);
    const auto add_chunk = [&](int64_t group, int64_t group_count) {
      const int64_t first_block = group >> columns.block_shift;
      const int64_t last_block = (group + group_count - 1) >> columns.block_shift;
      const auto by_lane = [&](const float* blocks) { return Isa::by_group(blocks[first_block], blocks[last_block]); };
      REGIO_UNROLL for (int s = 0; s < kStreams; ++s) {
        const Ints words =
            Isa::read_groups(columns.codes + own[s] * columns.code_stride_bytes + group * kGroupBytes, group_count);
        const Floats zero_points =
            kHasZeroPoints ? by_lane(columns.zero_points + own[s] * columns.zero_point_stride) : common_zero_point;
        sums[s] = Isa::fma(chunk->times(words, zero_points), by_lane(columns.scales + own[s] * columns.scale_stride),
                           sums[s]);
      }
    };
    int64_t group = 0;
    for (; group + kChunkGroups<Isa> <= columns.groups; group += kChunkGroups<Isa>, ++chunk)
      add_chunk(group, kChunkGroups<Isa>);
    if (kChunkGroups < Isa >> 1 && group < columns.groups) add_chunk(group, 1);
    REGIO_UNROLL for (int s = 0; s < kStreams; ++s) out[own[s]] = Isa::sum_of_lanes(sums[s]);
  }
}

template <class Isa, class Chunk>
void nibble_dot_kernel(const NibbleColumns& columns, const float* row, float* out) {
  (columns.zero_points != nullptr ? dot_columns<Isa, Chunk, true> : dot_columns<Isa, Chunk, false>)(columns, row, out);
}

template <class Isa>
[[gnu::flatten]] void split_nibbles_kernel(const float* words, int64_t rows, float* out) {
  constexpr int64_t kWidth = 2 * Isa::kLanes;
  for (; rows > 0; --rows, words += kWidth, out += 2 * kWidth) {
    REGIO_UNROLL for (int64_t column = 0; column < kWidth; column += Isa::kLanes) {
      const auto codes = read_as<typename Isa::Ints, Isa>(words + column);
      write_as<Isa>(out + column, codes & 0x0f0f0f0f);
      write_as<Isa>(out + kWidth + column, (codes >> 4) & 0x0f0f0f0f);
    }
  }
}

/// The GEMM micro-kernel. A group's products stay narrow integers, and only their totals are scaled.
template <class Isa, int kRows>
[[gnu::flatten]] void rounded_tile_kernel(const NibbleTile& tile) {
  using Floats = typename Isa::Floats;
  using Ints = typename Isa::Ints;
  constexpr int64_t kWidth = 2 * Isa::kLanes;
  const auto read = read_as<Floats, Isa>;
  Floats sums[kRows][2] = {};
  const float* codes = tile.codes;
  for (uint64_t group = 0; group < static_cast<uint64_t>(tile.groups); ++group) {
    const auto lane = static_cast<int64_t>(group % kChunkGroups<Isa> * kGroupLanes);
    const auto chunk_of = [&](int r) {
      return reinterpret_cast<const RoundedChunk<Isa>*>(tile.rows + r * tile.row_stride) + group / kChunkGroups<Isa>;
    };
    typename Isa::Partial partials[kRows][2];
    REGIO_UNROLL for (int step = 0; step < 2 * kGroupLanes; ++step, codes += kWidth) {
      const Ints b[2] = {read_as<Ints, Isa>(codes), read_as<Ints, Isa>(codes + Isa::kLanes)};
      REGIO_UNROLL for (int r = 0; r < kRows; ++r) {
        const int8_t* bytes = step % 2 == 0 ? chunk_of(r)->even : chunk_of(r)->odd;
        const Ints a = Ints{} + read_as<int32_t, Isa>(bytes + 4 * (lane + step / 2));
        REGIO_UNROLL for (int v = 0; v < 2; ++v) partials[r][v] =
            step == 0 ? Isa::products(b[v], a) : Isa::add_products(partials[r][v], b[v], a);
      }
    }
    const int64_t block = static_cast<int64_t>(group >> tile.block_shift) * kWidth;
    REGIO_UNROLL for (int v = 0; v < 2; ++v) {
      const Floats scales = read(tile.scales + block + v * Isa::kLanes);
      const Floats zero_points = read(tile.zero_points + block + v * Isa::kLanes);
      REGIO_UNROLL for (int r = 0; r < kRows; ++r) {
        const Floats totals = as_floats<Isa>(Isa::totals(partials[r][v]));
        const Floats centred = Isa::fma(-zero_points, chunk_of(r)->sums[lane] - Floats{}, totals);
        sums[r][v] = Isa::fma(centred, scales * chunk_of(r)->scales[lane], sums[r][v]);
      }
    }
  }
  REGIO_UNROLL for (int r = 0; r < kRows; ++r) {
    float* out = tile.out + r * tile.out_stride;
    if (tile.columns == kWidth) {
      write_as<Isa>(out, sums[r][0]);
      write_as<Isa>(out + Isa::kLanes, sums[r][1]);
    } else {
      const Floats row[2] = {sums[r][0], sums[r][1]};
      __builtin_memcpy(out, row, tile.columns * sizeof(float));
    }
  }
}

template <class Isa, class Chunk>
constexpr NibbleDot nibble_dot_for() {
  return {prepare_row_kernel<Isa, Chunk>, sizeof(Chunk) / sizeof(float) / kChunkGroups<Isa>,
          nibble_dot_kernel<Isa, Chunk>};
}

template <class Isa>
constexpr NibbleKernels nibble_kernels_for() {
  return {.lanes = Isa::kLanes,
          .exact_dot = nibble_dot_for<Isa, ExactChunk<Isa>>(),
          .rounded_dot = nibble_dot_for<Isa, RoundedChunk<Isa>>(),
          .split_nibbles = split_nibbles_kernel<Isa>,
          .rounded_tile = {nullptr, rounded_tile_kernel<Isa, 1>, rounded_tile_kernel<Isa, 2>,
                           rounded_tile_kernel<Isa, 3>, rounded_tile_kernel<Isa, 4>}};
}

}  // namespace regio::cpu
