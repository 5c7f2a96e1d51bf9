// The GEMM whose packers round both factors to 16 bits. Each row of the LHS gathers its own taps and gets its own
// scale, so no example's result depends on another's.
#include <cstring>

#include "backend_cpu/product/epilogue.hpp"
#include "backend_cpu/product/rounded_rhs.hpp"
#include "core/parts.hpp"

namespace regio::cpu {
namespace {

/// Whole tiles and whole vectors on every instruction set. Half as many stay in the first-level cache, but a transposed
/// LHS gains more from long vectors.
constexpr int64_t kStripRows = 96;
constexpr int64_t kWidestPanel = kMostTileVectors * kLineFloats;

struct RoundedScratch {
  /// One panel of the RHS as floats, where `Rhs` puts it; then rows of the LHS on their way to being transposed.
  float staged[kRoundedTaps * kWidestPanel];
  float rows[kStripRows * kRowWords];
  float row_scales[kStripRows + kWidestPanel];
  float panels[kBlockFloats];
  TakenTaps taps;
};
static_assert(sizeof(RoundedScratch) <= kPackFloats * sizeof(float));

/// The loop along which the packer of the LHS finds its vectors: the last of the taps or of the rows. -1 if neither has
/// enough elements side by side, so that rounding would cost more than it saves.
int lhs_vector_loop(const GemmLoops& loops, int64_t lanes) {
  for (const int loop : {last_loop_of(loops.taps), last_loop_of(loops.rows)}) {
    if (loop < 0 || loops.step.factors.front().strides[loop] != 1) continue;
    const auto is_long = [&](const Box& cell) { return cell.end[loop] - cell.begin[loop] >= lanes; };
    if (std::ranges::any_of(loops.step.cells, is_long)) return loop;
  }
  return -1;
}

class RoundedFormat final : public GemmFormat {
 public:
  RoundedFormat(const ReduceStep& step, const Setting& setting, int vector_loop)
      : lhs_(step.factors.front()),
        kernels_(setting.kernels),
        rounded_(*kernels_.rounded),
        loops_(step),
        line_loop_(loops_.rows != 0 ? last_loop_of(loops_.rows) : loops_.column_loop()),
        is_transposed_(vector_loop == line_loop_),
        epilogue_(step, setting, loops_.rows),
        rhs_(loops_, setting) {}

  const char* name() const override { return rounded_.name; }
  const GemmLoops& loops() const override { return loops_; }

  Blocking blocking() const override {
    return {.tile_rows = rounded_.tile_rows,
            .panel_columns = rhs_.width(),
            .block_taps = kRoundedTaps,
            .block_columns = rhs_.panel_count() * rhs_.width(),
            .packs_lhs = true,
            .packs_rhs = !rhs_.is_prepacked()};
  }

  int64_t strip_rows(int64_t columns) const override {
    if (is_transposed_) return kStripRows;
    const int64_t cached = epilogue_.runs_apart() ? cached_strip_rows(columns, rounded_.tile_rows) : kStripRows;
    return std::min(cached, kStripRows / 2);
  }

  void pack_rhs(GemmPass& pass) const override {
    RoundedScratch& scratch = scratch_of(pass);
    scratch.taps = TakenTaps(loops_, pass.span);
    pass.panels = rhs_.panels_for(pass, scratch.taps, scratch.panels);
  }

  void multiply(GemmPass& pass, const Span& strip) const override {
    const TakenTaps& taps = scratch_of(pass).taps;
    if (taps.count == 0 && !pass.has_first_taps && !pass.has_last_taps) return;
    Span piece;
    for (const Box& cell : loops_.step.cells) {
      if (piece.intersect(strip, cell, loops_.step.target_loops)) round_piece(pass, strip, piece, taps);
    }
    cover(pass, strip, taps.word_count);
    if (pass.has_last_taps) epilogue_.run(*pass.context, strip, pass.thread);
  }

  Lookahead rhs_lookahead(const Context& context, const Span& span) const override {
    return rhs_.lookahead_for(context, span);
  }
  Lookahead lhs_lookahead(const Context& context, const Span& strip) const override {
    return lookahead_of(context, lhs_, strip);
  }
  std::vector<BufferId> bypassed_constants() const override { return rhs_.bypassed_constants(); }
  bool has_weights() const override { return rhs_.is_prepacked(); }

 private:
  static RoundedScratch& scratch_of(const GemmPass& pass) {
    return *reinterpret_cast<RoundedScratch*>(pass.context->pack_space(pass.thread));
  }

  /// Visits each line of `piece`, with its first point and the number of that among the rows of `strip`.
  template <class Visit>
  void for_each_line(const Span& strip, const Span& piece, const Visit& visit) const {
    Point point = piece.begin;
    do {
      int64_t row = 0;
      for (int loop = 0; loop < loops_.column_loop(); ++loop)
        row = row * strip.length(loop) + point[loop] - strip.begin[loop];
      visit(point, row);
    } while (piece.advance(point, loops_.rows & ~loop_bit(line_loop_)));
  }

  int64_t line_length(const Span& span) const { return loops_.rows != 0 ? span.length(line_loop_) : 1; }

  /// Rounds rows that share their taps.
  void round_piece(const GemmPass& pass, const Span& strip, const Span& piece, const TakenTaps& taps) const {
    RoundedScratch& scratch = scratch_of(pass);
    const int64_t length = line_length(piece);
    const auto source_at = [&](const Point& point) {
      return pass.context->floats(lhs_.buffer) + offset_before_taps(lhs_, point, loops_.step.target_loops);
    };
    if (is_transposed_) {
      int64_t offsets[kRoundedTaps];
      taps.list_each(piece, lhs_.strides.data(), offsets);
      return for_each_line(strip, piece, [&](const Point& point, int64_t row) {
        round_transposed({source_at(point), offsets, taps.word_count, length}, row, scratch);
      });
    }
    TapList segments;
    const Taps own = taps.list(piece, lhs_.strides.data(), segments);
    const bool has_gaps = own.count * own.run < 2 * taps.word_count;
    for_each_line(strip, piece, [&](const Point& point, int64_t row) {
      float* words = scratch.rows + row * kRowWords;
      for (int64_t r = 0; has_gaps && r < length; ++r)
        std::memset(words + r * kRowWords, 0, taps.word_count * sizeof(float));
      rounded_.round_rows({source_at(point), lhs_.strides[line_loop_], length, own, words, scratch.row_scales + row});
    });
  }

  /// Rows that lie side by side are rounded as columns are, and their words then transposed.
  void round_transposed(ColumnsToRound line, int64_t row, RoundedScratch& scratch) const {
    float scales[kWidestPanel];
    line.words = scratch.staged;
    line.scales = scales;
    for (int64_t left = line.columns; left > 0; left -= line.columns, row += line.columns) {
      line.columns = std::min(left, rhs_.width());
      rounded_.round_columns(line);
      std::copy_n(scales, line.columns, scratch.row_scales + row);
      kernels_.transpose({line.words, round_up(line.columns, kernels_.lanes), scratch.rows + row * kRowWords, kRowWords,
                          line.columns, line.word_count});
      line.source += line.columns;
    }
  }

  /// Takes tiles of nearly equal height across the panels.
  void cover(GemmPass& pass, const Span& strip, int64_t word_count) const {
    const RoundedScratch& scratch = scratch_of(pass);
    const Strided& target = loops_.step.target;
    int64_t c_rows[kStripRows];
    for_each_line(strip, strip, [&](const Point& point, int64_t row) {
      const int64_t first = offset_before_taps(target, point, loops_.step.target_loops);
      for (int64_t r = 0, length = line_length(strip); r < length; ++r)
        c_rows[row + r] = first + r * target.strides[line_loop_];
    });
    const Finish finish = epilogue_.finish(*pass.context, strip.begin, pass.has_first_taps, pass.has_last_taps);
    const int64_t rows = strip.points(loops_.rows);
    const int64_t columns = strip.points(loops_.columns);
    const int64_t width = rhs_.width();
    const int lane_bits = std::countr_zero(static_cast<uint64_t>(kernels_.lanes));
    RoundedTile tile{.word_count = word_count, .finish = &finish};
    for (int64_t row = 0, tiles = ceil_div(rows, rounded_.tile_rows); tiles > 0; --tiles) {
      const int64_t height = ceil_div(rows - row, tiles);
      tile.rows = scratch.rows + row * kRowWords;
      tile.row_scales = scratch.row_scales + row;
      tile.c_rows = c_rows + row;
      tile.column_scales = pass.panels.data;
      for (tile.column = 0; tile.column < columns; tile.column += width) {
        tile.columns = std::min(width, columns - tile.column);
        tile.panel = tile.column_scales + width;
        tile.lookahead = most_urgent(pass.ahead);
        rounded_.tile[(tile.columns + kernels_.lanes - 1) >> lane_bits][height](tile);
        tile.column_scales += pass.panels.panel_stride;
      }
      row += height;
    }
  }

  const Strided& lhs_;
  const Kernels& kernels_;
  const RoundedKernels& rounded_;
  GemmLoops loops_;
  int line_loop_;  ///< The last of the row loops.
  bool is_transposed_;
  Epilogue epilogue_;
  RoundedRhs rhs_;
};

}  // namespace

std::unique_ptr<GemmFormat> rounded_format(const ReduceStep& step, const Setting& setting) {
  if (!kMixedPart.is_built || step.precision != Precision::Mixed || setting.kernels.rounded == nullptr) return nullptr;
  const GemmLoops loops(step);
  const int vector_loop = lhs_vector_loop(loops, setting.kernels.lanes);
  if (vector_loop < 0) return nullptr;
  auto format = std::make_unique<RoundedFormat>(step, setting, vector_loop);
  // The pass counts on a weight being rounded once, which a budget may forbid.
  constexpr int64_t kFewestRowsToRepayRounding = 16;
  if (!format->has_weights() && loops.whole.points(loops.rows) < kFewestRowsToRepayRounding) return nullptr;
  return format;
}

}  // namespace regio::cpu
