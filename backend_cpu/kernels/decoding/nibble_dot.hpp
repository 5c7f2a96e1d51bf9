// One row times columns of unsigned 4-bit codes, which never become floats in memory.
//
// A *chunk* is the codes of one vector: eight to a lane, so four lanes to a group. For each group,
//
//     sum(x * (code - zero point) * scale) = (sum(x * code) - zero point * sum(x)) * scale
//
// where sum(x) is taken once for all columns. Four columns go together. Once a group's four lanes are added up, each
// column takes one of them, and one multiplication scales all four.
//
// Beside those of widening.hpp, an `Isa` has `Partial`: sums of products of codes and bytes, with room for a group.
#pragma once

#include "backend_cpu/kernels/decoding/rounded_group.hpp"

namespace regio::cpu {

constexpr int64_t kGroupLanes = 4;
template <class Isa>
constexpr int64_t kChunkGroups = Isa::kLanes / kGroupLanes;

/// The floats that meet a chunk. A code is masked where it lies in its half of a lane, which saves a shift, so its
/// float is divided by the value of that place.
template <class Isa>
struct [[gnu::may_alias]] ExactChunk {
  using Floats = typename Isa::Floats;
  using Ints = typename Isa::Ints;
  using Sums = Floats;
  float by_nibble[8][Isa::kLanes];
  float sums[Isa::kLanes];

  static constexpr int32_t place_of(int nibble) { return 1 << (nibble % 4 * 4); }

  void set_group(int64_t first_lane, const float* x) {
    float sum = 0;
    for (int64_t lane = first_lane; lane < first_lane + kGroupLanes; ++lane, x += 8) {
      float own = 0;
      REGIO_UNROLL for (int nibble = 0; nibble < 8; ++nibble) {
        own += x[nibble];
        by_nibble[nibble][lane] = x[nibble] / static_cast<float>(place_of(nibble));
      }
      sum += own;
    }
    for (int64_t lane = first_lane; lane < first_lane + kGroupLanes; ++lane) sums[lane] = sum;
  }

  Sums times(Ints codes) const {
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
    return low + high;
  }

  Floats centred(Sums products, Floats zero_points) const {
    return Isa::fma(-zero_points, read_as<Floats, Isa>(sums), products);
  }
};

/// The same floats, each group rounded to bytes with a scale of its own.
template <class Isa>
struct [[gnu::may_alias]] RoundedChunk {
  using Floats = typename Isa::Floats;
  using Ints = typename Isa::Ints;
  using Sums = typename Isa::Partial;
  int8_t even[4 * Isa::kLanes];
  int8_t odd[4 * Isa::kLanes];
  float scales[Isa::kLanes];
  float sums[Isa::kLanes];  ///< Of the bytes.

  void set_group(int64_t first_lane, const float* x) {
    const RoundedGroup<Isa> group(x, kBytePeak);
    Isa::store_even_and_odd(group.numbers, even + 4 * first_lane, odd + 4 * first_lane);
    Floats lane_sums{};
    REGIO_UNROLL for (const Ints numbers : group.numbers) lane_sums += as_floats<Isa>(numbers);
    const float sum = Isa::sum_of_lanes(lane_sums);
    for (int64_t lane = first_lane; lane < first_lane + kGroupLanes; ++lane) {
      scales[lane] = group.scale;
      sums[lane] = sum;
    }
  }

  Sums times(Ints codes) const {
    const Sums low = Isa::products(codes & kLowNibbles, read_as<Ints, Isa>(even));
    return Isa::add_products(low, (codes >> 4) & kLowNibbles, read_as<Ints, Isa>(odd));
  }

  Floats centred(Sums products, Floats zero_points) const {
    const auto read = read_as<Floats, Isa>;
    return Isa::fma(-zero_points, read(sums), as_floats<Isa>(Isa::totals(products))) * read(scales);
  }
};

template <class Isa, class Chunk>
[[gnu::flatten]] void prepare_row_kernel(const float* row, int64_t groups, float* out) {
  auto* chunks = reinterpret_cast<Chunk*>(out);
  for (int64_t group = 0; group < groups; ++group)
    chunks[group / kChunkGroups<Isa>].set_group(group % kChunkGroups<Isa> * kGroupLanes, row + group * kGroupTaps);
}

/// The row times the column `first`, and three more that are each `step` further. Each group of a chunk gives a part.
template <class Isa, class Chunk>
typename Isa::Floats dot_four_columns(const NibbleColumns& columns, const Chunk* chunks, int64_t first, int64_t step) {
  using Floats = typename Isa::Floats;
  using Sums = typename Chunk::Sums;
  constexpr int64_t kGroups = kChunkGroups<Isa>;
  const auto products_at = [&](int64_t group, int64_t count) {
    const std::byte* codes = columns.codes + first * columns.code_stride_bytes + group * kGroupBytes;
    Sums sums[kGroupLanes];
    REGIO_UNROLL for (int64_t c = 0; c < kGroupLanes; ++c) {
      sums[c] = chunks->times(Isa::read_groups(codes + c * step * columns.code_stride_bytes, count));
    }
    ++chunks;
    return Isa::add_pairs(Isa::add_pairs(sums[0], sums[1]), Isa::add_pairs(sums[2], sums[3]));
  };
  Floats total{};
  const auto add = [&](const Chunk& chunk, Sums products, int64_t group, int64_t count) {
    const auto by_column = [&](const float* blocks, int64_t stride) {
      const float* block = blocks + first * stride + (group >> columns.block_shift);
      return Isa::by_column(block, step * stride, count > 1 && columns.block_shift == 0);
    };
    const Floats zero_points = columns.zero_points != nullptr
                                   ? by_column(columns.zero_points, columns.zero_point_stride)
                                   : columns.zero_point - Floats{};
    total = Isa::fma(chunk.centred(products, zero_points), by_column(columns.scales, columns.scale_stride), total);
  };
  // Each chunk is scaled a turn late. Its long chain would otherwise fill the processor's queue, and cost a tenth.
  int64_t group = 0;
  if (columns.groups >= kGroups) {
    Sums waiting = products_at(0, kGroups);
    for (group = kGroups; group + kGroups <= columns.groups; group += kGroups) {
      const Sums next = products_at(group, kGroups);
      add(chunks[-2], waiting, group - kGroups, kGroups);
      waiting = next;
    }
    add(chunks[-1], waiting, group - kGroups, kGroups);
  }
  if (kGroups > 1 && group < columns.groups) {
    const Sums last = products_at(group, 1);
    add(chunks[-1], last, group, 1);
  }
  return total;
}

/// The four columns come from distant places: one core fetches four streams from memory 1.45 times as fast as one
/// (Zen 3). Where the columns do not divide evenly, the streams overlap.
template <class Isa, class Chunk>
[[gnu::flatten]] void nibble_dot_kernel(const NibbleColumns& given, const float* row, float* out, int64_t out_stride) {
  const NibbleColumns columns = given;  // which the stores cannot change
  const int64_t step = columns.count / kGroupLanes;
  for (int64_t first = 0; first + (kGroupLanes - 1) * step < columns.count; ++first) {
    const auto parts = dot_four_columns<Isa>(columns, reinterpret_cast<const Chunk*>(row), first, step);
    REGIO_UNROLL for (int64_t c = 0; c < kGroupLanes; ++c) {
      out[(first + c * step) * out_stride] =
          kChunkGroups<Isa> > 1 ? parts[c] + parts[Isa::kLanes - kGroupLanes + c] : parts[c];
    }
  }
}

template <class Isa, class Chunk>
constexpr NibbleDot nibble_dot_for() {
  return {prepare_row_kernel<Isa, Chunk>, sizeof(Chunk) / sizeof(float) / kChunkGroups<Isa>,
          nibble_dot_kernel<Isa, Chunk>};
}

}  // namespace regio::cpu
