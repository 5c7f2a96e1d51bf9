// Integer depthwise convolutions: the columns move the first factor by one, and each has a filter of its own.
#include <cstring>

#include "backend_cpu/integer/integer_product.hpp"
#include "backend_cpu/integer/sliding_window.hpp"
#include "backend_cpu/taps.hpp"

namespace regio::cpu {
namespace {

class DepthwiseFormat final : public IntegerFormat {
 public:
  DepthwiseFormat(const ReduceStep& step, const Setting& setting)
      : IntegerFormat(step, setting),
        kernel_(kernels_.integers->depthwise),
        slide_(slide_of(loops_, kMostPixels)),
        groups_(ceil_div(slide_.row_count, kernel_.group)),
        line_pixels_(std::min(kMostPixels, round_up(loops_.whole.points(pixel_loops()), kMostTilePixels))) {
    // A line's entries should stay in the first-level cache, unless that leaves too few pixels to share them.
    shorten_lines(kCachedEntries, 2 * kMostTilePixels);
    shorten_lines(kMostEntries, kMostTilePixels);
    if (!fits_scratch()) return;
    list_terms();
    pack_with(setting, text("integer filters for {} along {}", kernels_.name, slide_.tap_loop - step.target_loops),
              [this](const WeightMatrices& weights) {
                return PackedFilters::pack(weights, kernel_, places_of_taps(), groups_ * slide_.taps);
              });
  }

  bool fits_scratch() const { return slide_.row_count <= kMostRows && entry_count() <= kMostEntries; }

  const char* name() const override { return "depthwise int8"; }
  Blocking blocking() const override {
    // Threads that share columns keep to their own cache lines.
    return {.tile_rows = kMostTilePixels,
            .panel_columns = 4 * kByteLanes,
            .block_taps = tap_count_,
            .block_columns = kBlockColumns,
            .packs_lhs = true,
            .pace = 8};
  }
  int64_t strip_rows(int64_t /*columns*/) const override { return loops_.whole.points(loops_.rows); }

  void multiply(GemmPass& pass, const Span& strip) const override {
    const Task task = task_of(pass);
    Span piece;
    for (const Slide::Stretch& stretch : slide_.stretches) {
      if (!piece.intersect(strip, stretch.box, step_.target_loops)) continue;
      Blocks parts(piece);
      parts.fit(pixel_loops(), line_pixels_, kMostTilePixels);
      for (int64_t number = 0, count = parts.count(); number < count; ++number)
        slide_over(task, stretch, parts[number]);
    }
  }

 private:
  static constexpr int64_t kBlockColumns = 256;
  static constexpr int64_t kMostPixels = Requantizer::kMostResults / kBlockColumns;
  static constexpr int64_t kMostRows = 1024;
  static constexpr int64_t kEntryBytes = 64;
  static constexpr int64_t kCachedEntries = 256;
  static constexpr int64_t kMostEntries = 7 << 10;

  /// A thread's part of its scratch.
  struct Tables {
    uint8_t entries[kMostEntries * kEntryBytes];
    uint8_t padding[kBlockColumns];  ///< The row of a tap that is guarded out.
    const uint8_t* rows[kMostRows];
    int64_t steps[kMostRows];
  };
  static_assert(sizeof(Tables) <= kRestBytes);

  LoopSet pixel_loops() const { return slide_.pixel_loop < 0 ? 0 : loop_bit(slide_.pixel_loop); }
  int64_t group_entries() const { return slide_.positions(line_pixels_); }
  int64_t entry_count() const { return groups_ * group_entries(); }

  void shorten_lines(int64_t most_entries, int64_t fewest_pixels) {
    while (entry_count() > most_entries && line_pixels_ > fewest_pixels)
      line_pixels_ = round_up(line_pixels_ / 2, kMostTilePixels);
  }

  /// A term for each group of rows and each tap along them, again for each part that the weights may have.
  void list_terms() {
    for (int64_t pass = 0; pass < PackedFilters::kMostParts * groups_; ++pass) {
      const int64_t first_entry = pass % groups_ * group_entries();
      for (int64_t tap = 0; tap < slide_.taps; ++tap)
        terms_.push_back(static_cast<int32_t>(first_entry + tap * slide_.tap_step));
    }
  }

  const int32_t* column_sums(const Task& task) const override {
    return PackedFilters(task.packing).column_sums(task.matrix, task.first_column);
  }
  LhsFormat lhs_format(const Task& /*task*/) const override { return kernel_.format; }

  /// Where each tap's weight for the first column goes among the terms.
  std::vector<int32_t> places_of_taps() const {
    const int64_t inner =
        slide_.tap_loop < 0 ? 1 : loops_.whole.points(loop_range(slide_.tap_loop + 1, loops_.whole.loops));
    std::vector<int32_t> places(tap_count_);
    for (int64_t tap = 0; tap < tap_count_; ++tap) {
      const int64_t row = tap / (inner * slide_.taps) * inner + tap % inner;
      const int64_t term = row / kernel_.group * slide_.taps + tap / inner % slide_.taps;
      places[tap] = static_cast<int32_t>(term * kByteLanes * kernel_.group + row % kernel_.group);
    }
    return places;
  }

  /// Takes one line of `part` after another.
  void slide_over(const Task& task, const Slide::Stretch& stretch, const Span& part) const {
    auto& tables = *reinterpret_cast<Tables*>(task.scratch.rest);
    const PackedFilters filters(task.packing);
    const int64_t first_pixel = slide_.pixel_loop < 0 ? 0 : part.begin[slide_.pixel_loop];
    const int64_t first_position = first_pixel * slide_.pixel_step;
    const int64_t positions = slide_.positions(part.points(pixel_loops()));
    const DepthwiseLine line{.rows = tables.rows,
                             .steps = tables.steps,
                             .row_count = slide_.row_count,
                             .begin = std::clamp<int64_t>(stretch.begin - first_position, 0, positions),
                             .end = std::clamp<int64_t>(stretch.end - first_position, 0, positions),
                             .positions = positions,
                             .padding = task.zero_point,
                             .flip = flip_for(kernel_.format),
                             .entries = tables.entries,
                             .group_entries = group_entries(),
                             .terms = terms_.data(),
                             .term_count = filters.terms(),
                             .pixel_step = slide_.pixel_step,
                             .weights = filters.blocks(task.matrix, task.first_column),
                             .starts = task.scratch.starts};
    std::memset(tables.padding, task.zero_point, sizeof tables.padding);
    std::fill_n(tables.rows, slide_.row_count, tables.padding);
    std::fill_n(tables.steps, slide_.row_count, 0);

    const LoopSet outer = loops_.rows & ~pixel_loops();
    const int64_t width = round_up(part.length(column_loop_), kByteLanes);
    Span block = part;
    do {
      for (int loop = 0; loop < slide_.pixel_loop; ++loop) block.end[loop] = block.begin[loop] + 1;
      const int64_t start =
          offset_before_taps(step_.factors.front(), block.begin, step_.target_loops) + line.begin * slide_.stride;
      for (const auto& [number, offset] : stretch.rows) {
        if (line.begin == line.end) break;  // all is padding
        tables.rows[number] = first_factor(task) + (start + offset);
        tables.steps[number] = slide_.stride;
      }
      const Requantization pass = requantizer_.first_pass(task.context, block, width, task.scratch.finishing);
      kernel_.slide(line, pass);
      requantizer_.finish(task.context, block, pass, task.scratch.finishing, task.thread);
    } while (part.advance(block.begin, outer));
  }

  const DepthwiseKernel& kernel_;
  Slide slide_;
  int64_t groups_;  ///< Of rows.
  int64_t line_pixels_;
  std::vector<int32_t> terms_;
};

}  // namespace

std::unique_ptr<StepRunner> integer_depthwise_runner(const ReduceStep& step, const Setting& setting) {
  if (!IntegerFormat::accepts(step) || step.factors.front().strides[step.target_loops - 1] != 1) return nullptr;
  auto format = std::make_unique<DepthwiseFormat>(step, setting);
  return format->fits_scratch() ? IntegerFormat::runner_of(std::move(format), setting) : nullptr;
}

}  // namespace regio::cpu
