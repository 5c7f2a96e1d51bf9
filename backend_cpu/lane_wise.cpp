// Reductions whose last target loop is contiguous in every factor.
#include <bit>
#include <set>

#include "backend_cpu/epilogue.hpp"
#include "backend_cpu/taps.hpp"

namespace regio::cpu {
namespace {

/// Cells pass over the same elements one after another, so a block of them should stay in the cache.
constexpr int64_t kCachedFloats = 16 << 10;
/// The loops whose results share the second factor. Without one, all but the lanes.
LoopSet sharing_loops(const ReduceStep& step) {
  LoopSet loops = 0;
  for (int loop = 0; loop + 1 < step.target_loops; ++loop)
    loops |= step.factors.size() == 1 || step.factors.back().strides[loop] == 0 ? loop_bit(loop) : 0;
  return loops;
}

LaneKernel lane_kernel_for(const ReduceStep& step, const Kernels& kernels) {
  if (step.winner) return kernels.lane_wise_winner[static_cast<int>(step.combine)];
  if (step.factors.size() == 1) return kernels.lane_wise[static_cast<int>(step.combine)];
  return step.target_loops < 2 || sharing_loops(step) != 0 ? kernels.lane_wise_shared : kernels.lane_wise[0];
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

class LaneWise final : public Runner {
 public:
  LaneWise(const ReduceStep& step, const Setting& setting)
      : step_(step),
        kernel_(lane_kernel_for(step, setting.kernels)),
        lane_loop_(step.target_loops - 1),
        rows_(sharing_loops(step) != 0 ? sharing_loops(step) : loop_range(0, lane_loop_)),
        epilogue_(step, setting, rows_),
        tap_blocks_(Span::of(step.sizes)),
        tasks_(tap_blocks_) {
    constexpr size_t kMostCellsToCut = 128;
    const Span whole = Span::of(step.sizes);
    const LoopSet target = loop_range(0, step.target_loops);
    const LoopSet taps = loop_range(step.target_loops, whole.loops);
    const int64_t lanes = step.sizes[lane_loop_];
    // Each tap of a plain sum is a stream, and the processor follows only so many.
    const int64_t fewest_taps = step.factors.size() == 1 && step.cells.size() == 1 ? 16 : 128;
    tap_blocks_.fit(taps, step.winner ? kMostTaps : std::clamp<int64_t>(kCachedFloats / lanes, fewest_taps, kMostTaps));
    const int64_t wanted = setting.tasks_for(whole.points(~LoopSet{0}) / 2);
    if (tap_blocks_.count() == 1) {
      const int64_t share =
          std::clamp(ceil_div(whole.points(target), wanted), int64_t{32}, std::max(2 * kCachedFloats, lanes));
      tasks_.fit(target, share, share < lanes ? 16 : 1);
      return;
    }
    // A long sum: loops that cells tell apart read the same elements, so one thread keeps them together.
    LoopSet separate = 0;
    for (int loop = 0; loop < lane_loop_; ++loop)
      separate |= step.factors.back().strides[loop] != 0 ? loop_bit(loop) : 0;
    const int64_t lane_parts = ceil_div(std::min<int64_t>(wanted, setting.threads), whole.points(separate));
    tasks_.fit(separate, 1).cut(lane_loop_, round_up(ceil_div(lanes, lane_parts), 16));
    if (step.factors.size() == 2 && sharing_loops(step) != 0 && step.cells.size() <= kMostCellsToCut)
      addends_ = cut_along_taps(step.cells, static_cast<int>(std::bit_width(rows_)) - 1);
  }

  void run(const Context& context) const override {
    context.pool.for_each(tasks_.count(), [&](int64_t task, int thread) { run_task(context, task, thread); });
  }

 private:
  void run_task(const Context& context, int64_t task, int thread) const {
    const Span whole = tasks_[task];
    Span span = whole;
    Span piece;
    Span no_taps = whole;
    no_taps.end[whole.loops - 1] = 0;
    const bool adds = !addends_.empty();
    if (adds) run_piece(context, no_taps, true, false);
    for (int64_t block = 0, blocks = tap_blocks_.count(); block < blocks; ++block) {
      tap_blocks_.narrow(block, span);
      for (const Box& cell : adds ? addends_ : step_.cells) {
        if (piece.intersect(span, cell, adds ? span.loops : step_.target_loops))
          run_piece(context, piece, block == 0 && !adds, block + 1 == blocks && !adds);
      }
    }
    if (adds) run_piece(context, no_taps, false, true);
    epilogue_.run(context, whole, thread);
  }

  /// The loop that a register tile spans beside the lanes: the innermost that fills one, or else the longest. -1 if
  /// none.
  int row_loop_for(const Span& piece) const {
    int best = -1;
    for (int loop = lane_loop_; loop-- > 0 && (best < 0 || piece.length(best) < 3);) {
      if ((rows_ & loop_bit(loop)) != 0 && (best < 0 || piece.length(loop) > piece.length(best))) best = loop;
    }
    return best;
  }

  void run_piece(const Context& context, const Span& piece, bool first_taps, bool last_taps) const {
    const Strided& a = step_.factors.front();
    const Strided& b = step_.factors.back();
    const int row_loop = row_loop_for(piece);
    const LoopSet outer = loop_range(0, lane_loop_) & ~(row_loop < 0 ? 0 : loop_bit(row_loop));
    TapList taps;
    LaneTile tile{.rows = 1, .columns = piece.length(lane_loop_)};
    tile.taps =
        taps.list(piece, step_.target_loops, a.strides.data(), (step_.winner ? step_.position : b).strides.data());
    if (step_.winner) tile.winners = reinterpret_cast<uint8_t*>(context.buffers[step_.winner->buffer]);
    if (row_loop >= 0) {
      tile.rows = piece.length(row_loop);
      tile.a_stride = a.strides[row_loop];
      tile.b_stride = b.strides[row_loop];
      tile.c_stride = step_.target.strides[row_loop];
    }
    Finish finish = epilogue_.finish(context, piece.begin, first_taps, last_taps);
    tile.finish = &finish;
    Point point = piece.begin;
    do {
      if (finish.bias != nullptr) finish.bias = epilogue_.bias_at(context, point);
      tile.a = context.floats(a.buffer) + offset_before_taps(a, point, step_.target_loops);
      tile.b = context.floats(b.buffer) + offset_before_taps(b, point, step_.target_loops);
      tile.c = offset_before_taps(step_.target, point, step_.target_loops);
      kernel_(tile);
    } while (piece.advance(point, outer));
  }

  const ReduceStep& step_;
  LaneKernel kernel_;
  int lane_loop_;
  LoopSet rows_;  ///< The loops that a register tile may span.
  Epilogue epilogue_;
  Blocks tap_blocks_;
  Blocks tasks_;
  std::vector<Box> addends_;  ///< If any, they replace the cells, and each adds to the target.
};

}  // namespace

std::unique_ptr<Runner> lane_wise_runner(const ReduceStep& step, const Setting& setting) {
  const int lanes = step.target_loops - 1;
  const auto contiguous = [&](const Strided& factor) { return factor.strides[lanes] == 1; };
  if (!is_float32(step, setting) || !std::ranges::all_of(step.factors, contiguous)) return nullptr;
  if (step.winner && setting.plan.buffers[step.winner->buffer].type != DType::UInt8) return nullptr;
  return lane_kernel_for(step, setting.kernels) != nullptr ? std::make_unique<LaneWise>(step, setting) : nullptr;
}

}  // namespace regio::cpu
