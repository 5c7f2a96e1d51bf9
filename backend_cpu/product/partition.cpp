#include "backend_cpu/product/partition.hpp"

namespace regio::cpu {
namespace {

/// So many tiles of rows are worth a pass over the RHS.
constexpr int64_t kTilesPerPass = 8;

bool batch_occupies(const GemmLoops& loops, int64_t threads) {
  const int64_t products = loops.whole.points(loops.batch);
  const bool divides_evenly = products % threads == 0 && !loops.cells_cut(loops.batch);
  return products >= 4 * threads || divides_evenly;
}

/// Whether threads had better split the columns than the rows. Each then reads, or packs, all of the other factor.
bool splits_columns(const GemmLoops& loops, const Blocking& blocking, int64_t threads) {
  constexpr int64_t kPackingWeight = 4;
  const int64_t rows = loops.whole.points(loops.rows);
  const int64_t columns = loops.whole.points(loops.columns);
  // The steps around a product share out rows too, and results cost more to move between cores than weights to read.
  const bool repacks = kBuildsIntegerProducts && blocking.strips_pack_rhs;
  const int64_t ample_rows = kTilesPerPass * blocking.tile_rows * (repacks ? kPackingWeight : 1);
  if (!blocking.packs_rhs && rows >= threads * ample_rows) return false;
  const int64_t panels = ceil_div(columns, blocking.panel_columns);
  const bool divides_evenly = panels % threads == 0 || panels >= 4 * threads;
  const bool has_too_few_rows = rows <= (threads - 1) * blocking.tile_rows && panels > 1;
  const int64_t lhs_cost = rows * (blocking.packs_lhs ? kPackingWeight : 1);
  const int64_t rhs_cost = columns * (blocking.packs_rhs ? kPackingWeight : 1);
  return has_too_few_rows || (divides_evenly && rhs_cost > lhs_cost);
}

}  // namespace

GemmLoops::GemmLoops(const ReduceStep& product)
    : GemmLoops(product, loop_range(0, product.target_loops - 1) & ~loops_moving(product.factors.back()),
                loop_bit(product.target_loops - 1)) {}

GemmLoops::GemmLoops(const ReduceStep& product, LoopSet row_loops, LoopSet column_loops)
    : step(product),
      whole(Span::of(step.sizes)),
      rows(row_loops),
      columns(column_loops),
      batch(loop_range(0, step.target_loops) & ~rows & ~columns),
      taps(loop_range(step.target_loops, whole.loops)) {}

bool GemmLoops::cells_cut(LoopSet loops) const {
  for (int loop = 0; loop < step.target_loops; ++loop) {
    if ((loops & loop_bit(loop)) != 0 && !is_whole_in_cells(step, loop)) return true;
  }
  return false;
}

Blocks tap_blocks_of(const GemmLoops& loops, int64_t block_taps) {
  return Blocks(loops.whole).fit(loops.taps, block_taps);
}

Blocks partition(const GemmLoops& loops, const Blocking& blocking, const Setting& setting) {
  const int64_t wanted = setting.tasks_for(loops.whole.points(~LoopSet{0}) / blocking.pace);
  const int64_t products = loops.whole.points(loops.batch);
  Blocks tasks(loops.whole);
  if (blocking.takes_runs) {
    const int loop = last_loop_of(loops.batch);
    return tasks.fit(loops.batch & ~loop_bit(loop), 1).cut(loop, ceil_div(products, wanted));
  }
  const int64_t rows = loops.whole.points(loops.rows);
  const int64_t columns = loops.whole.points(loops.columns);
  const int64_t threads = std::min<int64_t>(wanted, setting.threads);
  // As many parts for each thread as leave each its least size, up to those that are wanted.
  const auto parts_of = [&](int64_t size, int64_t least) {
    return threads * std::clamp<int64_t>(size / (least * threads), 1, wanted / threads);
  };
  int64_t row_parts = 1;
  int64_t column_parts = ceil_div(columns, blocking.block_columns);
  if (threads > 1 && !batch_occupies(loops, threads)) {
    if (splits_columns(loops, blocking, threads)) {
      const int64_t shares = blocking.packs_lhs ? threads : parts_of(columns, 2 * blocking.panel_columns);
      column_parts = round_up(std::max(column_parts, shares), threads);
    } else {
      row_parts =
          blocking.packs_rhs || blocking.strips_pack_rhs ? threads : parts_of(rows, kTilesPerPass * blocking.tile_rows);
    }
  }
  tasks.fit(loops.batch, 1).fit(loops.rows, ceil_div(rows, row_parts));
  return tasks.fit(loops.columns, ceil_div(columns, column_parts), blocking.panel_columns);
}

}  // namespace regio::cpu
