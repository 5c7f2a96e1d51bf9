// Integer matrix products and dense convolutions: the columns move the weights alone.
//
// A strip of rows is read where it lies if each row's taps are side by side, and is gathered into such rows otherwise.
// Panel after panel of weights then passes over it.
#include <cstring>

#include "backend_cpu/integer/integer_product.hpp"

namespace regio::cpu {
namespace {

/// Copies `rows` runs of `length` bytes, which is kPiece at least. The last piece of a run overlaps the one before.
template <int64_t kPiece>
void copy_runs_by(ByteRows from, ByteRows to, int64_t rows, int64_t length) {
  const int64_t last = length - kPiece;
  for (; rows > 0; --rows, from.data += from.stride, to.data += to.stride) {
    if constexpr (kPiece >= 32) {
      for (int64_t j = kPiece; j < last; j += kPiece) std::memcpy(to.data + j, from.data + j, kPiece);
    }
    std::memcpy(to.data, from.data, kPiece);
    std::memcpy(to.data + last, from.data + last, kPiece);
  }
}

using CopyRuns = void (*)(ByteRows from, ByteRows to, int64_t rows, int64_t length);

CopyRuns copier_for(int64_t length) {
  constexpr CopyRuns kByPowerOfTwo[] = {copy_runs_by<1>, copy_runs_by<2>,  copy_runs_by<4>,
                                        copy_runs_by<8>, copy_runs_by<16>, copy_runs_by<32>};
  return kByPowerOfTwo[std::bit_width(static_cast<uint64_t>(std::min<int64_t>(length, 32))) - 1];
}

/// Chunks of a fixed length are what compilers vectorise even when they optimise cautiously.
template <class To>
void convert_row(const uint8_t* __restrict from, To* __restrict to, int64_t length, uint8_t flip) {
  int64_t j = 0;
  for (; j + kByteLanes <= length; j += kByteLanes) {
    for (int64_t lane = 0; lane < kByteLanes; ++lane) to[j + lane] = from[j + lane] ^ flip;
  }
  for (; j < length; ++j) to[j] = from[j] ^ flip;
}

int32_t sum_of_row(const uint8_t* row, int64_t length, uint8_t flip) {
  constexpr int64_t kChunk = 64;
  int32_t sum = 0;
  int64_t j = 0;
  for (; j + kChunk <= length; j += kChunk) {
    uint16_t part = 0;
    for (int64_t lane = 0; lane < kChunk; ++lane) part += static_cast<uint8_t>(row[j + lane] ^ flip);
    sum += part;
  }
  for (; j < length; ++j) sum += row[j] ^ flip;
  return sum;
}

class DenseFormat final : public IntegerFormat {
 public:
  DenseFormat(const ReduceStep& step, const Setting& setting)
      : IntegerFormat(step, setting),
        list_(kernels_.integers->gemm),
        row_bytes_(round_up(tap_count_, kStepTaps)),
        run_loop_(first_loop_of_runs()),
        is_in_place_(has_plain_rows()) {
    pack_with(setting, text("integer panels for {}", kernels_.name),
              [list = list_](const WeightMatrices& weights) { return PackedPanels::pack(weights, list); });
    const GemmKernel& kernel = packing_.size() > 0 ? PackedPanels(packing_.data(), list_).kernel() : *list_;
    tile_rows_ = std::min<int64_t>(kernel.rows, fitting_rows());
  }

  const char* name() const override { return "gemm int8"; }
  Blocking blocking() const override {
    return {.tile_rows = tile_rows_,
            .panel_columns = list_->columns,
            .block_taps = tap_count_,
            .block_columns = kMostFoldedColumns,
            .packs_lhs = true,
            .pace = 16};
  }

  int64_t strip_rows(int64_t columns) const override {
    // Sums that stay in registers leave the cache to the rows.
    const int64_t cached =
        requantizer_.quantizes() ? kCachedBytes / row_bytes_ : kCachedBytes / 4 / block_width(columns);
    return std::min(std::clamp(cached, kFewestRows, kMostRows), fitting_rows()) / tile_rows_ * tile_rows_;
  }

  void multiply(GemmPass& pass, const Span& strip) const override {
    const Task task = task_of(pass);
    const PackedPanels panels(task.packing, list_);
    const LhsFormat format = panels.kernel().lhs_format;
    const int64_t count = strip.points(loops_.rows);
    const ByteRows rows = is_in_place_ ? rows_in_place(task, strip) : gather(task, strip);
    int32_t row_sums[kMostRows];
    if (panels.zero_points(0, 0) != nullptr) sum_rows(rows, count, format, row_sums);
    multiply_panels(task, panels, strip, in_format(task, rows, count, format), row_sums);
  }

 private:
  /// Enough rows to hide the time that a panel takes to arrive.
  static constexpr int64_t kFewestRows = 64;
  /// Results are finished a cache line of bytes at a time.
  static constexpr int64_t kBlockColumns = 64;
  static constexpr int64_t kMostRows = Requantizer::kMostResults / kBlockColumns;
  /// Of the first-level cache, for a strip's rows or for its sums.
  static constexpr int64_t kCachedBytes = 16 << 10;

  /// In the scratch, where rows may be gathered, and then converted to 16 bits.
  int64_t fitting_rows() const { return kRestBytes / (3 * row_bytes_); }
  int64_t block_width(int64_t columns) const { return std::min(kBlockColumns, round_up(columns, list_->columns)); }

  const int32_t* column_sums(const Task& task) const override {
    return PackedPanels(task.packing, list_).column_sums(task.matrix, task.first_column);
  }
  LhsFormat lhs_format(const Task& task) const override {
    return PackedPanels(task.packing, list_).kernel().lhs_format;
  }

  /// From this loop on, the taps of a cell lie side by side in the first factor. It is past the last if none do.
  int first_loop_of_runs() const {
    int loop = loops_.whole.loops;
    for (int64_t length = 1; loop > step_.target_loops; length *= step_.sizes[loop]) {
      const bool continues = step_.factors.front().strides[loop - 1] == length || step_.sizes[loop - 1] == 1;
      if (!continues || (loop < loops_.whole.loops && !is_whole_in_cells(step_, loop))) break;
      --loop;
    }
    return loop;
  }

  bool has_plain_rows() const {
    if (run_loop_ != step_.target_loops || row_bytes_ != tap_count_) return false;
    if (!has_all_points(step_)) return false;
    const Strides& strides = step_.factors.front().strides;
    for (int loop = 0; loop < column_loop_; ++loop) {
      const bool has_inner_row = (loops_.rows & loop_bit(loop)) != 0 && (loops_.rows & loop_bit(loop + 1)) != 0;
      if (has_inner_row && strides[loop] != strides[loop + 1] * step_.sizes[loop + 1]) return false;
    }
    return true;
  }

  /// The row loop along which `piece` is longest.
  int line_loop_of(const Span& piece) const {
    int longest = 0;
    for (int loop = 1; loop < column_loop_; ++loop) {
      if (piece.length(loop) >= piece.length(longest)) longest = loop;
    }
    return longest;
  }

  ByteRows rows_in_place(const Task& task, const Span& block) const {
    const Strided& factor = step_.factors.front();
    return {first_factor(task) + offset_of(factor, block.begin),
            loops_.rows == 0 ? 0 : factor.strides[last_loop_of(loops_.rows)]};
  }

  ByteRows gather(const Task& task, const Span& block) const {
    const ByteRows rows{task.scratch.rest, row_bytes_};
    // Where each loop moves in the gathered rows.
    Point pitches{};
    for (int64_t loop = column_loop_, pitch = row_bytes_; loop-- > 0; pitch *= block.length(static_cast<int>(loop)))
      pitches[loop] = pitch;
    for (int64_t loop = loops_.whole.loops, taps = 1; loop-- > step_.target_loops; taps *= step_.sizes[loop])
      pitches[loop] = taps;
    Span piece;
    for (const Box& cell : step_.cells) {
      if (piece.intersect(block, cell, step_.target_loops)) gather_piece(task, block, piece, pitches);
    }
    return rows;
  }

  void gather_piece(const Task& task, const Span& block, const Span& piece, const Point& pitches) const {
    const Strided& factor = step_.factors.front();
    const auto place_of = [&](const Point& point, int loops) {
      uint8_t* place = task.scratch.rest;
      for (int loop = 0; loop < loops; ++loop) place += (point[loop] - block.begin[loop]) * pitches[loop];
      return place;
    };
    const int64_t taps = piece.points(loops_.taps);
    Point point = piece.begin;
    if (taps < tap_count_) {
      do {
        std::memset(place_of(point, column_loop_), task.zero_point, tap_count_);
      } while (piece.advance(point, loops_.rows));
    }
    if (taps == 0) return;
    const int line = line_loop_of(piece);
    const int64_t line_length = loops_.rows == 0 ? 1 : piece.length(line);
    const int64_t run = piece.points(loop_range(run_loop_, loops_.whole.loops));
    // The innermost loop over runs is worth a loop of its own, since few channels make many short runs.
    const int inner = run_loop_ - 1;
    const int64_t runs = inner < step_.target_loops ? 1 : piece.length(inner);
    const LoopSet outer = (loops_.rows & ~loop_bit(line)) | (loop_range(0, inner) & loops_.taps);
    const CopyRuns copy = copier_for(run);
    do {
      ByteRows from{first_factor(task) + offset_of(factor, point), factor.strides[line]};
      ByteRows to{place_of(point, loops_.whole.loops), pitches[line]};
      for (int64_t i = 0; i < runs; ++i, from.data += factor.strides[inner], to.data += pitches[inner])
        copy(from, to, line_length, run);
    } while (piece.advance(point, outer));
  }

  void sum_rows(ByteRows rows, int64_t count, LhsFormat format, int32_t* sums) const {
    const auto excess = static_cast<int32_t>(format == LhsFormat::Int8 ? 0x80 * tap_count_ : 0);
    for (int64_t row = 0; row < count; ++row)
      sums[row] = sum_of_row(rows.data + row * rows.stride, tap_count_, flip_for(LhsFormat::UInt8)) - excess;
  }

  ByteRows in_format(const Task& task, ByteRows rows, int64_t count, LhsFormat format) const {
    const uint8_t flip = flip_for(format);
    const bool widens = format == LhsFormat::Int16;
    if (flip == 0 && !widens) return rows;
    const ByteRows converted{task.scratch.rest + count * row_bytes_, widens ? 2 * row_bytes_ : row_bytes_};
    // Rows without gaps are one long row.
    const bool is_dense = rows.stride == row_bytes_;
    const int64_t length = is_dense ? count * row_bytes_ : row_bytes_;
    for (int64_t row = 0; row < (is_dense ? 1 : count); ++row) {
      const uint8_t* from = rows.data + row * rows.stride;
      uint8_t* to = converted.data + row * converted.stride;
      widens ? convert_row(from, reinterpret_cast<int16_t*>(to), length, flip) : convert_row(from, to, length, flip);
    }
    return converted;
  }

  /// Takes the rows of `block` across its columns, and finishes some panels at a time.
  void multiply_panels(const Task& task, const PackedPanels& panels, Span block, ByteRows rows,
                       const int32_t* row_sums) const {
    const GemmKernel& kernel = panels.kernel();
    Requantizer::Space& space = task.scratch.finishing;
    const int64_t end = block.end[column_loop_];
    const int64_t width = block_width(block.length(column_loop_));
    GemmTile tile{.lhs = rows.data, .lhs_stride_bytes = rows.stride};
    tile.fetched_bytes = ceil_div(kernel.columns * kStepTaps, ceil_div(block.points(loops_.rows), kernel.rows));
    for (int64_t begin = task.first_column; begin < end; begin += width) {
      block.begin[column_loop_] = begin;
      block.end[column_loop_] = std::min(begin + width, end);
      const int32_t* zero_points = panels.zero_points(task.matrix, begin);
      Requantization pass = requantizer_.first_pass(task.context, block, width, space);
      if (zero_points != nullptr) pass.in_registers = false;  // the sums have yet to be centred
      for (tile.column = 0; tile.column < pass.columns; tile.column += kernel.columns) {
        panels.select(task.matrix, begin + tile.column, tile);
        tile.starts = task.scratch.starts + (begin + tile.column - task.first_column);
        kernel.multiply(tile, pass);
      }
      if (zero_points != nullptr) kernels_.integers->centre(pass, row_sums, zero_points);
      requantizer_.finish(task.context, block, pass, space, task.thread);
    }
  }

  const GemmKernel* list_;
  int64_t row_bytes_;  ///< The taps, in whole steps.
  int run_loop_;
  bool is_in_place_;
  int64_t tile_rows_ = 1;
};

}  // namespace

std::unique_ptr<StepRunner> integer_gemm_runner(const ReduceStep& step, const Setting& setting) {
  const bool fits = IntegerFormat::accepts(step) && step.factors.front().strides[step.target_loops - 1] == 0;
  return fits ? IntegerFormat::runner_of(std::make_unique<DenseFormat>(step, setting), setting) : nullptr;
}

}  // namespace regio::cpu
