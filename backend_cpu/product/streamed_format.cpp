// A few rows times a large matrix that lies where it stays, as a token's queries meet the cache. Memory sets the pace,
// so nothing is packed, and the matrix is read in the order that memory serves best.
#include <algorithm>

#include "backend_cpu/product/epilogue.hpp"
#include "backend_cpu/product/gemm.hpp"
#include "backend_cpu/taps.hpp"

namespace regio::cpu {
namespace {

/// The sums of so many columns stay in the first-level cache.
constexpr int64_t kMostStreamedColumns = 1536;

/// Whether the kernel, which takes `unit`s, leaves so little of an extent that a plain loop may do the rest.
bool is_nearly_whole(int64_t extent, int64_t unit) { return extent % unit * 64 <= extent; }

void add_taps(const StreamedTile& tile, int row, int64_t first_tap, int64_t end_tap, int64_t first, int64_t end) {
  for (int64_t tap = first_tap; tap < end_tap; ++tap) {
    const float factor = tile.a[row][tap * tile.a_step];
    for (int64_t column = first; column < end; ++column)
      tile.out[row][column] += factor * tile.b[tap * tile.b_step + column];
  }
}

class StreamedFormat final : public GemmFormat {
 public:
  StreamedFormat(const ReduceStep& step, const Setting& setting)
      : step_(step), kernels_(setting.kernels), loops_(step), epilogue_(step, setting, std::nullopt) {}

  const char* name() const override { return "streamed"; }
  const GemmLoops& loops() const override { return loops_; }
  std::vector<BufferId> bypassed_constants() const override { return {}; }

  Blocking blocking() const override {
    return {.tile_rows = loops_.whole.points(loops_.rows),
            .panel_columns = 2 * kernels_.lanes,
            .block_taps = step_.sizes.back(),
            .block_columns = kMostStreamedColumns,
            .packs_lhs = true,  // so that its columns are cut no finer than the threads need
            .pace = 4};
  }

  int64_t strip_rows(int64_t /*columns*/) const override { return INT64_MAX; }
  void pack_rhs(GemmPass& /*pass*/) const override {}

  void multiply(GemmPass& pass, const Span& strip) const override {
    const auto address = [&](const Strided& operand, const Point& point) {
      return pass.context->floats(operand.buffer) + offset_of(operand, point);
    };
    const Strided& a = step_.factors.front();
    const Strided& b = step_.factors.back();
    const int64_t taps = step_.sizes.back();
    const int64_t columns = strip.points(loops_.columns);
    StreamedTile tile{.b = address(b, strip.begin),
                      .a_step = a.strides.back(),
                      .b_step = b.strides.back(),
                      .taps = taps - taps % kStreams,
                      .columns = columns - columns % (2 * kernels_.lanes)};
    Point point = strip.begin;
    for (bool has_more = true; has_more;) {
      int rows = 0;
      for (; has_more && rows < kMostStreamedRows; has_more = strip.advance(point, loops_.rows), ++rows) {
        tile.a[rows] = address(a, point);
        tile.out[rows] = address(step_.target, point);
      }
      kernels_.streamed_product[rows](tile);
      for (int row = 0; row < rows; ++row) {
        add_taps(tile, row, tile.taps, taps, 0, tile.columns);
        std::fill(tile.out[row] + tile.columns, tile.out[row] + columns, 0.0F);
        if (columns > tile.columns) add_taps(tile, row, 0, taps, tile.columns, columns);
      }
    }
    epilogue_.run(*pass.context, strip, pass.thread);
  }

 private:
  const ReduceStep& step_;
  const Kernels& kernels_;
  GemmLoops loops_;
  Epilogue epilogue_;
};

}  // namespace

std::unique_ptr<GemmFormat> streamed_format(const ReduceStep& step, const Setting& setting) {
  const GemmLoops loops(step);
  const Strided& rhs = step.factors.back();
  const Buffer& buffer = setting.plan.buffers[rhs.buffer];
  const bool is_plain = has_all_points(step) && std::ssize(step.sizes) == step.target_loops + 1 &&
                        rhs.strides[loops.column_loop()] == 1 && is_nearly_whole(step.sizes.back(), kStreams) &&
                        is_nearly_whole(loops.whole.points(loops.columns), 2 * setting.kernels.lanes);
  // A single matrix that fits the cache is mostly a layer's weight, which the turn of a scan before has left there.
  const bool is_cold = buffer.storage == Storage::Variable && (loops.batch != 0 || buffer.size > 4 * kBlockFloats);
  const bool suits = is_plain && is_cold && loops.whole.points(loops.rows) <= 2 * kMostStreamedRows;
  return suits ? std::make_unique<StreamedFormat>(step, setting) : nullptr;
}

}  // namespace regio::cpu
