// Covering a part of a product with register tiles.
#pragma once

#include "backend_cpu/product/rhs.hpp"

namespace regio::cpu {

/// The most tiles of the LHS that are packed at once.
constexpr int64_t kPackedTiles = 8;

class Tiling {
 public:
  Tiling(const ReduceStep& step, const Setting& setting, LoopSet rows);

  int64_t width() const { return width_; }
  int64_t height() const { return height_; }
  /// Otherwise the LHS is read where it lies.
  bool packs_rows() const { return packs_rows_; }
  /// Lets a piece hold many products, of one tile's height each, along `loop`.
  void repeat_along(int loop) { repeat_loop_ = loop; }

  /// Covers rows that share their taps with tiles of nearly equal height.
  void cover(const Span& piece, GemmPass& pass, ProductTile& tile) const;
  /// The same for a strip whose LHS is packed first.
  void cover_packed(const Span& piece, GemmPass& pass, ProductTile& tile) const;

 private:
  void run_repeats(const Span& piece, GemmPass& pass, ProductTile& tile, int64_t height) const;
  /// Takes the rows of `tile` across the panels.
  void run_tiles(const Span& piece, GemmPass& pass, ProductTile& tile, int64_t height) const;

  const ReduceStep& step_;
  const Kernels& kernels_;
  int column_loop_;
  LoopSet rows_;
  int line_loop_;  ///< The last of the row loops.
  int64_t width_;
  int64_t height_;
  bool packs_rows_ = false;
  int repeat_loop_ = -1;
};

}  // namespace regio::cpu
