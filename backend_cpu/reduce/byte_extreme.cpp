// Maxima and minima of bytes whose last target loop is contiguous: the pools of quantised models.
#include <cstring>

#include "backend_cpu/kernels/integer/vectors.hpp"
#include "backend_cpu/taps.hpp"

namespace regio::cpu {
namespace {

class ByteExtreme final : public StepRunner {
 public:
  ByteExtreme(const ReduceStep& step, const Setting& setting)
      : step_(step), lane_loop_(step.target_loops - 1), tasks_(Span::of(step.sizes)) {
    const Buffer& target = setting.plan.buffers[step.target.buffer];
    flip_ = (target.type == DType::Int8 ? 0x80 : 0) ^ (step.combine == Combine::Min ? 0xff : 0);
    const int64_t rows = target.size / step.sizes[lane_loop_];
    tasks_.fit(loop_range(0, lane_loop_), ceil_div(rows, setting.tasks_for(flops_of(step) / 8)));
  }

  void run(const Context& context) const override {
    context.pool.for_each(tasks_.count(), [&](int64_t task, int) {
      const Span span = tasks_[task];
      Span piece;
      for (const Box& cell : step_.cells) {
        if (piece.intersect(span, cell, step_.target_loops)) run_piece(context, piece);
      }
    });
  }

  std::string name() const override { return "byte extreme"; }

 private:
  void run_piece(const Context& context, const Span& piece) const {
    const Strided& factor = step_.factors.front();
    TapList list;
    const Taps taps = list.list(piece, step_.target_loops, factor.strides.data(), factor.strides.data());
    const int64_t last_block = step_.sizes[lane_loop_] - kByteLanes;
    Point point = piece.begin;
    do {
      const int64_t source = offset_before_taps(factor, point, step_.target_loops);
      std::byte* target = context.buffers[step_.target.buffer] + offset_of(step_.target, point);
      for (int64_t next = 0; next < last_block + kByteLanes; next += kByteLanes) {
        const int64_t column = std::min(next, last_block);
        write_as<ByteExtreme>(target + column, extreme_of(context.buffers[factor.buffer], source + column, taps));
      }
    } while (piece.advance(point, loop_range(0, lane_loop_)));
  }

  ByteVector extreme_of(const std::byte* bytes, int64_t first, const Taps& taps) const {
    const ByteVector flip = ByteVector{} + flip_;
    ByteVector best{};
    for (const Segment& segment : std::span(taps.segments, taps.count)) {
      for (int64_t tap = 0; tap < taps.run; ++tap) {
        const ByteVector x = read_as<ByteVector, ByteExtreme>(bytes + (first + segment.a + tap * taps.a_step)) ^ flip;
        best = best < x ? x : best;
      }
    }
    return best ^ flip;
  }

  const ReduceStep& step_;
  int lane_loop_;
  uint8_t flip_;  ///< The bits to flip so that the wanted extreme is the unsigned maximum.
  Blocks tasks_;
};

}  // namespace

std::unique_ptr<StepRunner> byte_extreme_runner(const ReduceStep& step, const Setting& setting) {
  const int lanes = step.target_loops - 1;
  const bool is_extreme = (step.combine == Combine::Max || step.combine == Combine::Min) && !step.winner;
  if (!is_extreme || !is_byte(setting.plan.buffers[step.target.buffer].type)) return nullptr;
  const Span whole = Span::of(step.sizes);
  const bool fills_vectors =
      step.factors.front().strides[lanes] == 1 && step.sizes[lanes] >= kByteLanes && is_whole_in_cells(step, lanes);
  const bool lists_taps = whole.points(loop_range(step.target_loops, whole.loops - 1)) <= kMostTaps;
  return fills_vectors && lists_taps ? std::make_unique<ByteExtreme>(step, setting) : nullptr;
}

}  // namespace regio::cpu
