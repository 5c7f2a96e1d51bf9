// Reductions whose last target loop is contiguous in every factor.
#include "backend_cpu/epilogue.hpp"
#include "backend_cpu/taps.hpp"

namespace regio::cpu {
namespace {

/// Cells pass over the same elements one after another, so a block of them should stay in the cache.
constexpr int64_t kCachedFloats = 16 << 10;

/// The loop that a register tile spans beside the lanes: the innermost that is long enough to fill one. -1 if none.
int lane_row_loop(const ReduceStep& step) {
  for (int loop = step.target_loops - 1; loop-- > 0;) {
    if (step.sizes[loop] >= 4) return loop;
  }
  return step.target_loops - 2;
}

LaneKernel lane_kernel_for(const ReduceStep& step, const Kernels& kernels) {
  if (step.winner) return kernels.lane_wise_winner[static_cast<int>(step.combine)];
  if (step.factors.size() == 1) return kernels.lane_wise[static_cast<int>(step.combine)];
  const bool shared = step.target_loops < 2 || step.factors.back().strides[lane_row_loop(step)] == 0;
  return shared ? kernels.lane_wise_shared : kernels.lane_wise[0];
}

class LaneWise final : public Runner {
 public:
  LaneWise(const ReduceStep& step, const Setting& setting)
      : step_(step),
        kernel_(lane_kernel_for(step, setting.kernels)),
        lane_loop_(step.target_loops - 1),
        row_loop_(lane_row_loop(step)),
        epilogue_(step, setting, row_loop_ >= 0 ? loop_bit(row_loop_) : 0),
        tap_blocks_(Span::of(step.sizes)),
        tasks_(tap_blocks_) {
    const Span whole = Span::of(step.sizes);
    const LoopSet target = loop_range(0, step.target_loops);
    const int64_t lanes = step.sizes[lane_loop_];
    tap_blocks_.fit(loop_range(step.target_loops, whole.loops),
                    step.winner ? kMostTaps : std::clamp<int64_t>(kCachedFloats / lanes, 64, kMostTaps));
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
  }

  void run(const Context& context) const override {
    context.pool.for_each(tasks_.count(), [&](int64_t task, int thread) {
      Span span = tasks_[task];
      Span piece;
      for (int64_t block = 0, blocks = tap_blocks_.count(); block < blocks; ++block) {
        tap_blocks_.narrow(block, span);
        for (const Box& cell : step_.cells) {
          if (piece.intersect(span, cell, step_.target_loops))
            run_piece(context, piece, block == 0, block + 1 == blocks);
        }
      }
      epilogue_.run(context, span, thread);
    });
  }

 private:
  void run_piece(const Context& context, const Span& piece, bool first_taps, bool last_taps) const {
    const Strided& a = step_.factors.front();
    const Strided& b = step_.factors.back();
    const int row_loop = row_loop_;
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
    Point point = piece.begin;
    do {
      const Finish finish = epilogue_.finish(context, point, first_taps, last_taps);
      tile.finish = &finish;
      tile.a = context.floats(a.buffer) + offset_before_taps(a, point, step_.target_loops);
      tile.b = context.floats(b.buffer) + offset_before_taps(b, point, step_.target_loops);
      tile.c = offset_before_taps(step_.target, point, step_.target_loops);
      kernel_(tile);
    } while (piece.advance(point, loop_range(0, lane_loop_) & ~(row_loop < 0 ? 0 : loop_bit(row_loop))));
  }

  const ReduceStep& step_;
  LaneKernel kernel_;
  int lane_loop_;
  int row_loop_;
  Epilogue epilogue_;
  Blocks tap_blocks_;
  Blocks tasks_;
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
