// Kernels that move floats.
#pragma once

#include "backend_cpu/kernels/vector.hpp"

namespace regio::cpu {

/// Transposes a square of vectors by swapping ever larger blocks across the diagonal. Few of these shuffles cross
/// between the halves of a register, which costs more.
template <class Isa, size_t kRun = 1, class Floats = typename Isa::Floats>
void transpose_square(Floats (&square)[kLanes<Isa>]) {
  constexpr auto kAll = std::make_index_sequence<kLanes<Isa>>();
  REGIO_UNROLL for (size_t i = 0; i < kLanes<Isa>; ++i) {
    if ((i & kRun) != 0) continue;
    const Floats upper = square[i];
    square[i] = paired_runs<Isa, kRun, 0>(upper, square[i + kRun], kAll);
    square[i + kRun] = paired_runs<Isa, kRun, 1>(upper, square[i + kRun], kAll);
  }
  if constexpr (2 * kRun < kLanes<Isa>) transpose_square<Isa, 2 * kRun>(square);
}

/// Transposes a block of at most one vector's rows.
template <class Isa>
void transpose_row_of_squares(const Block& block) {
  constexpr int64_t kSize = kLanes<Isa>;
  for (int64_t column = 0; column < block.columns; column += kSize) {
    const int64_t columns = block.columns - column < kSize ? block.columns - column : kSize;
    const float* from = block.source + column * block.source_stride;
    float* to = block.target + column;
    typename Isa::Floats square[kSize];
    if (block.rows == kSize && columns == kSize) {
      REGIO_UNROLL for (int64_t i = 0; i < kSize; ++i) square[i] = load<Isa>(from + i * block.source_stride);
      transpose_square<Isa>(square);
      REGIO_UNROLL for (int64_t i = 0; i < kSize; ++i) square[i].store_unaligned(to + i * block.target_stride);
      continue;
    }
    REGIO_UNROLL for (int64_t i = 0; i < kSize; ++i) {
      square[i] = Isa::load(from, Isa::tail(block.rows));
      from += i + 1 < columns ? block.source_stride : 0;
    }
    transpose_square<Isa>(square);
    REGIO_UNROLL for (int64_t i = 0; i < kSize; ++i) {
      if (i < block.rows) Isa::store(to + i * block.target_stride, square[i], Isa::tail(columns));
    }
  }
}

/// The same for rows that are whole cache lines, which it writes without reading them first.
template <class Isa>
void stream_transposed(const Block& block) {
  constexpr int64_t kSize = kLanes<Isa>;
  alignas(64) float lines[kSize * kLineFloats];
  transpose_row_of_squares<Isa>({block.source, block.source_stride, lines, kLineFloats, kSize, kLineFloats});
  for (int64_t i = 0; i < kSize; ++i) {
    REGIO_UNROLL for (int64_t j = 0; j < kLineFloats; j += kSize)
        Isa::stream(block.target + i * block.target_stride + j, load<Isa>(lines + i * kLineFloats + j));
  }
}

/// target[r][c] = source[c][r]. It goes down strips of the target that are one cache line wide.
template <class Isa>
[[gnu::flatten]] void transpose_kernel(const Block& block) {
  constexpr int64_t kSize = kLanes<Isa>;
  constexpr int64_t kStripRows = 1024;  // a page of each row of the source
  constexpr bool kCanStream = requires { Isa::end_streams(); };
  const auto [source, source_stride, target, target_stride, rows, columns, outgrows_caches] = block;
  const uintptr_t starts = reinterpret_cast<uintptr_t>(target) | target_stride * sizeof(float);
  [[maybe_unused]] const bool streams = outgrows_caches && starts % (kLineFloats * sizeof(float)) == 0;
  for (int64_t top = 0; top < rows; top += kStripRows) {
    for (int64_t column = 0; column < columns; column += kLineFloats) {
      for (int64_t row = top; row < top + kStripRows && row < rows; row += kSize) {
        const Block piece{.source = source + column * source_stride + row,
                          .source_stride = source_stride,
                          .target = target + row * target_stride + column,
                          .target_stride = target_stride,
                          .rows = rows - row < kSize ? rows - row : kSize,
                          .columns = columns - column < kLineFloats ? columns - column : kLineFloats};
        if constexpr (kCanStream) {
          if (streams && piece.rows == kSize && piece.columns == kLineFloats) {
            stream_transposed<Isa>(piece);
            continue;
          }
        }
        transpose_row_of_squares<Isa>(piece);
      }
    }
  }
  if constexpr (kCanStream) {
    if (streams) Isa::end_streams();
  }
}

template <class Isa>
[[gnu::flatten]] void spread_kernel(const Block& block, bool adds) {
  using Floats = typename Isa::Floats;
  constexpr auto kAll = std::make_index_sequence<kLanes<Isa>>();
  constexpr int64_t kHalf = kLanes<Isa> / 2;
  const auto is_even = doubled<Isa>(ordinals<Isa>(), kAll) * Floats(2.0F) == ordinals<Isa>();
  const auto merged = [&](Floats target, Floats source) {
    const Floats wide = doubled<Isa>(source, kAll);
    return select(is_even, adds ? target + wide : wide, target);
  };
  for (int64_t row = 0; row < block.rows; ++row) {
    const float* from = block.source + row * block.source_stride;
    float* to = block.target + row * block.target_stride;
    int64_t left = block.columns;
    for (; left >= kLanes<Isa>; left -= kHalf, from += kHalf, to += kLanes<Isa>)
      merged(load<Isa>(to), load<Isa>(from)).store_unaligned(to);
    for (; left > 0; left -= kHalf, from += kHalf, to += kLanes<Isa>) {
      const auto tail = Isa::tail(left > kHalf ? kLanes<Isa> : 2 * left - 1);
      Isa::store(to, merged(Isa::load(to, tail), Isa::load(from, Isa::tail(left))), tail);
    }
  }
}

template <class Isa>
[[gnu::flatten]] void pack_kernel(const Block& block, int64_t panel_stride) {
  constexpr int64_t kSize = kLanes<Isa>;
  const auto [source, source_stride, target, width, rows, columns, outgrows_caches] = block;
  for (int64_t row = 0; row < rows; ++row) {
    const float* from = source + row * source_stride;
    float* to = target + row * width;
    int64_t column = 0;
    for (int64_t within = 0; column + kSize <= columns; column += kSize) {
      load<Isa>(from + column).store_unaligned(to);
      to += kSize;
      if ((within += kSize) < width) continue;
      to += panel_stride - width;
      within = 0;
    }
    if (column < columns) Isa::load(from + column, Isa::tail(columns - column)).store_unaligned(to);
  }
}

template <class Isa>
[[gnu::flatten]] void add_where_kernel(const Block& block, const uint8_t* tested, int64_t tested_stride,
                                       uint8_t expected) {
  using Floats = typename Isa::Floats;
  const auto [source, source_stride, target, target_stride, rows, columns, outgrows_caches] = block;
  for (int64_t row = 0; row < rows; ++row, tested += tested_stride) {
    const float* from = source + row * source_stride;
    float* to = target + row * target_stride;
    int64_t j = 0;
    for (; j + kLanes<Isa> <= columns; j += kLanes<Isa>) {
      const auto holds = Isa::from_bytes(tested + j) == Floats(static_cast<float>(expected));
      (load<Isa>(to + j) + select(holds, load<Isa>(from + j), Floats(0.0F))).store_unaligned(to + j);
    }
    if (j > 0 && j < columns) {  // the last vector overlaps the one before, whose lanes it leaves alone
      const int64_t last = columns - kLanes<Isa>;
      const auto holds = Isa::from_bytes(tested + last) == Floats(static_cast<float>(expected)) &&
                         ordinals<Isa>() >= Floats(static_cast<float>(j - last));
      (load<Isa>(to + last) + select(holds, load<Isa>(from + last), Floats(0.0F))).store_unaligned(to + last);
      continue;
    }
    for (; j < columns; ++j) to[j] += tested[j] == expected ? from[j] : 0.0F;
  }
}

}  // namespace regio::cpu
