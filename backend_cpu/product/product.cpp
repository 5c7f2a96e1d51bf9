// The float GEMM: every matrix product and dense convolution. The last target loop gives the columns, and moves the
// RHS alone. Loops that move the LHS alone give the rows, those that move both are the batch, and the summed loops are
// the taps. A task is some rows and columns; it takes one block of taps at a time, gets that block of the RHS as
// panels (rhs.hpp), and covers its rows with the micro-kernel's tiles (tiling.hpp).
#include <bit>

#include "backend_cpu/product/epilogue.hpp"
#include "backend_cpu/product/tiling.hpp"
#include "backend_cpu/taps.hpp"

namespace regio::cpu {
namespace {

/// A packed LHS goes with fewer taps, so that more panels share its cost.
constexpr int64_t kPackedTaps = 256;
/// Where the RHS is read in place, each tap of this many floats is a stream, and the processor follows only
/// so many.
constexpr int64_t kStreamFloats = 512;
constexpr int64_t kStreamedTaps = 24;
/// A loop over fewer taps, as along a window over an image's planes, costs more than a list of them.
constexpr int64_t kShortestRun = 4;
/// A block of the RHS stays in the second-level cache while all rows pass over it.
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

class Gemm final : public StepRunner {
 public:
  Gemm(const ReduceStep& step, const Setting& setting)
      : step_(step),
        whole_(Span::of(step.sizes)),
        column_loop_(step.target_loops - 1),
        rows_(row_loops_of(step)),
        batch_(loop_range(0, column_loop_) & ~rows_),
        taps_(loop_range(step.target_loops, whole_.loops)),
        tiling_(step, setting, rows_),
        epilogue_(step, setting, rows_),
        rhs_(step, setting, rows_, tiling_.width(), reads_rhs_seldom()),
        tap_blocks_(whole_),
        tasks_(whole_) {
    block_count_ = tap_blocks_.fit(taps_, taps_per_block()).count();
    share_out(setting);
    task_count_ = tasks_.count();
    const int64_t points = whole_.points(~LoopSet{0}) / task_count_ / block_count_;
    looks_ahead_ = points >= kLookaheadPoints;
    const bool has_few_tasks = setting.threads > 1 && task_count_ < 8 * setting.threads;
    if (has_few_tasks) cut_chunks(points, setting.threads);
    const bool is_one_pass = task_count_ == 1 && block_count_ == 1 && rhs_.source() == Rhs::Source::Prepacked;
    const bool has_all_taps =
        std::ranges::all_of(step.cells, [&](const Box& cell) { return lengths_of(cell) == step.sizes; });
    if (is_one_pass && has_all_taps && whole_.points(rows_) <= tiling_.height())
      only_panels_ = rhs_.prepacked_panels(whole_);
  }

  void run(const Context& context) const override {
    if (only_panels_) return run_one_tile_row(context, *only_panels_);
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

  std::vector<BufferId> bypassed_constants() const override {
    if (rhs_.reads_buffer()) return {};
    return {step_.factors.back().buffer};
  }

  bool has_weights() const override { return rhs_.source() == Rhs::Source::Prepacked; }
  Lookahead first_weights(const Context& context, int thread) const override {
    Span first = tasks_[context.pool.first_task(task_count_, thread)];
    tap_blocks_.narrow(0, first);
    return rhs_.lookahead_for(context, first);
  }

  std::string name() const override { return "gemm float32"; }

 private:
  /// A task at one block of taps.
  struct alignas(64) Pass {
    int64_t task;
    int64_t block;
    Span span;
    Panels panels;
    Lookaheads ahead;
  };

  /// Packing costs about a tile's pass over the RHS. One that stays in the cache is not much slower to read in place.
  bool reads_rhs_seldom() const {
    const bool stays_in_cache = whole_.points(~rows_) <= kBlockFloats;
    return whole_.points(rows_) <= (stays_in_cache ? 3 : 2) * tiling_.height();
  }

  bool cells_cut(LoopSet loops) const {
    for (int loop = 0; loop < step_.target_loops; ++loop) {
      if ((loops & loop_bit(loop)) != 0 && !is_whole_in_cells(step_, loop)) return true;
    }
    return false;
  }

  int64_t taps_per_block() const {
    const bool has_far_taps = std::abs(step_.factors.back().strides.back()) >= kStreamFloats;
    if (rhs_.is_in_place() && has_far_taps) return kStreamedTaps;
    return tiling_.packed_rows() > 0 ? kPackedTaps : kMostTaps;
  }

  /// How many panels of the RHS a task takes.
  int64_t panels_per_block() const {
    // One tile of rows reads each decoded panel once, and should find it in the first-level cache.
    if (rhs_.source() == Rhs::Source::PrepackedCodes && whole_.points(rows_) <= tiling_.height()) return 1;
    const int64_t panel_floats = tap_blocks_[0].points(taps_) * tiling_.width();
    return std::max<int64_t>(kBlockFloats / panel_floats, 1);
  }

  bool batch_occupies(int64_t threads) const {
    const int64_t products = whole_.points(batch_);
    const bool divides_evenly = products % threads == 0 && !cells_cut(batch_);
    return products >= 4 * threads || divides_evenly;
  }

  /// Whether threads had better split the columns than the rows. Each then reads all of the other factor.
  bool splits_columns(int64_t threads) const {
    constexpr int64_t kPackingWeight = 4;
    const bool divides_evenly = rhs_.panel_count() % threads == 0 || rhs_.panel_count() >= 4 * threads;
    const int64_t rhs_cost = step_.sizes[column_loop_] * (rhs_.packs_when_run() ? kPackingWeight : 1);
    return divides_evenly && rhs_cost > whole_.points(rows_);
  }

  /// Many products of one tile's height cost more to start than to compute, so a task takes a run of them.
  bool is_batch_of_tiles(int threads) const {
    const bool is_one_tile = rhs_.is_in_place() && block_count_ == 1 && whole_.points(rows_) <= tiling_.height();
    return is_one_tile && whole_.points(batch_) >= 4 * threads && !epilogue_.varies_along(last_batch_loop());
  }

  int last_batch_loop() const { return static_cast<int>(std::bit_width(batch_)) - 1; }

  /// Cuts the target into tasks. Threads split the batch if it is large enough, or else the rows or the columns.
  void share_out(const Setting& setting) {
    const int64_t wanted = setting.tasks_for(whole_.points(~LoopSet{0}) / 16);
    if (is_batch_of_tiles(setting.threads)) {
      const int loop = last_batch_loop();
      tiling_.repeat_along(loop);
      tasks_.fit(batch_ & ~loop_bit(loop), 1).cut(loop, ceil_div(whole_.points(batch_), wanted));
      return;
    }
    const int64_t rows = whole_.points(rows_);
    const int64_t threads = std::min<int64_t>(wanted, setting.threads);
    int64_t column_parts = ceil_div(rhs_.panel_count(), panels_per_block());
    int64_t row_parts = 1;
    if (threads > 1 && !batch_occupies(threads)) {
      const bool has_rows_to_spare = !rhs_.packs_when_run() && rows >= 16 * tiling_.height() * wanted;
      if (splits_columns(threads)) {
        column_parts = round_up(column_parts, threads);
      } else {
        row_parts = has_rows_to_spare ? wanted : threads;
      }
    }
    tasks_.fit(batch_, 1).fit(rows_, ceil_div(rows, row_parts));
    tasks_.cut(column_loop_, ceil_div(rhs_.panel_count(), column_parts) * tiling_.width());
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
    pass.panels = rhs_.panels_for(context, pass.span, thread);
    const bool same_task = block + 1 < block_count_;
    if (!looks_ahead_) return pass;
    if (!same_task && (task + 1 == task_count_ || task + 1 == context.pool.first_task(task_count_, thread + 1))) {
      if (context.next_product != nullptr) pass.ahead[1] = context.next_product->first_weights(context, thread);
      return pass;
    }
    Span next = tasks_[same_task ? task : task + 1];
    tap_blocks_.narrow(same_task ? block + 1 : 0, next);
    pass.ahead[1] = rhs_.lookahead_for(context, next);
    if (const int line = tiling_.line_loop(); tiling_.packed_rows() > 0)
      next.end[line] = std::min(next.end[line], next.begin[line] + tiling_.packed_rows());
    pass.ahead[2] = lookahead_of(context, step_.factors.front(), next);
    return pass;
  }

  /// As in a turn of a recurrent layer, where setting up blocks would take a tenth of the time.
  void run_one_tile_row(const Context& context, Panels panels) const {
    panels.from_last = context.is_odd_turn;  // each turn starts where the one before it ended
    const Finish finish = epilogue_.finish(context, whole_.begin, true, true);
    const Strided& a = step_.factors.front();
    TapList taps;
    Lookaheads ahead;
    for (Lookahead& each : ahead) each.left = 0;  // cheaper in each turn than zeroing them whole
    ProductTile tile;
    tile.a = context.floats(a.buffer);
    tile.finish = &finish;
    tile.taps = taps.list(whole_, step_.target_loops, a.strides.data(), panels.strides.data());
    tiling_.cover(whole_, panels, ahead, tile);
    epilogue_.run(context, whole_, 0);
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
        const int64_t shortest_run = tiling_.packed_rows() > 0 ? 1 : kShortestRun;
        tile.taps = taps.list(piece, step_.target_loops, a.strides.data(), pass.panels.strides.data(), shortest_run);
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
  Rhs rhs_;
  Blocks tap_blocks_;
  Blocks tasks_;
  std::optional<Panels> only_panels_;  ///< If the product is one row of tiles over a prepacked RHS.
  int64_t block_count_ = 1;
  int64_t task_count_ = 1;
  bool looks_ahead_ = false;
  int64_t chunk_rows_ = 0;
  int64_t chunk_count_ = 1;           ///< The most in one task.
  mutable std::vector<Pass> passes_;  ///< What each thread has packed.
};

/// A product whose last target loop cannot give the columns, as when guards cut it, takes it for rows of one column.
class OneColumn final : public StepRunner {
 public:
  OneColumn(ReduceStep step, const Setting& setting) : step_(std::move(step)), product_(step_, setting) {}

  void run(const Context& context) const override { product_.run(context); }
  std::vector<BufferId> bypassed_constants() const override { return product_.bypassed_constants(); }

  std::string name() const override { return product_.name() + " of one column"; }

 private:
  ReduceStep step_;
  Gemm product_;
};

/// Whether the dot kernel is quicker, which needs contiguous taps and no packing.
bool is_few_dot_products(const ReduceStep& step, const Setting& setting) {
  const Buffer& rhs = setting.plan.buffers[step.factors.back().buffer];
  const bool has_contiguous_taps = step.factors.front().strides.back() == 1 && step.factors.back().strides.back() == 1;
  if (!has_contiguous_taps || kept_encoding(rhs) != nullptr) return false;
  const int64_t taps = step.sizes.back();
  const int64_t columns = step.sizes[step.target_loops - 1];
  if (row_loops_of(step) != 0) return taps >= 64 && columns < 4;
  // One row would not repay a packing that each run makes anew.
  const bool is_packed_once =
      rhs.storage == Storage::Constant && setting.weights.affords(rhs.size * int64_t{sizeof(float)});
  return taps >= 16 && (!is_packed_once || columns < 16);
}

}  // namespace

std::unique_ptr<StepRunner> one_column_runner(const ReduceStep& step, const Setting& setting) {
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

std::unique_ptr<StepRunner> product_runner(const ReduceStep& step, const Setting& setting) {
  const int column = step.target_loops - 1;
  if (!is_float32(step, setting) || step.factors.size() != 2 || step.factors.front().strides[column] != 0)
    return nullptr;
  if (!is_whole_in_cells(step, column)) return nullptr;
  return is_few_dot_products(step, setting) ? nullptr : std::make_unique<Gemm>(step, setting);
}

}  // namespace regio::cpu
