// Reductions whose last target loop is contiguous in every factor, or in one while the other is broadcast along it.
#include <set>

#include "backend_cpu/product/epilogue.hpp"
#include "backend_cpu/taps.hpp"

namespace regio::cpu {
namespace {

/// Cells pass over the same elements one after another, so a block of them should stay in the cache.
constexpr int64_t kCachedFloats = 16 << 10;
/// So many channels of a filter and of the lines under it stay in the first-level cache. On Zen 5, that takes a fifth
/// off a 7 x 7 x 960 layer; with 64, the calls cost more than it saves.
constexpr int64_t kCachedChannels = 128;

bool broadcasts(const ReduceStep& step) {
  return kFastPathsPart.is_built && step.factors.front().strides[step.target_loops - 1] == 0;
}

/// The kernel's `a`, which the rows of a tile do not share.
const Strided& own_factor(const ReduceStep& step) {
  return broadcasts(step) ? step.factors.back() : step.factors.front();
}
/// The kernel's `b`.
const Strided& shared_factor(const ReduceStep& step) {
  return broadcasts(step) ? step.factors.front() : step.factors.back();
}

/// The loops whose results share a factor. Without a second, all but the lanes.
LoopSet sharing_loops(const ReduceStep& step) {
  const LoopSet outer = loop_range(0, step.target_loops - 1);
  return step.factors.size() == 1 ? outer : outer & ~loops_moving(shared_factor(step));
}

LaneKernel lane_kernel_for(const ReduceStep& step, const Kernels& kernels) {
  if (step.winner) return kernels.lane_wise_winner[static_cast<int>(step.combine)];
  if (step.factors.size() == 1) return kernels.lane_wise[static_cast<int>(step.combine)];
  const bool rows_share_factor = step.target_loops < 2 || sharing_loops(step) != 0 || broadcasts(step);
  return rows_share_factor ? kernels.lane_wise_shared : kernels.lane_wise[kSumOfProducts];
}

Span largest_cell(const ReduceStep& step, LoopSet counted) {
  const auto span_of = [](const Box& cell) { return Span::of(lengths_of(cell)); };
  return span_of(
      *std::ranges::max_element(step.cells, {}, [&](const Box& cell) { return span_of(cell).points(counted); }));
}

/// How many taps to take before the sums go back to memory.
int64_t taps_per_block(const ReduceStep& step) {
  if (step.winner) return kMostTaps;
  // Each tap of a plain sum is a stream, and the processor follows only so many.
  const bool is_plain_sum = step.factors.size() == 1 && step.cells.size() == 1;
  const int64_t fewest = is_plain_sum ? 16 : 128;
  const int64_t cached = kCachedFloats / step.sizes[step.target_loops - 1];
  return std::clamp(cached, fewest, kMostTaps);
}

/// The points of the cells, cut along the last tap loop instead of `row_loop`, so that neighbours along that share a
/// tile.
std::vector<Box> cut_along_taps(const std::vector<Box>& cells, int row_loop) {
  std::set<int64_t> cuts;
  for (const Box& cell : cells) cuts.insert({cell.begin.back(), cell.end.back()});
  std::vector<Box> boxes;
  for (auto cut = cuts.begin(); std::next(cut) != cuts.end(); ++cut) {
    for (Box box : cells) {
      if (box.begin.back() > *cut || box.end.back() <= *cut) continue;
      box.begin.back() = *cut;
      box.end.back() = *std::next(cut);
      const auto before = std::ranges::find_if(boxes, [&](Box other) {
        other.begin[row_loop] = std::exchange(other.end[row_loop], box.end[row_loop]);
        return other.begin == box.begin && other.end == box.end;
      });
      if (before == boxes.end()) {
        boxes.push_back(std::move(box));
      } else {
        before->end[row_loop] = box.end[row_loop];
      }
    }
  }
  return boxes;
}

class LaneWise final : public StepRunner {
 public:
  [[gnu::cold]] LaneWise(const ReduceStep& step, const Setting& setting)
      : step_(step),
        kernel_(lane_kernel_for(step, setting.kernels)),
        lanes_(setting.kernels.lanes),
        lane_loop_(step.target_loops - 1),
        rows_(sharing_loops(step) != 0 || broadcasts(step) ? sharing_loops(step) : loop_range(0, lane_loop_)),
        epilogue_(step, setting, rows_),
        tap_blocks_(Span::of(step.sizes)),
        tasks_(tap_blocks_) {
    const Span whole = Span::of(step.sizes);
    // The cells of a band matrix each take a few of many taps.
    const LoopSet taps = loop_range(step.target_loops, whole.loops);
    const int64_t most_taps = largest_cell(step, taps).points(taps);
    if (most_taps > taps_per_block(step)) tap_blocks_.fit(taps, taps_per_block(step));
    const int64_t wanted_tasks = setting.tasks_for(whole.points(~taps) * most_taps / 2);
    if (tap_blocks_.count() == 1) {
      share_out_short_sums(whole, wanted_tasks);
    } else {
      share_out_long_sums(whole, std::min<int64_t>(wanted_tasks, setting.threads));
    }
  }

  void run(const Context& context) const override {
    context.pool.for_each(tasks_.count(), [&](int64_t task, int thread) { run_task(context, task, thread); });
  }

  std::string name() const override { return "lane-wise"; }

 private:
  /// Each task takes a stretch of the target, short enough for its cells to find it in the cache.
  void share_out_short_sums(const Span& whole, int64_t wanted_tasks) {
    const LoopSet target = loop_range(0, step_.target_loops);
    const int64_t lanes = step_.sizes[lane_loop_];
    const int64_t even_share = ceil_div(whole.points(target), wanted_tasks);
    const int64_t share = std::clamp(even_share, 2 * kLineFloats, std::max(2 * kCachedFloats, lanes));
    const bool slides_two_factors = step_.factors.size() == 2 && step_.cells.size() > 1 && !broadcasts(step_);
    if (slides_two_factors)
      tasks_.cut(lane_loop_, round_up(ceil_div(lanes, ceil_div(lanes, kCachedChannels)), 2 * kLineFloats));
    const bool cuts_lanes = share < lanes;
    tasks_.fit(target, share, cuts_lanes ? kLineFloats : 1);
  }

  /// Loops that only cells tell apart, as the taps of a filter's gradient, read the same elements. One thread keeps
  /// them together, and the threads share out the other loops and the lanes.
  void share_out_long_sums(const Span& whole, int64_t threads) {
    constexpr size_t kMostCellsToCut = 128;
    const LoopSet separate = loop_range(0, lane_loop_) & loops_moving(shared_factor(step_));
    const int64_t lane_parts = ceil_div(threads, whole.points(separate));
    tasks_.fit(separate, 1).cut(lane_loop_, round_up(ceil_div(step_.sizes[lane_loop_], lane_parts), kLineFloats));
    const bool rows_share_factor = step_.factors.size() == 2 && sharing_loops(step_) != 0;
    if (rows_share_factor && step_.cells.size() <= kMostCellsToCut)
      addends_ = cut_along_taps(step_.cells, last_loop_of(rows_));
  }

  void run_task(const Context& context, int64_t task, int thread) const {
    const Span span = tasks_[task];
    float* space = context.pack_space(thread);
    addends_.empty() ? sum_cells(context, span, space) : sum_addends(context, span, space);
    epilogue_.run(context, span, thread);
  }

  void sum_cells(const Context& context, Span span, float* space) const {
    Span piece;
    for (int64_t block = 0, blocks = tap_blocks_.count(); block < blocks; ++block) {
      tap_blocks_.narrow(block, span);
      for (const Box& cell : step_.cells) {
        if (piece.intersect(span, cell, step_.target_loops))
          run_piece(context, piece, space, block == 0, block + 1 == blocks);
      }
    }
  }

  /// Any addend may be an element's first or last, so passes without taps start and finish the sums.
  void sum_addends(const Context& context, Span span, float* space) const {
    Span no_taps = span;
    no_taps.end[span.loops - 1] = 0;
    run_piece(context, no_taps, space, true, false);
    Span piece;
    for (int64_t block = 0, blocks = tap_blocks_.count(); block < blocks; ++block) {
      tap_blocks_.narrow(block, span);
      for (const Box& addend : addends_) {
        if (piece.intersect(span, addend, span.loops)) run_piece(context, piece, space, false, false);
      }
    }
    run_piece(context, no_taps, space, false, true);
  }

  /// The loop that a register tile spans beside the lanes: the innermost that fills one, or else the longest. -1 if
  /// none.
  int row_loop_for(const Span& piece) const {
    constexpr int64_t kTileRows = 3;
    int best = -1;
    for (int loop = lane_loop_; loop-- > 0;) {
      if ((rows_ & loop_bit(loop)) == 0) continue;
      if (piece.length(loop) >= kTileRows) return loop;
      if (best < 0 || piece.length(loop) > piece.length(best)) best = loop;
    }
    return best;
  }

  void run_piece(const Context& context, const Span& piece, float* space, bool first_taps, bool last_taps) const {
    const Strided& a = own_factor(step_);
    const Strided& b = shared_factor(step_);
    const int row_loop = row_loop_for(piece);
    const LoopSet outer = loop_range(0, lane_loop_) & ~(row_loop < 0 ? 0 : loop_bit(row_loop));
    TapList taps;
    LaneTile tile{.b_lane_stride = broadcasts(step_) ? 0 : 1, .rows = 1, .columns = piece.length(lane_loop_)};
    tile.taps =
        taps.list(piece, step_.target_loops, a.strides.data(), (step_.winner ? step_.position : b).strides.data());
    if (step_.winner) tile.winners = reinterpret_cast<uint8_t*>(context.buffers[step_.winner->buffer]);
    if (row_loop >= 0) {
      tile.rows = piece.length(row_loop);
      tile.a_stride = a.strides[row_loop];
      tile.b_stride = b.strides[row_loop];
      tile.c_stride = step_.target.strides[row_loop];
    }
    // A window's gradient meets its taps backwards. With the rows taken backwards too, the kernel sees it slide.
    const bool is_backwards = tile.a_stride != 0 && tile.a_stride == -tile.taps.a_step && tile.b_stride == 0;
    const int64_t first_row = is_backwards ? tile.rows - 1 : 0;
    const int64_t first_a = first_row * tile.a_stride;
    const int64_t first_c = first_row * tile.c_stride;
    if (is_backwards) {
      tile.a_stride = -tile.a_stride;
      tile.c_stride = -tile.c_stride;
    }
    Finish finish = epilogue_.finish(context, piece.begin, first_taps, last_taps);
    tile.finish = &finish;
    Point point = piece.begin;
    do {
      if (finish.bias != nullptr) finish.bias = epilogue_.bias_at(context, point);
      tile.a = context.floats(a.buffer) + first_a + offset_before_taps(a, point, step_.target_loops);
      tile.b = context.floats(b.buffer) + offset_before_taps(b, point, step_.target_loops);
      tile.c = first_c + offset_before_taps(step_.target, point, step_.target_loops);
      broadcasts(step_) ? run_broadcast(tile, space) : kernel_(tile);
    } while (piece.advance(point, outer));
  }

  /// Hands the kernel a whole vector for each tap of `b`.
  void run_broadcast(LaneTile tile, float* space) const {
    Segment segments[kMostTaps];
    float* vector = space;
    for (int64_t i = 0; i < tile.taps.count; ++i) {
      segments[i] = {tile.taps.segments[i].a, vector - space};
      for (int64_t tap = 0; tap < tile.taps.run; ++tap, vector += lanes_)
        std::fill_n(vector, kLineFloats, tile.b[tile.taps.segments[i].b + tap * tile.taps.b_step]);
    }
    tile.b = space;
    tile.taps.segments = segments;
    tile.taps.b_step = lanes_;
    kernel_(tile);
  }

  const ReduceStep& step_;
  LaneKernel kernel_;
  int64_t lanes_;  ///< Of a vector.
  int lane_loop_;
  LoopSet rows_;  ///< The loops that a register tile may span.
  Epilogue epilogue_;
  Blocks tap_blocks_;
  Blocks tasks_;
  std::vector<Box> addends_;  ///< If any, they replace the cells, and each adds to the target.
};

/// Whether a product that broadcasts one factor would make a poor GEMM: guards cut its columns, or it has few rows to
/// a tile, and either few taps or other loops that give more rows here.
bool suits_no_gemm(const ReduceStep& step, const Setting& setting) {
  // Winograd's transforms are just quicker as a GEMM, with four rows of 64 results.
  constexpr int64_t kEnoughRows = 4;
  constexpr int64_t kTileResults = 256;
  constexpr int64_t kEnoughTaps = 16;
  const int lanes = step.target_loops - 1;
  const Strided& vectors = step.factors.back();
  const bool is_packed_once = setting.plan.buffers[vectors.buffer].storage == Storage::Constant;
  if (vectors.strides[lanes] != 1 || step.factors.size() != 2 || is_packed_once) return false;
  const Span usual = largest_cell(step, ~LoopSet{0});
  if (!is_whole_in_cells(step, lanes)) return usual.length(lanes) >= kFewestLanes;
  const int64_t gemm_rows = usual.points(loop_range(0, lanes) & ~loops_moving(vectors));
  const bool is_small_tile = gemm_rows < kEnoughRows || gemm_rows * usual.length(lanes) < kTileResults;
  const bool has_few_rows = step.cells.size() > 1 ? is_small_tile : gemm_rows == 1;
  const bool has_few_taps = usual.points(loop_range(step.target_loops, usual.loops)) < kEnoughTaps;
  return has_few_rows && (has_few_taps || usual.points(sharing_loops(step)) > gemm_rows);
}

}  // namespace

std::unique_ptr<StepRunner> lane_wise_runner(const ReduceStep& step, const Setting& setting) {
  const int lanes = step.target_loops - 1;
  const auto contiguous = [&](const Strided& factor) { return factor.strides[lanes] == 1; };
  const bool fits = broadcasts(step) ? suits_no_gemm(step, setting) : std::ranges::all_of(step.factors, contiguous);
  if (!is_float32(step, setting) || !fits) return nullptr;
  if (step.winner && setting.plan.buffers[step.winner->buffer].type != DType::UInt8) return nullptr;
  return lane_kernel_for(step, setting.kernels) != nullptr ? std::make_unique<LaneWise>(step, setting) : nullptr;
}

}  // namespace regio::cpu
