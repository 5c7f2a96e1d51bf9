#include "backend_cpu/product/tiling.hpp"

#include <bit>

#include "backend_cpu/product/packing.hpp"
#include "backend_cpu/taps.hpp"

namespace regio::cpu {
namespace {

/// A transposed LHS is packed when its taps lie this far apart, where they would evict each other from the
/// cache.
constexpr int64_t kFarStride = 128;

/// The width of the micro-kernel's tile, and so of the RHS's panels, in vectors.
int panel_vectors(const ReduceStep& step, const Setting& setting, LoopSet row_loops) {
  const Kernels& kernels = setting.kernels;
  const int64_t vectors = ceil_div(step.sizes[step.target_loops - 1], kernels.lanes);
  if (vectors <= kernels.tile_vectors) return static_cast<int>(vectors);
  if (kernels.tile_vectors < 4) return kernels.tile_vectors;

  // One packing of a constant serves every input shape, so its width must not depend on the rows.
  const bool is_constant = setting.plan.buffers[step.factors.back().buffer].storage == Storage::Constant;
  const int64_t rows = Span::of(step.sizes).points(row_loops);
  const bool only_three_take_all_rows = rows > kernels.tile_rows[4] && rows <= kernels.tile_rows[3];
  if (only_three_take_all_rows && !is_constant) return 3;

  const int64_t last_of_four = (vectors - 1) % 4 + 1;
  const int64_t last_of_three = (vectors - 1) % 3 + 1;
  const bool three_leave_a_fuller_last_panel = last_of_four < 4 && (last_of_three == 3 || last_of_three > last_of_four);
  return three_leave_a_fuller_last_panel ? 3 : 4;
}

}  // namespace

Tiling::Tiling(const ReduceStep& step, const Setting& setting, LoopSet rows)
    : step_(step),
      kernels_(setting.kernels),
      column_loop_(step.target_loops - 1),
      rows_(rows),
      line_loop_(rows == 0 ? column_loop_ : static_cast<int>(std::bit_width(rows)) - 1),
      width_(panel_vectors(step, setting, rows) * kernels_.lanes),
      height_(kernels_.tile_rows[width_ / kernels_.lanes]) {
  const Strides& a = step.factors.front().strides;
  const bool is_transposed = a[line_loop_] == 1 && std::abs(a.back()) >= kFarStride;
  packs_rows_ = is_transposed && step.sizes[line_loop_] >= 4 * height_ && step.sizes[column_loop_] > width_;
}

void Tiling::cover(const Span& piece, GemmPass& pass, ProductTile& tile) const {
  const Strided& a = step_.factors.front();
  const int inner = line_loop_;
  const int64_t line_length = rows_ == 0 ? 1 : piece.length(inner);
  Point point = piece.begin;
  int64_t a_row = offset_before_taps(a, point, step_.target_loops);
  int64_t c_row = offset_before_taps(step_.target, point, step_.target_loops);
  int64_t left_in_line = line_length;
  int64_t left = piece.points(rows_);
  // The processor's own prefetcher loses track of a tile's rows, which advance side by side, unless they are short.
  constexpr int64_t kLongestShortRow = 32;
  const bool fetches_rows = tile.taps.count == 1 && tile.taps.a_step == 1 && tile.taps.run > kLongestShortRow;
  // Divisions are avoided where they can be: one costs as much as a small tile.
  for (int64_t tiles = left <= height_ ? 1 : ceil_div(left, height_); tiles > 0; --tiles) {
    int64_t height = std::min(left, height_);
    while (tiles <= height_ && (height - 1) * tiles >= left) --height;
    left -= height;
    for (int64_t row = 0; row < height; ++row) {
      tile.a_rows[row] = a_row;
      tile.c_rows[row] = c_row;
      a_row += a.strides[inner];
      c_row += step_.target.strides[inner];
      if (--left_in_line > 0 || (left == 0 && row + 1 == height)) continue;
      piece.advance(point, rows_ & ~loop_bit(inner));
      a_row = offset_before_taps(a, point, step_.target_loops);
      c_row = offset_before_taps(step_.target, point, step_.target_loops);
      left_in_line = line_length;
    }
    if (fetches_rows && tiles > 1) {
      pass.ahead[0] = lookahead_of(tile.a + a_row + tile.taps.segments[0].a, tile.taps.run, a.strides[inner], height_);
    }
    if (repeat_loop_ >= 0) return run_repeats(piece, pass, tile, height);
    run_tiles(piece, pass, tile, height);
  }
}

void Tiling::cover_packed(const Span& piece, GemmPass& pass, ProductTile& tile) const {
  const Taps source_taps = tile.taps;
  const float* a = tile.a;
  Point strides{};
  int64_t origin = 0;
  int64_t tile_floats = height_;
  for (int loop = piece.loops; loop-- > step_.target_loops; tile_floats *= piece.length(loop)) {
    strides[loop] = tile_floats;
    origin += piece.begin[loop] * tile_floats;
  }
  TapList taps;
  tile.taps = taps.list(piece, step_.target_loops, strides.data(), pass.panels.strides.data());
  float* space = pass.context->tile_space(pass.thread);
  tile.a = space;
  Point point = piece.begin;
  do {
    const float* line = a + offset_before_taps(step_.factors.front(), point, step_.target_loops);
    const int64_t c_line = offset_before_taps(step_.target, point, step_.target_loops);
    const int64_t rows = piece.length(line_loop_);
    pack_rows(line, source_taps, rows, height_, space);
    for (int64_t first = 0, slot = 0; first < rows; first += height_, ++slot) {
      for (int64_t row = 0; row < height_; ++row) {
        tile.a_rows[row] = slot * tile_floats + row - origin;
        tile.c_rows[row] = c_line + (first + row) * step_.target.strides[line_loop_];
      }
      run_tiles(piece, pass, tile, std::min(height_, rows - first));
    }
  } while (piece.advance(point, rows_ & ~loop_bit(line_loop_)));
}

void Tiling::run_repeats(const Span& piece, GemmPass& pass, ProductTile& tile, int64_t height) const {
  const int loop = repeat_loop_;
  Panels& panels = pass.panels;
  panels.origin = -offset_before_taps(step_.factors.back(), piece.begin, step_.target_loops);
  for (int64_t repeat = piece.begin[loop]; repeat < piece.end[loop]; ++repeat) {
    run_tiles(piece, pass, tile, height);
    panels.origin -= step_.factors.back().strides[loop];
    for (int64_t row = 0; row < height; ++row) {
      tile.a_rows[row] += step_.factors.front().strides[loop];
      tile.c_rows[row] += step_.target.strides[loop];
    }
  }
}

void Tiling::run_tiles(const Span& piece, GemmPass& pass, ProductTile& tile, int64_t height) const {
  const Panels& panels = pass.panels;
  const int64_t columns = piece.length(column_loop_);
  int64_t panel = 0;
  tile.column = 0;
  if (height == 1 && width_ == kernels_.tile_vectors * kernels_.lanes) {
    const int64_t at_once = kRowSums / kernels_.tile_vectors;
    const int64_t grouped = columns / (at_once * width_) * at_once;
    for (int64_t done = 0; done < grouped; done += at_once) {
      // Each turn of a scan starts with the panels that the one before it left in the cache.
      const int64_t first = pass.context->is_odd_turn ? grouped - at_once - done : done;
      tile.column = first * width_;
      tile.b = panels.data + (first * panels.panel_stride - panels.origin);
      kernels_.row_product(tile, panels.panel_stride);
    }
    tile.column = grouped * width_;
    panel = grouped * panels.panel_stride;
  }
  for (; tile.column < columns; tile.column += width_, panel += panels.panel_stride) {
    tile.columns = std::min(width_, columns - tile.column);
    tile.b = panels.data + (panel - panels.origin);
    tile.lookahead = most_urgent(pass.ahead);
    const int64_t vectors =
        (tile.columns + kernels_.lanes - 1) >> std::countr_zero(static_cast<uint64_t>(kernels_.lanes));
    kernels_.product[vectors][height](tile);
  }
}

}  // namespace regio::cpu
