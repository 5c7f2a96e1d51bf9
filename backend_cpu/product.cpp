// Sums of outer products. The last target loop gives the columns: it moves the second factor alone. Loops that move
// the first alone give the rows, and those that move both number separate products.
#include <bit>

#include "backend_cpu/epilogue.hpp"
#include "backend_cpu/packing.hpp"
#include "backend_cpu/taps.hpp"

namespace regio::cpu {
namespace {

/// A transposed first factor is packed when its taps lie this far apart, where they would evict each other from the
/// cache. That many tiles are packed at once, over fewer taps, so that more panels share the cost.
constexpr int64_t kFarStride = 128;
constexpr int64_t kPackedTiles = 8;
constexpr int64_t kPackedTaps = 256;
/// A block of the second factor stays in the second-level cache while all rows pass over it.
constexpr int64_t kBlockFloats = 96 << 10;

LoopSet row_loops_of(const ReduceStep& step) {
  LoopSet rows = 0;
  for (int loop = 0; loop + 1 < step.target_loops; ++loop)
    rows |= step.factors.back().strides[loop] == 0 ? loop_bit(loop) : 0;
  return rows;
}

/// The tile width, in vectors, that leaves the fewest narrow panels.
int panel_vectors(int64_t vectors, int widest) {
  if (vectors <= widest) return static_cast<int>(vectors);
  return widest == 4 && vectors % 4 != 0 && (vectors % 3 == 0 || (vectors % 4 == 1 && vectors % 3 == 2)) ? 3 : widest;
}

class Product final : public Runner {
 public:
  Product(const ReduceStep& step, const Setting& setting)
      : step_(step),
        kernels_(setting.kernels),
        whole_(Span::of(step.sizes)),
        column_loop_(step.target_loops - 1),
        rows_(row_loops_of(step)),
        batch_(loop_range(0, column_loop_) & ~rows_),
        taps_(loop_range(step.target_loops, whole_.loops)),
        vectors_(panel_vectors(ceil_div(step.sizes[column_loop_], kernels_.lanes), kernels_.tile_vectors)),
        width_(vectors_ * kernels_.lanes),
        height_(kernels_.tile_rows[vectors_]),
        epilogue_(step, setting, rows_),
        tap_blocks_(whole_),
        tasks_(whole_),
        line_loop_(rows_ == 0 ? column_loop_ : static_cast<int>(std::bit_width(rows_)) - 1) {
    const Strides& a = step.factors.front().strides;
    packs_rows_ = a[line_loop_] == 1 && std::abs(a.back()) >= kFarStride && step.sizes[line_loop_] >= 4 * height_ &&
                  panel_count() >= 2;
    tap_blocks_.fit(taps_, packs_rows_ ? kPackedTaps : kMostTaps);
    const Buffer& b = setting.plan.buffers[step.factors.back().buffer];
    const Strides& strides = step.factors.back().strides;
    const int64_t columns = step.sizes[column_loop_];
    if (b.storage == Storage::Constant && setting.packed != nullptr) prepack(b, *setting.packed);
    b_size_ = b.size;
    const bool is_panel = std::abs(strides.back()) <= 2 * width_ || whole_.points(rows_) <= 2 * height_;
    in_place_ = !prepacked_ && strides[column_loop_] == 1 && columns % kernels_.lanes == 0 && is_panel;
    share_out(setting);
  }

  void run(const Context& context) const override {
    context.pool.for_each(tasks_.count(), [&](int64_t task, int thread) { run_task(context, tasks_[task], thread); });
  }

  BufferId copied_constant() const override { return prepacked_ ? step_.factors.back().buffer : -1; }

 private:
  /// The second factor for one task and one block of taps.
  struct Panels {
    const float* data;  ///< Of the task's first column.
    int64_t origin;     ///< The offset that the taps give to `data`.
    int64_t panel_stride;
    Point strides;
    const float* upcoming;  ///< The block that comes next, if it is far from the cache.
    int64_t upcoming_floats;
  };

  /// The strides of a packing that holds the taps of `span`. Returns the distance between panels.
  int64_t packed_strides(const Span& span, Point& strides) const {
    int64_t stride = width_;
    for (int loop = span.loops; loop-- > step_.target_loops; stride *= span.length(loop)) strides[loop] = stride;
    return stride;
  }

  int64_t panel_count() const { return ceil_div(step_.sizes[column_loop_], width_); }

  void prepack(const Buffer& constant, PackedConstants& packed) {
    const Strided& b = step_.factors.back();
    const int64_t panel_floats = whole_.points(taps_) * width_;
    const int64_t floats = checked_mul(whole_.points(batch_) * panel_count(), panel_floats);
    if (floats > 16 * constant.size + kBlockFloats) return;  // a broadcast or a window, which packing would blow up
    Shape pattern{b.offset, width_};
    for (int loop = 0; loop < whole_.loops; ++loop) {
      if ((rows_ & loop_bit(loop)) == 0)
        pattern.insert(pattern.end(), {loop < step_.target_loops, step_.sizes[loop], b.strides[loop]});
    }
    prepacked_ = packed.find_or_pack(constant, pattern, floats, [&](float* panels) {
      Blocks each(whole_);
      each.fit(batch_, 1).cut(column_loop_, width_);
      for (int64_t panel = 0; panel < each.count(); ++panel) {
        pack_panels(kernels_, step_, constant.constant.values<const float>(), each[panel], width_,
                    panels + panel * panel_floats, panel_floats);
      }
    });
  }

  /// Threads split the separate products if there are enough, or else whichever of rows and columns reads more.
  void share_out(const Setting& setting) {
    const int64_t rows = whole_.points(rows_);
    const int64_t batches = whole_.points(batch_);
    const int64_t wanted = setting.tasks_for(whole_.points(~LoopSet{0}) / 16);
    const int64_t threads = std::min<int64_t>(wanted, setting.threads);
    const int64_t block_panels = std::max<int64_t>(kBlockFloats / (tap_blocks_[0].points(taps_) * width_), 1);
    int64_t column_parts = ceil_div(panel_count(), block_panels);
    int64_t row_parts = 1;
    if (threads > 1 && batches < 4 * threads && (batches % threads != 0 || step_.cells.size() > 1)) {
      const bool packs = !prepacked_ && !in_place_;
      const bool even = panel_count() % threads == 0 || panel_count() >= 4 * threads;
      if (even && step_.sizes[column_loop_] * (packs ? 4 : 1) > rows) {
        column_parts = round_up(column_parts, threads);
      } else {
        row_parts = packs || rows < 16 * height_ * wanted ? threads : wanted;
      }
    }
    const int last_batch_loop = static_cast<int>(std::bit_width(batch_)) - 1;
    const bool small = in_place_ && tap_blocks_.count() == 1 && rows <= height_;
    if (small && batches >= 4 * setting.threads && !epilogue_.varies_along(last_batch_loop)) {
      repeat_loop_ = last_batch_loop;
      tasks_.fit(batch_ & ~loop_bit(repeat_loop_), 1).cut(repeat_loop_, ceil_div(batches, wanted));
      return;
    }
    tasks_.fit(batch_, 1);
    tasks_.fit(rows_, ceil_div(rows, row_parts)).cut(column_loop_, ceil_div(panel_count(), column_parts) * width_);
  }

  Panels panels_for(const Context& context, const Span& span, int thread) const {
    const Strided& b = step_.factors.back();
    Panels panels{};
    if (in_place_) {
      std::ranges::copy(b.strides, panels.strides.begin());
      panels.data = context.floats(b.buffer);
      panels.origin = -offset_before_taps(b, span.begin, step_.target_loops);
      panels.panel_stride = width_;
      return panels;
    }
    panels.panel_stride = packed_strides(prepacked_ ? whole_ : span, panels.strides);
    int64_t first_tap = 0;
    for (int loop = step_.target_loops; loop < span.loops; ++loop) first_tap += span.begin[loop] * panels.strides[loop];
    if (!prepacked_) {
      pack_panels(kernels_, step_, {context.floats(b.buffer), b_size_}, span, width_, context.pack_space(thread),
                  panels.panel_stride);
      panels.data = context.pack_space(thread);
      panels.origin = first_tap;
      return panels;
    }
    int64_t batch = 0;
    for (int loop = 0; loop < column_loop_; ++loop) {
      if ((batch_ & loop_bit(loop)) != 0) batch = batch * step_.sizes[loop] + span.begin[loop];
    }
    panels.data = prepacked_.get() + (batch * panel_count() + span.begin[column_loop_] / width_) * panels.panel_stride;
    panels.upcoming_floats = span.points(taps_) * width_;
    const int64_t next_tap = first_tap + panels.upcoming_floats;
    panels.upcoming =
        panels.data +
        (next_tap < panels.panel_stride ? next_tap : ceil_div(span.length(column_loop_), width_) * panels.panel_stride);
    return panels;
  }

  void run_task(const Context& context, const Span& task, int thread) const {
    // An epilogue that runs apart wants its part of the target still in the cache; cells want rows enough to fill
    // tiles.
    const int64_t cached_rows = std::max<int64_t>(8192 / task.length(column_loop_) / height_, 2) * height_;
    Blocks parts(task);
    if (step_.cells.size() > 1) {
      parts.fit(rows_, 1024);
    } else if (epilogue_.runs_apart()) {
      parts.fit(rows_, cached_rows, height_);
    }
    TapList taps;
    Span span = task;
    Span piece;
    const int64_t blocks = tap_blocks_.count();
    const int64_t part_count = parts.count();
    for (int64_t block = 0; block < blocks; ++block) {
      tap_blocks_.narrow(block, span);
      Panels panels = panels_for(context, span, thread);
      const bool last = block + 1 == blocks;
      const Finish finish = epilogue_.finish(context, task.begin, block == 0, last);
      for (int64_t part = 0; part < part_count; ++part) {
        parts.narrow(part, span);
        for (const Box& cell : step_.cells) {
          if (!piece.intersect(span, cell, step_.target_loops)) continue;
          ProductTile tile{.a = context.floats(step_.factors.front().buffer), .finish = &finish};
          tile.taps = taps.list(piece, step_.target_loops, step_.factors.front().strides.data(), panels.strides.data());
          if (tile.taps.count > 0 && packs_rows_) {
            run_packed_piece(piece, panels, tile, context.tile_space(thread));
          } else if (tile.taps.count > 0 || block == 0 || last) {
            run_piece(piece, panels, tile);
          }
        }
        if (last) epilogue_.run(context, span, thread);
      }
    }
  }

  /// Covers rows that share their taps with tiles of nearly equal height.
  void run_piece(const Span& piece, Panels& panels, ProductTile& tile) const {
    const Strided& a = step_.factors.front();
    const int inner = line_loop_;
    const int64_t line_length = rows_ == 0 ? 1 : piece.length(inner);
    Point point = piece.begin;
    int64_t a_row = offset_before_taps(a, point, step_.target_loops);
    int64_t c_row = offset_before_taps(step_.target, point, step_.target_loops);
    int64_t left_in_line = line_length;
    int64_t left = piece.points(rows_);
    for (int64_t tiles = ceil_div(left, height_); tiles > 0; --tiles) {
      const int64_t height = tiles > height_ || left == tiles * height_ ? height_ : ceil_div(left, tiles);
      left -= height;
      for (int64_t row = 0; row < height; ++row) {
        tile.a_rows[row] = a_row;
        tile.c_rows[row] = c_row;
        a_row += a.strides[inner];
        c_row += step_.target.strides[inner];
        if (--left_in_line > 0) continue;
        piece.advance(point, rows_ & ~loop_bit(inner));
        a_row = offset_before_taps(a, point, step_.target_loops);
        c_row = offset_before_taps(step_.target, point, step_.target_loops);
        left_in_line = line_length;
      }
      if (repeat_loop_ >= 0) return run_repeats(piece, panels, tile, height);
      run_tiles(piece, panels, tile, height);
    }
  }

  void run_packed_piece(const Span& piece, Panels& panels, ProductTile& tile, float* space) const {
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
    tile.taps = taps.list(piece, step_.target_loops, strides.data(), panels.strides.data());
    tile.a = space;
    Point point = piece.begin;
    do {
      const float* line = a + offset_before_taps(step_.factors.front(), point, step_.target_loops);
      const int64_t c_line = offset_before_taps(step_.target, point, step_.target_loops);
      for (int64_t first = 0, rows = piece.length(line_loop_); first < rows; first += height_) {
        const int64_t slot = first / height_ % kPackedTiles;
        if (slot == 0)
          pack_rows(line + first, source_taps, std::min(kPackedTiles * height_, rows - first), height_, space);
        for (int64_t row = 0; row < height_; ++row) {
          tile.a_rows[row] = slot * tile_floats + row - origin;
          tile.c_rows[row] = c_line + (first + row) * step_.target.strides[line_loop_];
        }
        run_tiles(piece, panels, tile, std::min(height_, rows - first));
      }
    } while (piece.advance(point, rows_ & ~loop_bit(line_loop_)));
  }

  void run_repeats(const Span& piece, Panels panels, ProductTile& tile, int64_t height) const {
    const int loop = repeat_loop_;
    panels.origin = -offset_before_taps(step_.factors.back(), piece.begin, step_.target_loops);
    for (int64_t repeat = piece.begin[loop]; repeat < piece.end[loop]; ++repeat) {
      run_tiles(piece, panels, tile, height);
      panels.origin -= step_.factors.back().strides[loop];
      for (int64_t row = 0; row < height; ++row) {
        tile.a_rows[row] += step_.factors.front().strides[loop];
        tile.c_rows[row] += step_.target.strides[loop];
      }
    }
  }

  /// Takes the rows of `tile` across the panels.
  void run_tiles(const Span& piece, Panels& panels, ProductTile& tile, int64_t height) const {
    const int64_t columns = piece.length(column_loop_);
    const bool fetches = panels.upcoming_floats > 0;
    tile.upcoming_step = fetches ? 64 : 0;
    int64_t panel = 0;
    for (tile.column = 0; tile.column < columns; tile.column += width_, panel += panels.panel_stride) {
      tile.columns = std::min(width_, columns - tile.column);
      tile.b = panels.data + (panel - panels.origin);
      tile.upcoming = reinterpret_cast<const char*>(fetches ? panels.upcoming + panel : panels.data);
      // Dividing by the lanes would cost as much as a small tile.
      const int64_t vectors =
          (tile.columns + kernels_.lanes - 1) >> std::countr_zero(static_cast<uint64_t>(kernels_.lanes));
      kernels_.product[vectors][height](tile);
    }
    if (!fetches) return;
    panels.upcoming += tile.taps.count * tile.taps.run * 16;
    panels.upcoming_floats -= tile.taps.count * tile.taps.run * 16;
  }

  const ReduceStep& step_;
  const Kernels& kernels_;
  Span whole_;
  int column_loop_;
  LoopSet rows_;
  LoopSet batch_;
  LoopSet taps_;
  int vectors_;
  int64_t width_;
  int64_t height_;
  Epilogue epilogue_;
  Blocks tap_blocks_;
  Blocks tasks_;
  std::shared_ptr<const float> prepacked_;
  size_t b_size_ = 0;
  int line_loop_;            ///< The last of the row loops.
  int repeat_loop_ = -1;     ///< The loop over small products that a task runs many of.
  bool packs_rows_ = false;  ///< The first factor is transposed, and its taps lie far apart.
  bool in_place_ = false;    ///< The second factor is read where it lies.
};

}  // namespace

std::unique_ptr<Runner> product_runner(const ReduceStep& step, const Setting& setting) {
  const int column = step.target_loops - 1;
  if (!is_float32(step, setting) || step.factors.size() != 2 || step.factors.front().strides[column] != 0)
    return nullptr;
  const auto has_all_columns = [&](const Box& cell) {
    return cell.end[column] - cell.begin[column] == step.sizes[column];
  };
  if (!std::ranges::all_of(step.cells, has_all_columns)) return nullptr;
  // One row, or hardly any columns, over contiguous taps is a few dot products.
  const bool contiguous = step.factors.front().strides.back() == 1 && step.factors.back().strides.back() == 1;
  if (contiguous && step.sizes.back() >= 16 && (row_loops_of(step) == 0 || step.sizes[column] < 4)) return nullptr;
  return std::make_unique<Product>(step, setting);
}

}  // namespace regio::cpu
