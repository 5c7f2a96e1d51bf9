#include "backend_cpu/integer/sliding_window.hpp"

#include <map>
#include <numeric>

namespace regio::cpu {
namespace {

Span span_of_cell(const GemmLoops& loops, const Box& cell) {
  Span span;
  span.intersect(loops.whole, cell, 0);
  return span;
}

/// A cell's bounds along some loops.
Shape bounds_along(LoopSet loops, const Box& cell) {
  Shape bounds;
  for (int loop = 0; loop < std::ssize(cell.begin); ++loop) {
    if ((loops & loop_bit(loop)) != 0) bounds.insert(bounds.end(), {cell.begin[loop], cell.end[loop]});
  }
  return bounds;
}

/// Joins the cells of the same lines. Fails unless they differ only by padding at the ends of the rows.
std::optional<Slide::Stretch> joined(const std::vector<const Box*>& cells, const GemmLoops& loops, const Slide& slide) {
  const int pixel = slide.pixel_loop;
  const int tap = slide.tap_loop;
  const auto position = [&](int64_t p, int64_t t) { return p * slide.pixel_step + t * slide.tap_step; };
  const auto has_taps = [&](const Box* cell) { return span_of_cell(loops, *cell).points(loops.taps) > 0; };
  const auto reading = std::ranges::find_if(cells, has_taps);
  Slide::Stretch stretch{reading == cells.end() ? *cells.front() : **reading, INT64_MAX, 0};
  int64_t pixels = 0;
  for (const Box* cell : cells) {
    pixels += cell->end[pixel] - cell->begin[pixel];
    if (!has_taps(cell)) continue;
    const LoopSet row_taps = loops.taps & ~loop_bit(tap);
    if (bounds_along(row_taps, *cell) != bounds_along(row_taps, stretch.box)) return std::nullopt;
    stretch.begin = std::min(stretch.begin, position(cell->begin[pixel], cell->begin[tap]));
    stretch.end = std::max(stretch.end, position(cell->end[pixel] - 1, cell->end[tap] - 1) + 1);
  }
  if (pixels != loops.step.sizes[pixel]) return std::nullopt;
  stretch.begin = std::min(stretch.begin, stretch.end);
  for (const Box* cell : cells) {
    for (int64_t t = 0; t < slide.taps; ++t) {
      const int64_t first = position(cell->begin[pixel], t);
      const int64_t last = position(cell->end[pixel] - 1, t);
      const bool counts = has_taps(cell) && t >= cell->begin[tap] && t < cell->end[tap];
      const bool is_padding = last < stretch.begin || first >= stretch.end;
      if (!counts && !is_padding) return std::nullopt;
    }
  }
  stretch.box.begin[pixel] = 0;
  stretch.box.end[pixel] = pixels;
  return stretch;
}

/// Fails unless the window slides along that tap loop, and sharing saves work.
std::optional<Slide> sliding_along(int tap_loop, Slide slide, const GemmLoops& loops, int64_t pixels) {
  const int64_t pixel_stride = slide.stride;
  const int64_t tap_stride = loops.step.factors.front().strides[tap_loop];
  if (pixel_stride <= 0 || tap_stride <= 0) return std::nullopt;
  slide.tap_loop = tap_loop;
  slide.taps = loops.step.sizes[tap_loop];
  slide.stride = std::gcd(pixel_stride, tap_stride);
  slide.pixel_step = pixel_stride / slide.stride;
  slide.tap_step = tap_stride / slide.stride;
  if (slide.positions(pixels) > pixels * slide.taps) return std::nullopt;

  std::map<Shape, std::vector<const Box*>> lines;
  for (const Box& cell : loops.step.cells)
    lines[bounds_along(~loops.taps & ~loop_bit(slide.pixel_loop), cell)].push_back(&cell);
  for (const auto& [bounds, cells] : lines) {
    std::optional<Slide::Stretch> stretch = joined(cells, loops, slide);
    if (!stretch) return std::nullopt;
    slide.stretches.push_back(std::move(*stretch));
  }
  return slide;
}

void list_rows(Slide::Stretch& stretch, const GemmLoops& loops, LoopSet row_taps) {
  const Span span = span_of_cell(loops, stretch.box);
  if (span.points(loops.taps) == 0) return;
  Point point = span.begin;
  do {
    int64_t number = 0;
    int64_t offset = 0;
    for (int loop = 0; loop < span.loops; ++loop) {
      if ((row_taps & loop_bit(loop)) == 0) continue;
      number = number * loops.step.sizes[loop] + point[loop];
      offset += loops.step.factors.front().strides[loop] * point[loop];
    }
    stretch.rows.emplace_back(number, offset);
  } while (span.advance(point, row_taps));
}

}  // namespace

Slide slide_of(const GemmLoops& loops, int64_t most_pixels) {
  Slide slide{last_loop_of(loops.rows)};
  if (slide.pixel_loop >= 0) {
    slide.stride = loops.step.factors.front().strides[slide.pixel_loop];
    const int64_t pixels = std::min(loops.step.sizes[slide.pixel_loop], most_pixels);
    for (int loop = loops.whole.loops - 1; loop >= loops.step.target_loops && slide.tap_loop < 0; --loop)
      slide = sliding_along(loop, slide, loops, pixels).value_or(slide);
  }
  if (slide.tap_loop < 0) {
    for (const Box& cell : loops.step.cells) slide.stretches.push_back({cell, 0, INT64_MAX});
  }
  const LoopSet row_taps = slide.tap_loop < 0 ? loops.taps : loops.taps & ~loop_bit(slide.tap_loop);
  slide.row_count = loops.whole.points(row_taps);
  for (Slide::Stretch& stretch : slide.stretches) list_rows(stretch, loops, row_taps);
  return slide;
}

}  // namespace regio::cpu
