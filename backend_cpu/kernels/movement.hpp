// Kernels that move floats.
#pragma once

#include "backend_cpu/kernels/vector.hpp"

namespace regio::cpu {

/// Transposes a square of vectors by perfect shuffles.
template <class Isa, class Floats = typename Isa::Floats>
void transpose_square(Floats (&square)[kLanes<Isa>]) {
  constexpr int64_t kSize = kLanes<Isa>;
  constexpr auto kAll = std::make_index_sequence<kSize>();
  REGIO_UNROLL for (int64_t stage = 1; stage < kSize; stage += stage) {
    Floats next[kSize];
    REGIO_UNROLL for (int64_t i = 0; i < kSize / 2; ++i) {
      next[2 * i] = interleaved<Isa, 0>(square[i], square[i + kSize / 2], kAll);
      next[2 * i + 1] = interleaved<Isa, 1>(square[i], square[i + kSize / 2], kAll);
    }
    REGIO_UNROLL for (int64_t i = 0; i < kSize; ++i) square[i] = next[i];
  }
}

/// target[r][c] = source[c][r].
template <class Isa>
[[gnu::flatten]] void transpose_kernel(const Block& block) {
  constexpr int64_t kSize = kLanes<Isa>;
  const auto [source, source_stride, target, target_stride, all_rows, all_columns] = block;
  for (int64_t column = 0; column < all_columns; column += kSize) {
    const int64_t columns = all_columns - column < kSize ? all_columns - column : kSize;
    for (int64_t row = 0; row < all_rows; row += kSize) {
      const int64_t rows = all_rows - row < kSize ? all_rows - row : kSize;
      const float* from = source + column * source_stride + row;
      float* to = target + row * target_stride + column;
      typename Isa::Floats square[kSize];
      REGIO_UNROLL for (int64_t i = 0; i < kSize; ++i) {
        square[i] = Isa::load(from, Isa::tail(rows));
        from += i + 1 < columns ? source_stride : 0;
      }
      transpose_square<Isa>(square);
      REGIO_UNROLL for (int64_t i = 0; i < kSize; ++i) {
        if (i < rows) Isa::store(to + i * target_stride, square[i], Isa::tail(columns));
      }
    }
  }
}

template <class Isa>
[[gnu::flatten]] void pack_kernel(const Block& block, int64_t panel_stride) {
  constexpr int64_t kSize = kLanes<Isa>;
  const auto [source, source_stride, target, width, rows, columns] = block;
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
  const auto [source, source_stride, target, target_stride, rows, columns] = block;
  for (int64_t row = 0; row < rows; ++row, tested += tested_stride) {
    const float* from = source + row * source_stride;
    float* to = target + row * target_stride;
    int64_t j = 0;
    for (; j + kLanes<Isa> <= columns; j += kLanes<Isa>) {
      const auto holds = Isa::from_bytes(tested + j) == Floats(static_cast<float>(expected));
      (load<Isa>(to + j) + xsimd::select(holds, load<Isa>(from + j), Floats(0.0F))).store_unaligned(to + j);
    }
    if (j > 0 && j < columns) {  // the last vector overlaps the one before, whose lanes it leaves alone
      const int64_t last = columns - kLanes<Isa>;
      const auto holds = Isa::from_bytes(tested + last) == Floats(static_cast<float>(expected)) &&
                         ordinals<Isa>() >= Floats(static_cast<float>(j - last));
      (load<Isa>(to + last) + xsimd::select(holds, load<Isa>(from + last), Floats(0.0F))).store_unaligned(to + last);
      continue;
    }
    for (; j < columns; ++j) to[j] += tested[j] == expected ? from[j] : 0.0F;
  }
}

}  // namespace regio::cpu
