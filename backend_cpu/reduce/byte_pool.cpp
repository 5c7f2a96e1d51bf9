// Maxima, minima and sums of bytes whose last target loop is contiguous: the pools of quantised models.
#include "backend_cpu/kernels/integer/vectors.hpp"
#include "backend_cpu/product/epilogue.hpp"
#include "backend_cpu/taps.hpp"

namespace regio::cpu {
namespace {

class BytePool final : public StepRunner {
 public:
  BytePool(const ReduceStep& step, const Setting& setting)
      : step_(step),
        lane_loop_(step.target_loops - 1),
        epilogue_(step, setting, std::nullopt),
        tasks_(Span::of(step.sizes)) {
    const bool is_signed = setting.plan.buffers[step.factors.front().buffer].type == DType::Int8;
    flip_ = (is_signed ? 0x80 : 0) ^ (step.combine == Combine::Min ? 0xff : 0);
    const int64_t rows = setting.plan.buffers[step.target.buffer].size / step.sizes[lane_loop_];
    tasks_.fit(loop_range(0, lane_loop_), ceil_div(rows, setting.tasks_for(flops_of(step) / 8)));
  }

  void run(const Context& context) const override {
    context.pool.for_each(tasks_.count(), [&](int64_t task, int thread) {
      const Span span = tasks_[task];
      Span piece;
      for (const Box& cell : step_.cells) {
        if (piece.intersect(span, cell, step_.target_loops)) run_piece(context, piece);
      }
      epilogue_.run(context, span, thread);
    });
  }

  std::string name() const override { return "byte pool"; }

 private:
  /// What one point of the outer target loops reads.
  struct Window {
    const std::byte* bytes;
    int64_t offset;
    Taps taps;
  };

  void run_piece(const Context& context, const Span& piece) const {
    const Strided& factor = step_.factors.front();
    TapList list;
    const Taps taps = list.list(piece, step_.target_loops, factor.strides.data(), factor.strides.data());
    const int64_t columns = step_.sizes[lane_loop_];
    Point point = piece.begin;
    do {
      const Window window{context.buffers[factor.buffer], offset_before_taps(factor, point, step_.target_loops), taps};
      const int64_t target = offset_of(step_.target, point);
      // Blocks of a cache line, if the columns fill one. The last overlaps the one before it.
      const auto pool_by = [&]<int kVectors>() {
        const int64_t last = columns - kVectors * kByteLanes;
        for (int64_t next = 0; next < columns; next += kVectors * kByteLanes) {
          const int64_t column = std::min(next, last);
          step_.combine == Combine::Sum
              ? sum<kVectors>(window, column, context.floats(step_.target.buffer) + target + column)
              : extreme<kVectors>(window, column, context.buffers[step_.target.buffer] + target + column);
        }
      };
      columns >= 4 * kByteLanes ? pool_by.template operator()<4>() : pool_by.template operator()<1>();
    } while (piece.advance(point, loop_range(0, lane_loop_)));
  }

  template <int kVectors>
  void extreme(const Window& window, int64_t column, std::byte* result) const {
    const ByteVector flip = ByteVector{} + flip_;
    ByteVector best[kVectors] = {};
    for (const Segment& segment : std::span(window.taps.segments, window.taps.count)) {
      const std::byte* from = window.bytes + (window.offset + segment.a + column);
      for (int64_t tap = 0; tap < window.taps.run; ++tap) {
        REGIO_UNROLL for (int v = 0; v < kVectors; ++v) {
          const ByteVector x = read_as<ByteVector, BytePool>(from + tap * window.taps.a_step + v * kByteLanes) ^ flip;
          best[v] = best[v] < x ? x : best[v];
        }
      }
    }
    REGIO_UNROLL for (int v = 0; v < kVectors; ++v) write_as<BytePool>(result + v * kByteLanes, best[v] ^ flip);
  }

  /// Adds the even and the odd columns in 16 bits, as many taps at a time as those hold.
  template <int kVectors>
  void sum(const Window& window, int64_t column, float* result) const {
    using Words = uint16_t __attribute__((vector_size(kByteLanes)));
    constexpr int64_t kMostWordTaps = UINT16_MAX / UINT8_MAX;
    const ByteVector flip = ByteVector{} + flip_;
    int32_t totals[kVectors][2][kByteLanes / 2] = {};
    for (const Segment& segment : std::span(window.taps.segments, window.taps.count)) {
      const std::byte* from = window.bytes + (window.offset + segment.a + column);
      for (int64_t tap = 0; tap < window.taps.run;) {
        Words sums[kVectors][2] = {};
        for (const int64_t end = std::min(tap + kMostWordTaps, window.taps.run); tap < end; ++tap) {
          REGIO_UNROLL for (int v = 0; v < kVectors; ++v) {
            const auto x =
                Words(read_as<ByteVector, BytePool>(from + tap * window.taps.a_step + v * kByteLanes) ^ flip);
            sums[v][0] += x & UINT8_MAX;
            sums[v][1] += x >> 8;
          }
        }
        REGIO_UNROLL for (int i = 0; i < 2 * kVectors; ++i) {
          const Words each = sums[i / 2][i % 2];
          for (int j = 0; j < kByteLanes / 2; ++j) totals[i / 2][i % 2][j] += each[j];
        }
      }
    }
    const auto excess = static_cast<int32_t>(flip_ * window.taps.count * window.taps.run);
    for (int v = 0; v < kVectors; ++v) {
      for (int j = 0; j < kByteLanes / 2; ++j) {
        result[v * kByteLanes + 2 * j] = static_cast<float>(totals[v][0][j] - excess);
        result[v * kByteLanes + 2 * j + 1] = static_cast<float>(totals[v][1][j] - excess);
      }
    }
  }

  const ReduceStep& step_;
  int lane_loop_;
  uint8_t flip_;  ///< The bits to flip so that the bytes are unsigned, and a wanted extreme is their maximum.
  Epilogue epilogue_;
  Blocks tasks_;
};

}  // namespace

std::unique_ptr<StepRunner> byte_pool_runner(const ReduceStep& step, const Setting& setting) {
  const auto type_of = [&](const Strided& operand) { return setting.plan.buffers[operand.buffer].type; };
  const bool is_extreme = (step.combine == Combine::Max || step.combine == Combine::Min) && !step.winner;
  const bool is_sum =
      step.combine == Combine::Sum && step.factors.size() == 1 && type_of(step.target) == DType::Float32;
  if (!is_byte(type_of(step.factors.front())) || (!is_extreme && !is_sum)) return nullptr;
  const int lanes = step.target_loops - 1;
  const Span whole = Span::of(step.sizes);
  const bool fills_vectors =
      step.factors.front().strides[lanes] == 1 && step.sizes[lanes] >= kByteLanes && is_whole_in_cells(step, lanes);
  const bool lists_taps = whole.points(loop_range(step.target_loops, whole.loops - 1)) <= kMostTaps;
  return fills_vectors && lists_taps ? std::make_unique<BytePool>(step, setting) : nullptr;
}

}  // namespace regio::cpu
