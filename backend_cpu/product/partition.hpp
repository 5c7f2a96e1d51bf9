// Cutting a product into blocks that fit the caches, and into tasks for the threads.
#pragma once

#include "backend_cpu/runner.hpp"

namespace regio::cpu {

/// The roles of a product's loops. The columns move the RHS alone, and the rows the LHS alone. The other loops of the
/// target are the batch, and the summed ones the taps.
struct GemmLoops {
  /// The last target loop gives the columns, and all that can give rows do.
  explicit GemmLoops(const ReduceStep& product);
  GemmLoops(const ReduceStep& product, LoopSet row_loops, LoopSet column_loops);

  int column_loop() const { return last_loop_of(columns); }
  /// Whether guards give the points of any of these loops different taps.
  bool cells_cut(LoopSet loops) const;

  const ReduceStep& step;
  Span whole;
  LoopSet rows;
  LoopSet columns;
  LoopSet batch;
  LoopSet taps;
};

/// What a format asks of its blocks.
struct Blocking {
  int64_t tile_rows;
  int64_t panel_columns;
  int64_t block_taps;     ///< The most. It fixes the order of additions, so it must not depend on the threads.
  int64_t block_columns;  ///< The most, in whole panels.
  /// Whether each task packs its part of a factor, so that tasks which share that part repeat the work.
  bool packs_lhs;
  bool packs_rhs;
  bool takes_runs = false;       ///< Whether a task may hold many products along the last loop of the batch.
  bool strips_pack_rhs = false;  ///< Whether each strip packs the RHS anew, so that short strips would waste time.
  int64_t pace = 16;             ///< Its multiply-adds in the time that a simple kernel takes for an element.
};

/// The loops' taps, cut into blocks of at most so many.
Blocks tap_blocks_of(const GemmLoops& loops, int64_t block_taps);

/// Cuts the target into tasks, several for each thread where that repeats no packing, so that a fast core can take over
/// from a slow one.
Blocks partition(const GemmLoops& loops, const Blocking& blocking, const Setting& setting);

}  // namespace regio::cpu
