#pragma once

#include "backend_cpu/runner.hpp"

namespace regio::cpu {

/// The entry of its axis that an index tensor names at a point. Throws if there is none.
int64_t position_of(const Context& context, const Indirection& indirection, const Point& point);

/// Of a region that only transposes floats, the loop along which its source is contiguous; otherwise -1.
int transposed_loop_of(const Region& region, const Setting& setting);

/// Walks one region, in rectangles of two of its loops, or in lines or points where an index tensor moves it.
class RegionCopier {
 public:
  RegionCopier(const Region& region, const Setting& setting);

  void run(const Context& context, const Span& span) const;

 private:
  /// What one call copies.
  enum class Piece : uint8_t {
    Element,
    Line,
    Rows,        ///< Contiguous in the source and the target.
    SpreadRows,  ///< Contiguous in the source, and every other element of the target.
    Transposed,
  };

  /// Along `loop`.
  Piece widest_piece(int loop) const;
  void run_picks(const Context& context, const Span& span) const;
  /// Looks up `count` elements or rows from `point` on, and then moves them.
  void copy_picks(const Context& context, const Point& point, int64_t count, int64_t columns) const;
  void copy_block(const Context& context, const Span& span, const Point& point, int64_t source, int64_t target) const;
  void copy_line(const Context& context, const Point& point, int64_t source, int64_t target, int64_t count) const;
  void add_floats(const Context& context, const Point& point, int64_t source, int64_t target, int64_t count) const;
  bool passes(const Context& context, const Point& point, int64_t step) const;

  const Region& region_;
  const Kernels& kernels_;
  DType type_;
  DType tested_type_;
  int64_t width_;
  bool outgrows_caches_;
  Piece piece_ = Piece::Element;
  int row_loop_ = -1;     ///< Of a rectangle, if it has more rows than one.
  int line_loop_;         ///< The last loop, unless that is too short to be worth a call.
  int picked_loop_ = -1;  ///< The one along which floats, or rows of them, are looked up many at a time.
};

}  // namespace regio::cpu
