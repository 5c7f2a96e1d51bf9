// Covering a part of a product with register tiles.
#pragma once

#include "backend_cpu/product/rhs.hpp"

namespace regio::cpu {

/// What the kernels fetch as they go: the next rows of the LHS, and then the next block of each factor.
using Lookaheads = std::array<Lookahead, 3>;

class Tiling {
 public:
  Tiling(const ReduceStep& step, const Setting& setting, LoopSet rows);

  int64_t width() const { return width_; }
  int64_t height() const { return height_; }
  /// The last of the row loops.
  int line_loop() const { return line_loop_; }
  /// How many rows of the LHS are packed at once, or 0 if it is read where it lies.
  int64_t packed_rows() const { return packed_rows_; }
  /// Lets a piece hold many products, of one tile's height each, along `loop`.
  void repeat_along(int loop) { repeat_loop_ = loop; }

  /// Covers rows that share their taps with tiles of nearly equal height.
  void cover(const Span& piece, const Panels& panels, Lookaheads& ahead, ProductTile& tile) const;
  /// The same, with the LHS packed into `space`.
  void cover_packed(const Span& piece, const Panels& panels, Lookaheads& ahead, ProductTile& tile, float* space) const;

 private:
  void run_repeats(const Span& piece, Panels panels, Lookaheads& ahead, ProductTile& tile, int64_t height) const;
  /// Takes the rows of `tile` across the panels.
  void run_tiles(const Span& piece, const Panels& panels, Lookaheads& ahead, ProductTile& tile, int64_t height) const;

  const ReduceStep& step_;
  const Kernels& kernels_;
  int column_loop_;
  LoopSet rows_;
  int line_loop_;
  int64_t width_;
  int64_t height_;
  int64_t packed_rows_ = 0;
  int repeat_loop_ = -1;
};

}  // namespace regio::cpu
