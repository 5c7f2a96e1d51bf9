// Products whose RHS is a row of 4-bit codes for each column. The codes are read where they lie and never become
// floats in memory: a few rows stream them through a dot kernel, and many rows that may be rounded to 8 bits take an
// integer GEMM. What is left goes to the float GEMM, whose packer decodes.
#include <bit>
#include <utility>

#include "backend_cpu/product/epilogue.hpp"
#include "backend_cpu/product/gemm.hpp"
#include "backend_cpu/weight_decoder.hpp"

namespace regio::cpu {
namespace {

/// So that a panel, and the rows of a tile, fit a thread's scratch memory.
constexpr int64_t kMostNibbleTaps = 16 << 10;
/// Up to these many rows, a dot product for each is quicker than packing panels (Zen 3).
constexpr int64_t kMostExactDotRows = 5;
constexpr int64_t kMostRoundedDotRows = 2;
/// The prepared rows of a strip stay in the second-level cache while all its panels pass over them.
constexpr int64_t kPreparedFloats = 64 << 10;
/// The codes that stay in that cache for each of a few rows.
constexpr int64_t kStripCodes = 512 << 10;
/// Threads share the columns in multiples of any panel's width.
constexpr int64_t kColumnGranule = 16;

/// Hands out consecutive parts of a thread's scratch memory, each aligned to a cache line.
class ScratchCursor {
 public:
  explicit ScratchCursor(float* start) : next_(start) {}
  float* take(int64_t floats) { return std::exchange(next_, next_ + round_up(floats, 16)); }

 private:
  float* next_;
};

class NibbleFormat final : public GemmFormat {
 public:
  /// The target's loops before `first_column_loop` give the rows.
  NibbleFormat(const ReduceStep& step, const Setting& setting, const Encoding& encoding, int first_column_loop)
      : step_(step),
        kernels_(setting.kernels),
        decoder_(encoding, setting.kernels),
        dot_(encoding.may_round_activations ? kernels_.nibbles->rounded_dot : kernels_.nibbles->exact_dot),
        epilogue_(step, setting, std::nullopt),
        loops_(step, loop_range(0, first_column_loop), loop_range(first_column_loop, step.target_loops)),
        groups_(ceil_div(step.sizes.back(), kGroupTaps)),
        row_floats_(round_up(groups_, 2) * dot_.floats_per_group),
        packs_panels_(encoding.may_round_activations && loops_.whole.points(loops_.rows) > kMostRoundedDotRows) {
    if (encoding.zero_points.size() == 1) common_zero_point_ = encoding.zero_points.to_vector<float>().front();
  }

  const char* name() const override { return "4-bit"; }
  const GemmLoops& loops() const override { return loops_; }
  std::vector<BufferId> bypassed_constants() const override { return {step_.factors.back().buffer}; }

  Blocking blocking() const override {
    return {.tile_rows = tile_rows(),
            .panel_columns = kColumnGranule,
            .block_taps = kMostNibbleTaps,
            .block_columns = round_up(loops_.whole.points(loops_.columns), kColumnGranule),
            .packs_lhs = true,
            .strips_pack_rhs = true,
            .pace = 4};
  }

  int64_t strip_rows(int64_t /*columns*/) const override {
    return std::max<int64_t>(kPreparedFloats / row_floats_ / tile_rows(), 1) * tile_rows();
  }

  /// A packed block would be larger than the codes, so each strip packs one panel at a time, in the first-level cache.
  void pack_rhs(GemmPass& /*pass*/) const override {}

  void multiply(GemmPass& pass, const Span& span) const override {
    const Context& context = *pass.context;
    const int thread = pass.thread;
    float* prepared = context.tile_space(thread);
    prepare_rows(context, span, prepared);
    const int64_t rows = span.points(loops_.rows);
    const int64_t columns = span.points(loops_.columns);
    const int64_t first_column = offset_of(step_.factors.back(), span.begin) / decoder_.encoding().columns;
    float* out = context.floats(step_.target.buffer) + offset_of(step_.target, span.begin);
    const int64_t width = packs_panels_ ? 2 * kernels_.nibbles->lanes : kStripCodes / decoder_.encoding().columns;
    for (int64_t column = 0; column < columns; column += width) {
      ScratchCursor scratch(context.pack_space(thread));
      const NibbleColumns some = columns_from(first_column + column, std::min(width, columns - column), scratch);
      if (packs_panels_) {
        multiply_panel(some, prepared, rows, out + column, scratch);
        continue;
      }
      for (int64_t row = 0; row < rows; ++row)
        dot_.run(some, prepared + row * row_floats_, out + row * loops_.whole.points(loops_.columns) + column);
    }
    epilogue_.run(context, span, thread);
  }

 private:
  /// The dot kernel takes all rows across a few columns, whose codes it then reads only once.
  int64_t tile_rows() const { return packs_panels_ ? kNibbleTileRows : loops_.whole.points(loops_.rows); }

  void prepare_rows(const Context& context, const Span& span, float* prepared) const {
    const Strided& lhs = step_.factors.front();
    Point point = span.begin;
    do {
      dot_.prepare_row(context.floats(lhs.buffer) + offset_of(lhs, point), step_.sizes.back(), prepared);
      prepared += row_floats_;
    } while (span.advance(point, loops_.rows));
  }

  /// Elements of the scales or the zero points as floats: where they lie if they are floats, or else in `scratch`.
  const float* floats_of(const Tensor& parameters, int64_t first, int64_t count, ScratchCursor& scratch) const {
    if (parameters.dtype() == DType::Float32) return reinterpret_cast<const float*>(parameters.data()) + first;
    float* widened = scratch.take(count);
    decoder_.widen(parameters, first, count, widened);
    return widened;
  }

  NibbleColumns columns_from(int64_t first, int64_t count, ScratchCursor& scratch) const {
    const Encoding& encoding = decoder_.encoding();
    const int64_t blocks = encoding.scales_per_row();
    NibbleColumns columns{.codes = encoding.codes.data() + first * encoding.columns / 2,
                          .code_stride_bytes = encoding.columns / 2,
                          .scales = floats_of(encoding.scales, first * blocks, count * blocks, scratch),
                          .scale_stride = blocks,
                          .zero_point = common_zero_point_,
                          .block_shift = std::countr_zero(static_cast<uint64_t>(encoding.block_columns / kGroupTaps)),
                          .groups = groups_,
                          .count = count};
    if (encoding.zero_points.size() > 1) {
      const int64_t stride = columns.zero_point_stride = encoding.zero_points_per_row();
      columns.zero_points = floats_of(encoding.zero_points, first * stride, count * stride, scratch);
    }
    return columns;
  }

  /// Packs the columns as one panel, and takes all rows across it.
  void multiply_panel(const NibbleColumns& columns, const float* prepared, int64_t rows, float* out,
                      ScratchCursor& scratch) const {
    const NibbleKernels& nibbles = *kernels_.nibbles;
    const int64_t width = 2 * nibbles.lanes;
    const auto transposed = [&](const float* source, int64_t stride, int64_t length) {
      float* panel = scratch.take(length * width);
      kernels_.transpose({source, stride, panel, width, length, columns.count});
      return panel;
    };
    // Eight codes move as the bits of one float.
    const int64_t words = groups_ * kGroupTaps / 8;
    float* codes = scratch.take(2 * words * width);
    nibbles.split_nibbles(
        transposed(reinterpret_cast<const float*>(columns.codes), columns.code_stride_bytes / 4, words), words, codes);

    const int64_t blocks = ((groups_ - 1) >> columns.block_shift) + 1;
    NibbleTile tile{.row_stride = row_floats_,
                    .codes = codes,
                    .scales = transposed(columns.scales, columns.scale_stride, blocks),
                    .block_shift = columns.block_shift,
                    .groups = groups_,
                    .out_stride = loops_.whole.points(loops_.columns),
                    .columns = columns.count};
    if (columns.zero_points != nullptr) {
      tile.zero_points = transposed(columns.zero_points, columns.zero_point_stride, blocks);
    } else {
      float* same = scratch.take(blocks * width);
      std::fill_n(same, blocks * width, columns.zero_point);
      tile.zero_points = same;
    }
    for (int64_t row = 0; row < rows; row += kNibbleTileRows) {
      tile.rows = prepared + row * row_floats_;
      tile.out = out + row * tile.out_stride;
      nibbles.rounded_tile[std::min(kNibbleTileRows, rows - row)](tile);
    }
  }

  const ReduceStep& step_;
  const Kernels& kernels_;
  WeightDecoder decoder_;
  const NibbleDot& dot_;
  Epilogue epilogue_;
  GemmLoops loops_;
  int64_t groups_;
  int64_t row_floats_;  ///< Of a prepared row.
  bool packs_panels_;
  float common_zero_point_ = 0;
};

bool has_grouped_rows(const Encoding& encoding) {
  const bool whole_groups = encoding.columns % kGroupTaps == 0 && encoding.block_columns >= kGroupTaps &&
                            std::has_single_bit(static_cast<uint64_t>(encoding.block_columns));
  return encoding.codes.dtype() == DType::UInt4 && encoding.is_scaled() && encoding.block_rows == 1 && whole_groups &&
         encoding.columns <= kMostNibbleTaps;
}

/// Where the last loops of the target begin that walk the RHS row after row, and leave the LHS alone.
int first_column_loop_of(const ReduceStep& step, int64_t row_length) {
  const auto walks_rows = [&](int loop) {
    return step.factors.front().strides[loop] == 0 && step.factors.back().strides[loop] == row_length;
  };
  int first = step.target_loops;
  while (first > 0 && walks_rows(first - 1)) row_length *= step.sizes[--first];
  return first;
}

}  // namespace

std::unique_ptr<StepRunner> nibble_product_runner(const ReduceStep& step, const Setting& setting) {
  if constexpr (!kBuildsIntegerProducts) return nullptr;
  const Strided& lhs = step.factors.front();
  const Strided& rhs = step.factors.back();
  const Encoding* encoding = setting.plan.buffers[rhs.buffer].encoding();
  if (encoding == nullptr || step.factors.size() != 2 || !has_grouped_rows(*encoding)) return nullptr;

  const int taps = step.target_loops;
  const bool plain_taps = std::ssize(step.sizes) == taps + 1 && lhs.strides[taps] == 1 && rhs.strides[taps] == 1;
  const bool unguarded =
      step.cells.size() == 1 && step.cells.front().end == step.sizes && step.cells.front().begin[taps] == 0;
  const bool from_row_start = rhs.offset % encoding->columns == 0 && step.sizes.back() <= encoding->columns;
  const int first_column_loop = first_column_loop_of(step, encoding->columns);
  const bool one_product =
      first_column_loop < taps &&
      std::count(rhs.strides.begin(), rhs.strides.begin() + first_column_loop, 0) == first_column_loop;
  if (!plain_taps || !unguarded || !from_row_start || !one_product || !has_dense_target(step)) return nullptr;

  const int64_t rows = Span::of(step.sizes).points(loop_range(0, first_column_loop));
  if (!encoding->may_round_activations && rows > kMostExactDotRows) return nullptr;
  return gemm_runner(std::make_unique<NibbleFormat>(step, setting, *encoding, first_column_loop), setting);
}

}  // namespace regio::cpu
