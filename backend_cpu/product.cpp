// Sums of outer products. The last target loop gives the columns: it moves the second factor alone. Loops that move
// the first alone give the rows, and those that move both number separate products.
#include <bit>

#include "backend_cpu/epilogue.hpp"
#include "backend_cpu/taps.hpp"
#include "backend_cpu/tiling.hpp"

namespace regio::cpu {
namespace {

/// A packed first factor goes with fewer taps, so that more panels share its cost.
constexpr int64_t kPackedTaps = 256;
/// Where the second factor is read in place, each tap of this many floats is a stream, and the processor follows only
/// so many.
constexpr int64_t kStreamFloats = 512;
constexpr int64_t kStreamedTaps = 24;
/// A block of the second factor stays in the second-level cache while all rows pass over it.
constexpr int64_t kBlockFloats = 96 << 10;
/// The multiply-adds that outweigh the bookkeeping of a lookahead, and that of handing rows to another thread.
constexpr int64_t kLookaheadPoints = 1 << 17;
constexpr int64_t kChunkPoints = 1 << 21;

LoopSet row_loops_of(const ReduceStep& step) {
  LoopSet rows = 0;
  for (int loop = 0; loop + 1 < step.target_loops; ++loop)
    rows |= step.factors.back().strides[loop] == 0 ? loop_bit(loop) : 0;
  return rows;
}

class Product final : public Runner {
 public:
  Product(const ReduceStep& step, const Setting& setting)
      : step_(step),
        whole_(Span::of(step.sizes)),
        column_loop_(step.target_loops - 1),
        rows_(row_loops_of(step)),
        batch_(loop_range(0, column_loop_) & ~rows_),
        taps_(loop_range(step.target_loops, whole_.loops)),
        tiling_(step, setting.kernels, rows_),
        epilogue_(step, setting, rows_),
        second_(step, setting, rows_, tiling_.width(), whole_.points(rows_) <= 2 * tiling_.height()),
        tap_blocks_(whole_),
        tasks_(whole_) {
    const bool streams = second_.is_in_place() && std::abs(step.factors.back().strides.back()) >= kStreamFloats;
    block_count_ = tap_blocks_.fit(taps_, streams                     ? kStreamedTaps
                                          : tiling_.packed_rows() > 0 ? kPackedTaps
                                                                      : kMostTaps)
                       .count();
    share_out(setting);
    task_count_ = tasks_.count();
    const int64_t points = whole_.points(~LoopSet{0}) / task_count_ / block_count_;
    looks_ahead_ = points >= kLookaheadPoints;
    if (setting.threads > 1 && task_count_ < 8 * setting.threads) cut_chunks(points, setting.threads);
  }

  void run(const Context& context) const override {
    if (chunk_count_ == 1) {
      return context.pool.for_each(task_count_, [&](int64_t task, int thread) {
        for (int64_t block = 0; block < block_count_; ++block) {
          Pass pass = begin_pass(context, task, block, thread);
          run_rows(context, pass, pass.span, thread);
        }
      });
    }
    // A thread that is ahead takes over rows of another's task, at the price of packing that block too.
    for (int64_t block = 0; block < block_count_; ++block) {
      for (Pass& pass : passes_) pass.task = -1;
      context.pool.for_each(task_count_ * chunk_count_, [&](int64_t number, int thread) {
        Pass& pass = passes_[thread];
        if (pass.task != number / chunk_count_) pass = begin_pass(context, number / chunk_count_, block, thread);
        const Blocks chunks = chunks_of(pass.span);
        if (number % chunk_count_ < chunks.count()) run_rows(context, pass, chunks[number % chunk_count_], thread);
      });
    }
  }

  BufferId copied_constant() const override { return second_.is_prepacked() ? step_.factors.back().buffer : -1; }

 private:
  /// A task at one block of taps.
  struct alignas(64) Pass {
    int64_t task;
    int64_t block;
    Span span;
    Panels panels;
    Lookaheads ahead;
  };

  bool cells_cut(LoopSet loops) const {
    for (int loop = 0; loop < step_.target_loops; ++loop) {
      if ((loops & loop_bit(loop)) != 0 && !is_whole_in_cells(step_, loop)) return true;
    }
    return false;
  }

  /// Threads split the separate products if there are enough, or else whichever of rows and columns reads more.
  void share_out(const Setting& setting) {
    const int64_t rows = whole_.points(rows_);
    const int64_t batches = whole_.points(batch_);
    const int64_t wanted = setting.tasks_for(whole_.points(~LoopSet{0}) / 16);
    const int64_t threads = std::min<int64_t>(wanted, setting.threads);
    const int64_t block_panels = std::max<int64_t>(kBlockFloats / (tap_blocks_[0].points(taps_) * tiling_.width()), 1);
    int64_t column_parts = ceil_div(second_.panel_count(), block_panels);
    int64_t row_parts = 1;
    if (threads > 1 && batches < 4 * threads && (batches % threads != 0 || cells_cut(batch_))) {
      const bool packs = !second_.is_prepacked() && !second_.is_in_place();
      const bool even = second_.panel_count() % threads == 0 || second_.panel_count() >= 4 * threads;
      if (even && step_.sizes[column_loop_] * (packs ? 4 : 1) > rows) {
        column_parts = round_up(column_parts, threads);
      } else {
        row_parts = packs || rows < 16 * tiling_.height() * wanted ? threads : wanted;
      }
    }
    const int last_batch_loop = static_cast<int>(std::bit_width(batch_)) - 1;
    const bool small = second_.is_in_place() && block_count_ == 1 && rows <= tiling_.height();
    if (small && batches >= 4 * setting.threads && !epilogue_.varies_along(last_batch_loop)) {
      tiling_.repeat_along(last_batch_loop);
      tasks_.fit(batch_ & ~loop_bit(last_batch_loop), 1).cut(last_batch_loop, ceil_div(batches, wanted));
      return;
    }
    tasks_.fit(batch_, 1);
    tasks_.fit(rows_, ceil_div(rows, row_parts))
        .cut(column_loop_, ceil_div(second_.panel_count(), column_parts) * tiling_.width());
  }

  void cut_chunks(int64_t points, int threads) {
    // Cells at the edges of an image need many rows to fill their tiles.
    const int64_t fewest_rows = cells_cut(loop_bit(tiling_.line_loop())) ? 512 : 8 * tiling_.height();
    const Span first = tasks_[0];
    chunk_rows_ = std::max(fewest_rows, first.points(rows_) / std::clamp<int64_t>(points / kChunkPoints, 1, 8));
    for (int64_t task = 0; task < task_count_; ++task)
      chunk_count_ = std::max(chunk_count_, chunks_of(tasks_[task]).count());
    passes_.resize(threads);
  }

  Blocks chunks_of(const Span& span) const {
    return Blocks(span).fit(rows_, chunk_rows_, std::max(tiling_.packed_rows(), tiling_.height()));
  }

  Pass begin_pass(const Context& context, int64_t task, int64_t block, int thread) const {
    Pass pass{task, block, tasks_[task]};
    tap_blocks_.narrow(block, pass.span);
    pass.panels = second_.panels_for(context, pass.span, thread);
    const bool same_task = block + 1 < block_count_;
    if (!looks_ahead_ || (!same_task && task + 1 == task_count_)) return pass;
    Span next = tasks_[same_task ? task : task + 1];
    tap_blocks_.narrow(same_task ? block + 1 : 0, next);
    pass.ahead[1] = second_.lookahead_for(context, next);
    if (const int line = tiling_.line_loop(); tiling_.packed_rows() > 0)
      next.end[line] = std::min(next.end[line], next.begin[line] + tiling_.packed_rows());
    pass.ahead[2] = lookahead_of(context, step_.factors.front(), next);
    return pass;
  }

  void run_rows(const Context& context, Pass& pass, Span span, int thread) const {
    // An epilogue that runs apart wants its part of the target still in the cache; cells want rows enough to fill
    // tiles.
    Blocks parts(span);
    if (step_.cells.size() > 1) {
      parts.fit(rows_, 1024);
    } else if (const int64_t height = tiling_.height(); epilogue_.runs_apart()) {
      parts.fit(rows_, std::max<int64_t>(8192 / (span.length(column_loop_) * height), 2) * height, height);
    }
    const bool first = pass.block == 0;
    const bool last = pass.block + 1 == block_count_;
    const Finish finish = epilogue_.finish(context, span.begin, first, last);
    const Strided& a = step_.factors.front();
    TapList taps;
    Span piece;
    for (int64_t part = 0, part_count = parts.count(); part < part_count; ++part) {
      parts.narrow(part, span);
      for (const Box& cell : step_.cells) {
        if (!piece.intersect(span, cell, step_.target_loops)) continue;
        ProductTile tile{.a = context.floats(a.buffer), .finish = &finish};
        tile.taps = taps.list(piece, step_.target_loops, a.strides.data(), pass.panels.strides.data());
        if (tile.taps.count > 0 && tiling_.packed_rows() > 0) {
          tiling_.cover_packed(piece, pass.panels, pass.ahead, tile, context.tile_space(thread));
        } else if (tile.taps.count > 0 || first || last) {
          tiling_.cover(piece, pass.panels, pass.ahead, tile);
        }
      }
      if (last) epilogue_.run(context, span, thread);
    }
  }

  const ReduceStep& step_;
  Span whole_;
  int column_loop_;
  LoopSet rows_;
  LoopSet batch_;
  LoopSet taps_;
  Tiling tiling_;
  Epilogue epilogue_;
  SecondFactor second_;
  Blocks tap_blocks_;
  Blocks tasks_;
  int64_t block_count_ = 1;
  int64_t task_count_ = 1;
  bool looks_ahead_ = false;
  int64_t chunk_rows_ = 0;
  int64_t chunk_count_ = 1;           ///< The most in one task.
  mutable std::vector<Pass> passes_;  ///< What each thread has packed.
};

/// A product whose last target loop cannot give the columns, as when guards cut it, takes it for rows of one column.
class OneColumn final : public Runner {
 public:
  OneColumn(ReduceStep step, const Setting& setting) : step_(std::move(step)), product_(step_, setting) {}

  void run(const Context& context) const override { product_.run(context); }

 private:
  ReduceStep step_;
  Product product_;
};

}  // namespace

std::unique_ptr<Runner> one_column_runner(const ReduceStep& step, const Setting& setting) {
  const int last = step.target_loops - 1;
  if (!is_float32(step, setting) || step.factors.size() != 2 || step.sizes.size() >= kMaxLoops || step.sizes[last] < 4)
    return nullptr;
  if (step.factors.front().strides[last] != 0 && step.factors.back().strides[last] != 0) return nullptr;
  ReduceStep widened = step;
  const auto add_column = [&](Shape& list, int64_t entry) { list.insert(list.begin() + step.target_loops, entry); };
  ++widened.target_loops;
  add_column(widened.sizes, 1);
  if (widened.epilogue) add_column(widened.epilogue->sizes, 1);
  for (Strided* operand : operands_of(widened)) add_column(operand->strides, 1);
  for (Box& cell : widened.cells) {
    add_column(cell.begin, 0);
    add_column(cell.end, 1);
  }
  std::vector<Strided>& factors = widened.factors;
  if (factors.back().strides[last] != 0) std::swap(factors.front(), factors.back());
  return std::make_unique<OneColumn>(std::move(widened), setting);
}

std::unique_ptr<Runner> product_runner(const ReduceStep& step, const Setting& setting) {
  const int column = step.target_loops - 1;
  if (!is_float32(step, setting) || step.factors.size() != 2 || step.factors.front().strides[column] != 0)
    return nullptr;
  if (!is_whole_in_cells(step, column)) return nullptr;
  // Hardly any columns, or one row that cannot be packed for good, over contiguous taps is a few dot products.
  const bool contiguous = step.factors.front().strides.back() == 1 && step.factors.back().strides.back() == 1;
  const bool prepacks =
      setting.packed != nullptr && setting.plan.buffers[step.factors.back().buffer].storage == Storage::Constant;
  const bool is_dot = row_loops_of(step) == 0 ? step.sizes.back() >= 16 && (!prepacks || step.sizes[column] < 16)
                                              : step.sizes.back() >= 64 && step.sizes[column] < 4;
  if (contiguous && is_dot) return nullptr;
  return std::make_unique<Product>(step, setting);
}

}  // namespace regio::cpu
