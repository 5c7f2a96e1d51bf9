// Integer matrix products and dense convolutions: the columns move the weights alone.
//
// A block of rows is read where it lies if each row's taps are side by side, and is gathered into such rows otherwise.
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

class IntegerGemm final : public IntegerProduct {
 public:
  IntegerGemm(const ReduceStep& step, const Setting& setting)
      : IntegerProduct(step, setting),
        kernels_(setting.kernels),
        row_bytes_(round_up(tap_count_, kStepTaps)),
        run_loop_(first_loop_of_runs()),
        is_in_place_(has_plain_rows()) {
    const GemmKernel* list = kernels_.gemm;
    pack_with(setting, text("integer panels for {}", kernels_.name),
              [list](const WeightMatrices& weights) { return PackedPanels::pack(weights, list); });
    share_out(setting, list->columns, kBlockRows);
  }

  std::string name() const override { return "gemm int8"; }

 private:
  /// Enough rows to hide the time that a panel takes to arrive. Few columns leave room for more.
  static constexpr int64_t kBlockRows = 64;
  static constexpr int64_t kBlockColumns = kBlockSums / kBlockRows;

  /// From this loop on, the taps of a cell lie side by side in the first factor. It is past the last if none do.
  int first_loop_of_runs() const {
    int loop = whole_.loops;
    for (int64_t length = 1; loop > step_.target_loops; length *= step_.sizes[loop]) {
      const bool continues = step_.factors.front().strides[loop - 1] == length || step_.sizes[loop - 1] == 1;
      if (!continues || (loop < whole_.loops && !is_whole_in_cells(step_, loop))) break;
      --loop;
    }
    return loop;
  }

  bool has_plain_rows() const {
    if (run_loop_ != step_.target_loops || row_bytes_ != tap_count_) return false;
    if (step_.cells.size() != 1 || lengths_of(step_.cells.front()) != step_.sizes) return false;
    const Strides& strides = step_.factors.front().strides;
    for (int loop = 0; loop < column_loop_; ++loop) {
      const bool has_inner_row = (rows_ & loop_bit(loop)) != 0 && (rows_ & loop_bit(loop + 1)) != 0;
      if (has_inner_row && strides[loop] != strides[loop + 1] * step_.sizes[loop + 1]) return false;
    }
    return true;
  }

  void run_task(const Task& task) const override {
    const PackedPanels panels(task.packing, kernels_.gemm);
    const GemmKernel& kernel = panels.kernel();
    // Flipping the top bit turns int8 into uint8 that is 128 larger, and back.
    const bool takes_signed = kernel.lhs_format == LhsFormat::Int8;
    const int unsigned_zero = task.zero_point ^ (is_signed_ ? 0x80 : 0);
    const int64_t first_column = task.span.begin[column_loop_];
    set_starts(task, panels.column_sums(task.matrix, first_column), unsigned_zero - (takes_signed ? 0x80 : 0));

    const int64_t width = std::min(kBlockColumns, round_up(task.span.length(column_loop_), kernel.columns));
    // Rows may be gathered, and then converted to 16 bits.
    const int64_t most_rows = std::min(kBlockSums / width, int64_t{sizeof task.scratch.rest} / (3 * row_bytes_));
    const int64_t granule = std::min<int64_t>(kernel.rows, most_rows);
    Blocks blocks(task.span);
    blocks.fit(rows_, most_rows / granule * granule, granule);
    for (int64_t number = 0, count = blocks.count(); number < count; ++number) {
      const Span block = blocks[number];
      const ByteRows rows = is_in_place_ ? rows_in_place(task, block) : gather(task, block);
      if (panels.zero_points(0, 0) != nullptr) sum_rows(task, rows, block.points(rows_), takes_signed);
      multiply(task, panels, block, in_format(task, rows, block.points(rows_), kernel.lhs_format), width);
    }
  }

  uint8_t* first_factor(const Task& task) const {
    return reinterpret_cast<uint8_t*>(task.context.buffers[step_.factors.front().buffer]);
  }

  ByteRows rows_in_place(const Task& task, const Span& block) const {
    const Strided& factor = step_.factors.front();
    return {first_factor(task) + offset_of(factor, block.begin), rows_ == 0 ? 0 : factor.strides[last_loop_of(rows_)]};
  }

  ByteRows gather(const Task& task, const Span& block) const {
    const ByteRows rows{task.scratch.rest, row_bytes_};
    // Where each loop moves in the gathered rows.
    Point pitches = row_pitches(block);
    for (int loop = 0; loop < column_loop_; ++loop) pitches[loop] *= rows.stride;
    for (int64_t loop = whole_.loops, taps = 1; loop-- > step_.target_loops; taps *= step_.sizes[loop])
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
    const int64_t taps = piece.points(taps_);
    Point point = piece.begin;
    if (taps < tap_count_) {
      do {
        std::memset(place_of(point, column_loop_), task.zero_point, tap_count_);
      } while (piece.advance(point, rows_));
    }
    if (taps == 0) return;
    const int line = line_loop_of(piece);
    const int64_t line_length = rows_ == 0 ? 1 : piece.length(line);
    const int64_t run = piece.points(loop_range(run_loop_, whole_.loops));
    // The innermost loop over runs is worth a loop of its own, since few channels make many short runs.
    const int inner = run_loop_ - 1;
    const int64_t runs = inner < step_.target_loops ? 1 : piece.length(inner);
    const LoopSet outer = (rows_ & ~loop_bit(line)) | (loop_range(0, inner) & taps_);
    const CopyRuns copy = copier_for(run);
    do {
      ByteRows from{first_factor(task) + offset_of(factor, point), factor.strides[line]};
      ByteRows to{place_of(point, whole_.loops), pitches[line]};
      for (int64_t i = 0; i < runs; ++i, from.data += factor.strides[inner], to.data += pitches[inner])
        copy(from, to, line_length, run);
    } while (piece.advance(point, outer));
  }

  void sum_rows(const Task& task, ByteRows rows, int64_t count, bool as_signed) const {
    const auto excess = static_cast<int32_t>(as_signed ? 0x80 * tap_count_ : 0);
    for (int64_t row = 0; row < count; ++row)
      task.scratch.row_sums[row] =
          sum_of_row(rows.data + row * rows.stride, tap_count_, is_signed_ ? 0x80 : 0) - excess;
  }

  ByteRows in_format(const Task& task, ByteRows rows, int64_t count, LhsFormat format) const {
    const uint8_t flip = is_signed_ != (format == LhsFormat::Int8) ? 0x80 : 0;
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

  /// Takes the rows of `block` across the task's columns, `width` at a time.
  void multiply(const Task& task, const PackedPanels& panels, Span block, ByteRows rows, int64_t width) const {
    const GemmKernel& kernel = panels.kernel();
    const int64_t first = task.span.begin[column_loop_];
    const int64_t end = task.span.end[column_loop_];
    GemmTile tile{.lhs = rows.data, .lhs_stride_bytes = rows.stride, .rows = block.points(rows_), .sums_stride = width};
    tile.fetched_bytes = ceil_div(kernel.columns * kStepTaps, ceil_div(tile.rows, kernel.rows));
    for (int64_t begin = first; begin < end; begin += width) {
      block.begin[column_loop_] = begin;
      block.end[column_loop_] = std::min(begin + width, end);
      for (int64_t column = begin; column < block.end[column_loop_]; column += kernel.columns) {
        panels.select(task.matrix, column, tile);
        tile.starts = task.starts() + (column - first);
        tile.sums = task.sums() + (column - begin);
        kernel.multiply(tile);
      }
      const Requantization pass = pass_for(task, block, width);
      if (const int32_t* zero_points = panels.zero_points(task.matrix, begin))
        kernels_.bytes->centre(pass, task.scratch.row_sums, zero_points);
      requantizer_.finish(task.context, block, pass, task.thread);
    }
  }

  const Kernels& kernels_;
  int64_t row_bytes_;  ///< The taps, in whole steps.
  int run_loop_;
  bool is_in_place_;
};

}  // namespace

std::unique_ptr<StepRunner> integer_gemm_runner(const ReduceStep& step, const Setting& setting) {
  const bool fits = IntegerProduct::accepts(step) && step.factors.front().strides[step.target_loops - 1] == 0;
  return fits ? std::make_unique<IntegerGemm>(step, setting) : nullptr;
}

}  // namespace regio::cpu
