// Both factors of a product with 4-bit weights, as the bytes that nibble_tile.hpp multiplies.
//
// In an input gradient the weight's scale changes from tap to tap, so it cannot wait until a group is summed. The codes
// stay exact, and the scale goes into the rows instead, anew for each panel. To make that cheap, rows and scales are
// both held in 16 bits, and one multiplication gives the bytes.
#pragma once

#include <utility>

#include "backend_cpu/kernels/decoding/rounded_group.hpp"

namespace regio::cpu {

/// The product of the two peaks, over kFoldDivisor, is kBytePeak.
constexpr float kFineRowPeak = 2032;
constexpr float kFactorPeak = 2048;
constexpr float kFoldDivisor = 1 << 15;

/// The even taps come first, as the low nibbles do in the panel.
template <class Isa>
[[gnu::flatten]] void round_row_kernel(const float* x, int64_t groups, int64_t row, RowGroup<int8_t>* out) {
  for (; groups > 0; --groups, x += kGroupTaps, ++out) {
    const RoundedGroup<Isa> group(x, kBytePeak);
    Isa::store_even_and_odd(group.numbers, out->numbers[row], out->numbers[row] + kGroupTaps / 2, Isa::kRowOffset);
    out->scales[row] = group.scale;
  }
}

template <class Isa>
[[gnu::flatten]] void pack_weight_rows_kernel(const WeightRowsToPack& given, PanelGroup* panel) {
  using Floats = typename Isa::Floats;
  using Ints = typename Isa::Ints;
  using Bytes = typename Isa::Bytes;
  constexpr int kWords = kGroupQuads / 2;
  const WeightRowsToPack source = given;  // which the stores cannot change
  for (int64_t group = 0; group < source.groups; ++group, ++panel) {
    const int64_t block = (source.first_group + group) >> source.block_shift;
    for (int64_t column = 0; column < kNibblePanelColumns; column += Isa::kLanes) {
      const auto zero_points = read_as<Floats, Isa>(source.zero_points + block * source.zero_point_stride + column);
      const auto centres = Bytes(Isa::nearest(zero_points) * 0x01010101);
      REGIO_UNROLL for (int word = 0; word < kWords; ++word) {
        const auto codes = read_as<Ints, Isa>(source.words + (group * kWords + word) * kNibblePanelColumns + column);
        write_as<Isa>(panel->quads[word] + column, Bytes(codes & kLowNibbles) - centres);
        write_as<Isa>(panel->quads[kWords + word] + column, Bytes((codes >> 4) & kLowNibbles) - centres);
      }
      write_as<Isa>(panel->scales + column, read_as<Floats, Isa>(source.scales + block * kNibblePanelColumns + column));
    }
  }
}

template <class Isa>
[[gnu::flatten]] void normalise_scales_kernel(float* scales, int64_t blocks, int64_t taps, float* peaks) {
  using Floats = typename Isa::Floats;
  for (int64_t tap = 0; tap < taps; tap += Isa::kLanes) {
    typename Isa::Ints largest{};
    for (int64_t block = 0; block < blocks; ++block)
      largest = larger_magnitudes<Isa>(largest, scales + block * taps + tap);
    write_as<Isa>(peaks + tap, largest);
    const Floats inverses = Floats(largest) >= __FLT_MIN__ ? 1 / Floats(largest) : Floats{};
    for (int64_t block = 0; block < blocks; ++block) {
      float* some = scales + block * taps + tap;
      write_as<Isa>(some, read_as<Floats, Isa>(some) * inverses);
    }
  }
}

template <class Isa>
[[gnu::flatten]] void round_row_finely_kernel(const float* x, const float* peaks, int64_t groups, int64_t row,
                                              RowGroup<int16_t>* out) {
  const auto read = read_as<typename Isa::Floats, Isa>;
  for (; groups > 0; --groups, x += kGroupTaps, peaks += kGroupTaps, ++out) {
    float weighted[kGroupTaps];
    REGIO_UNROLL for (int i = 0; i < kGroupTaps; i += Isa::kLanes)
        write_as<Isa>(weighted + i, read(x + i) * read(peaks + i));
    const RoundedGroup<Isa> group(weighted, kFineRowPeak);
    Isa::store_shorts(group.numbers, out->numbers[row]);
    out->scales[row] = group.scale;
  }
}

/// The lanes of the first or the second halves of `a` and `b`, in turn.
template <class Isa, class Lane, int kHalf, class Vector, int... kLane>
Vector interleaved(Vector a, Vector b, std::integer_sequence<int, kLane...> /*lanes*/) {
  using Lanes [[gnu::vector_size(sizeof(Vector))]] = Lane;
  constexpr int kCount = sizeof...(kLane);
  return Vector(__builtin_shufflevector(Lanes(a), Lanes(b), (kHalf * kCount / 2 + kLane / 2 + kLane % 2 * kCount)...));
}

template <class Isa, class Lane, class Vector>
void interleave(Vector a, Vector b, Vector* out) {
  constexpr auto kEach = std::make_integer_sequence<int, sizeof(Vector) / sizeof(Lane)>();
  out[0] = interleaved<Isa, Lane, 0>(a, b, kEach);
  out[1] = interleaved<Isa, Lane, 1>(a, b, kEach);
}

/// Turns a group's codes from each of four rows into one quad for each column.
template <class Isa>
void pack_quad(const std::byte* const (&rows)[4], const int8_t* zero_points, int32_t* out) {
  using Ints [[gnu::vector_size(kGroupBytes)]] = int32_t;
  using Bytes [[gnu::vector_size(kGroupBytes)]] = int8_t;
  const auto read = read_as<Ints, Isa>;
  const auto centres = Bytes(Ints{} + read_as<int32_t, Isa>(zero_points));
  Ints pairs[4];
  interleave<Isa, int8_t>(read(rows[0]), read(rows[1]), pairs);
  interleave<Isa, int8_t>(read(rows[2]), read(rows[3]), pairs + 2);
  Ints quads[4];
  interleave<Isa, int16_t>(pairs[0], pairs[2], quads);
  interleave<Isa, int16_t>(pairs[1], pairs[3], quads + 2);
  REGIO_UNROLL for (int64_t v = 0; v < 4; ++v) {
    Ints columns[2];
    interleave<Isa, int32_t>(quads[v] & kLowNibbles, (quads[v] >> 4) & kLowNibbles, columns);
    write_as<Isa>(out + 8 * v, Bytes(columns[0]) - centres);
    write_as<Isa>(out + 8 * v + 4, Bytes(columns[1]) - centres);
  }
}

template <class Isa>
[[gnu::flatten]] void pack_weight_columns_kernel(const WeightColumnsToPack& given, PanelGroup* panel,
                                                 int16_t* factors) {
  const WeightColumnsToPack source = given;  // which the stores cannot change
  const std::byte* next = source.codes;
  const std::byte* last = source.codes + (source.taps - 1) * source.code_stride_bytes;
  for (int64_t first = 0; first < source.taps; first += kGroupTaps, ++panel) {
    int8_t zero_points[kGroupTaps];
    for (int tap = 0; tap < kGroupTaps; ++tap) zero_points[tap] = static_cast<int8_t>(source.zero_points[first + tap]);
    for (int64_t quad = 0; quad < kGroupQuads; ++quad) {
      // Taps past the end repeat the last, and meet zeros.
      const std::byte* rows[4];
      REGIO_UNROLL for (const std::byte*& row : rows) {
        row = next < last ? next : last;
        next += source.code_stride_bytes;
      }
      pack_quad<Isa>(rows, zero_points + 4 * quad, panel->quads[quad]);
    }
    const RoundedGroup<Isa> scales(source.scales + first, kFactorPeak);
    Isa::store_shorts(scales.numbers, factors + first);
    for (float& scale : panel->scales) scale = scales.scale * kFoldDivisor;
  }
}

template <class Isa>
[[gnu::flatten]] void fold_factors_kernel(const RowGroup<int16_t>* rows, const int16_t* factors, int64_t groups,
                                          RowGroup<int8_t>* out) {
  using Bytes = typename Isa::Bytes;
  for (; groups > 0; --groups, ++rows, factors += kGroupTaps, ++out) {
    for (int64_t tap = 0; tap < kGroupTaps; tap += sizeof(Bytes)) {
      // Nothing is stored before all is read, so the factors are read once.
      Bytes bytes[kNibbleTileRows];
      REGIO_UNROLL for (int r = 0; r < kNibbleTileRows; ++r) bytes[r] =
          Isa::scaled_bytes(rows->numbers[r] + tap, factors + tap);
      REGIO_UNROLL for (int r = 0; r < kNibbleTileRows; ++r)
          write_as<Isa>(out->numbers[r] + tap, bytes[r] ^ Isa::kRowOffset);
    }
    __builtin_memcpy(out->scales, rows->scales, sizeof out->scales);
  }
}

template <class Isa>
constexpr NibblePackers nibble_packers_for() {
  NibblePackers packers{round_row_kernel<Isa>, pack_weight_rows_kernel<Isa>};
  if constexpr (kMixedPart.is_built && requires { Isa::scaled_bytes; }) {
    packers.normalise_scales = normalise_scales_kernel<Isa>;
    packers.round_row_finely = round_row_finely_kernel<Isa>;
    packers.pack_weight_columns = pack_weight_columns_kernel<Isa>;
    packers.fold_factors = fold_factors_kernel<Isa>;
  }
  return packers;
}

}  // namespace regio::cpu
