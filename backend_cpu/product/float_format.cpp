// The GEMM in float32. It gets each block of the RHS as panels (rhs.hpp), and covers the rows of each cell with the
// micro-kernel's tiles (tiling.hpp).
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

class FloatFormat final : public GemmFormat {
 public:
  FloatFormat(const ReduceStep& step, const Setting& setting)
      : step_(step),
        loops_(step),
        tiling_(step, setting, loops_.rows),
        epilogue_(step, setting, loops_.rows),
        rhs_(loops_, setting, tiling_.width(), reads_rhs_seldom() ? Rhs::Reads::Seldom : Rhs::Reads::Often),
        takes_runs_(is_batch_of_tiles(setting.threads)),
        has_edges_(!has_all_points(step)) {
    if (takes_runs_) tiling_.repeat_along(last_loop_of(loops_.batch));
  }

  const char* name() const override { return "float32"; }
  const GemmLoops& loops() const override { return loops_; }

  Blocking blocking() const override {
    return {.tile_rows = tiling_.height(),
            .panel_columns = tiling_.width(),
            .block_taps = block_taps(),
            .block_columns = block_panels() * tiling_.width(),
            .packs_lhs = tiling_.packs_rows(),
            .packs_rhs = rhs_.packs_when_run(),
            .takes_runs = takes_runs_};
  }

  /// Cells want rows enough to fill their tiles.
  int64_t strip_rows(int64_t columns) const override {
    if (tiling_.packs_rows()) return kPackedTiles * tiling_.height();
    if (step_.cells.size() > 1) return 1024;
    return epilogue_.runs_apart() ? cached_strip_rows(columns, tiling_.height()) : INT64_MAX;
  }

  void pack_rhs(GemmPass& pass) const override { pass.panels = rhs_.panels_for(*pass.context, pass.span, pass.thread); }

  void multiply(GemmPass& pass, const Span& strip) const override {
    const Context& context = *pass.context;
    const Finish finish = epilogue_.finish(context, strip.begin, pass.has_first_taps, pass.has_last_taps);
    if (has_edges_) {
      Span piece;
      for (const Box& cell : step_.cells) {
        if (piece.intersect(strip, cell, step_.target_loops)) multiply_piece(pass, piece, finish);
      }
    } else {
      multiply_piece(pass, strip, finish);
    }
    if (pass.has_last_taps) epilogue_.run(context, strip, pass.thread);
  }

  Lookahead rhs_lookahead(const Context& context, const Span& span) const override {
    return rhs_.lookahead_for(context, span);
  }
  Lookahead lhs_lookahead(const Context& context, const Span& strip) const override {
    return lookahead_of(context, step_.factors.front(), strip);
  }
  std::vector<BufferId> bypassed_constants() const override { return rhs_.bypassed_constants(); }
  bool has_weights() const override { return rhs_.source() == Rhs::Source::Prepacked; }

 private:
  /// `piece` lies in one cell.
  void multiply_piece(GemmPass& pass, const Span& piece, const Finish& finish) const {
    const Strided& a = step_.factors.front();
    const int64_t shortest_run = tiling_.packs_rows() ? 1 : kShortestRun;
    TapList taps;
    ProductTile tile;
    tile.a = pass.context->floats(a.buffer);
    tile.finish = &finish;
    tile.taps = taps.list(piece, step_.target_loops, a.strides.data(), pass.panels.strides.data(), shortest_run);
    if (tile.taps.count > 0 && tiling_.packs_rows()) {
      tiling_.cover_packed(piece, pass, tile);
    } else if (tile.taps.count > 0 || pass.has_first_taps || pass.has_last_taps) {
      tiling_.cover(piece, pass, tile);
    }
  }

  int64_t row_count() const { return loops_.whole.points(loops_.rows); }

  /// Packing costs about a tile's pass over the RHS. One that stays in the cache is not much slower to read in place.
  bool reads_rhs_seldom() const {
    const bool stays_in_cache = loops_.whole.points(~loops_.rows) <= kBlockFloats;
    return row_count() <= (stays_in_cache ? 3 : 2) * tiling_.height();
  }

  int64_t block_taps() const {
    const bool has_far_taps = std::abs(step_.factors.back().strides.back()) >= kStreamFloats;
    if (rhs_.is_in_place() && has_far_taps) return kStreamedTaps;
    return tiling_.packs_rows() ? kPackedTaps : kMostTaps;
  }

  int64_t block_panels() const {
    // One tile of rows reads each decoded panel once, and should find it in the first-level cache.
    if (rhs_.source() == Rhs::Source::PrepackedCodes && row_count() <= tiling_.height()) return 1;
    const int64_t panel_floats = tap_blocks_of(loops_, block_taps())[0].points(loops_.taps) * tiling_.width();
    return std::max<int64_t>(kBlockFloats / panel_floats, 1);
  }

  /// Many products of one tile's height cost more to start than to compute, so a task takes a run of them.
  bool is_batch_of_tiles(int threads) const {
    const bool has_one_block = loops_.whole.points(loops_.taps) <= block_taps();
    const bool is_one_tile = rhs_.is_in_place() && has_one_block && row_count() <= tiling_.height();
    const bool are_many = loops_.whole.points(loops_.batch) >= 4 * threads;
    return is_one_tile && are_many && !epilogue_.varies_along(last_loop_of(loops_.batch));
  }

  const ReduceStep& step_;
  GemmLoops loops_;
  Tiling tiling_;
  Epilogue epilogue_;
  Rhs rhs_;
  bool takes_runs_;
  bool has_edges_;  ///< Whether guards leave out any taps.
};

}  // namespace

std::unique_ptr<GemmFormat> float_format(const ReduceStep& step, const Setting& setting) {
  return std::make_unique<FloatFormat>(step, setting);
}

}  // namespace regio::cpu
