// Integer depthwise convolutions: the columns move the first factor by one, and each has a filter of its own.
#include <cstring>

#include "backend_cpu/integer/integer_product.hpp"

namespace regio::cpu {
namespace {

class IntegerDepthwise final : public IntegerProduct {
 public:
  IntegerDepthwise(const ReduceStep& step, const Setting& setting)
      : IntegerProduct(step, setting), kernel_(setting.kernels.bytes->depthwise[is_signed_ ? 1 : 0]) {
    const int group = setting.kernels.bytes->depthwise_group;
    pack_with(setting, text("integer filters in groups of {}", group),
              [group](const WeightMatrices& weights) { return PackedFilters::pack(weights, group); });
    share_out(setting, kByteLanes, kBlockSums / kBlockColumns);
  }

  std::string name() const override { return "depthwise int8"; }

 private:
  static constexpr int64_t kBlockColumns = 256;

  /// A task's tables in its scratch.
  struct TapTables {
    uint8_t padding[kMargin + kBlockColumns + kMargin];  ///< What a tap that is guarded out reads.
    const uint8_t* taps[kMostIntegerTaps];
    int64_t steps[kMostIntegerTaps];
  };

  void run_task(const Task& task) const override {
    static_assert(sizeof(TapTables) <= sizeof task.scratch.rest);
    auto& tables = *reinterpret_cast<TapTables*>(task.scratch.rest);
    std::memset(tables.padding, task.zero_point, sizeof tables.padding);
    const PackedFilters filters(task.packing, step_.sizes[column_loop_], tap_count_);
    const int64_t first_column = task.span.begin[column_loop_];
    set_starts(task, filters.column_sums(task.matrix, first_column), task.zero_point ^ (is_signed_ ? 0x80 : 0));

    Blocks blocks(task.span);
    blocks.fit(loop_bit(column_loop_), kBlockColumns, kByteLanes);
    // The last block of columns may begin before the first column here, and needs a gap between the rows for that.
    const int64_t sums_stride = round_up(blocks.length(column_loop_), kByteLanes) + kByteLanes;
    blocks.fit(rows_, 2 * kBlockSums / sums_stride);
    Span piece;
    for (int64_t number = 0, count = blocks.count(); number < count; ++number) {
      const Span block = blocks[number];
      const int64_t column = block.begin[column_loop_];
      const DepthwiseLine line{.taps = tables.taps,
                               .steps = tables.steps,
                               .tap_pairs = (tap_count_ + 1) / 2,
                               .columns = block.length(column_loop_),
                               .last_block = step_.sizes[column_loop_] - kByteLanes - column,
                               .weights = filters.blocks(task.matrix, column),
                               .starts = task.starts() + (column - first_column),
                               .sums_stride = sums_stride};
      for (const Box& cell : step_.cells) {
        if (piece.intersect(block, cell, step_.target_loops)) sum_piece(task, tables, block, piece, line);
      }
      requantizer_.finish(task.context, block, pass_for(task, block, sums_stride), task.thread);
    }
  }

  void sum_piece(const Task& task, TapTables& tables, const Span& block, const Span& piece, DepthwiseLine line) const {
    const int line_loop = line_loop_of(piece);
    const Point pitches = row_pitches(block);
    const int64_t row_stride = line.sums_stride;
    line.pixels = rows_ == 0 ? 1 : piece.length(line_loop);
    line.sums_stride = row_stride * pitches[line_loop];
    Point point = piece.begin;
    do {
      int64_t row = 0;
      for (int loop = 0; loop < column_loop_; ++loop) row += (point[loop] - block.begin[loop]) * pitches[loop];
      line.sums = task.sums() + row * row_stride;
      list_taps(task, tables, piece, point, line_loop);
      kernel_(line);
    } while (piece.advance(point, rows_ & ~loop_bit(line_loop)));
  }

  void list_taps(const Task& task, TapTables& tables, const Span& piece, Point point, int line_loop) const {
    const Strided& factor = step_.factors.front();
    std::fill_n(tables.taps, round_up(tap_count_, 2), tables.padding + kMargin);
    std::fill_n(tables.steps, round_up(tap_count_, 2), 0);
    if (piece.points(taps_) == 0) return;
    const auto* bytes = reinterpret_cast<const uint8_t*>(task.context.buffers[factor.buffer]);
    const int last = whole_.loops - 1;
    do {
      int64_t tap = 0;
      for (int loop = step_.target_loops; loop <= last; ++loop) tap = tap * step_.sizes[loop] + point[loop];
      const uint8_t* first = bytes + offset_of(factor, point);
      for (int64_t i = 0; i < piece.length(last); ++i) {
        tables.taps[tap + i] = first + i * factor.strides[last];
        tables.steps[tap + i] = factor.strides[line_loop];
      }
    } while (piece.advance(point, taps_ & ~loop_bit(last)));
  }

  void (*kernel_)(const DepthwiseLine&);
};

}  // namespace

std::unique_ptr<StepRunner> integer_depthwise_runner(const ReduceStep& step, const Setting& setting) {
  const int column = step.target_loops - 1;
  const bool fits =
      IntegerProduct::accepts(step) && step.factors.front().strides[column] == 1 && step.sizes[column] >= kByteLanes;
  return fits ? std::make_unique<IntegerDepthwise>(step, setting) : nullptr;
}

}  // namespace regio::cpu
