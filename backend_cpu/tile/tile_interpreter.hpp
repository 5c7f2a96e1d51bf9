#pragma once

#include "backend_cpu/runner.hpp"
#include "backend_cpu/tile/chain.hpp"

namespace regio::cpu {

/// Runs a tile program over a span, one cache-sized tile of rows and columns at a time. Each instruction is one kernel
/// call on a whole tile. Contiguous floats are read, and results written, where they lie. Bools and bytes are held as
/// floats.
class TileInterpreter {
 public:
  [[gnu::cold]] TileInterpreter(const TileProgram& program, const Setting& setting);

  static bool accepts(const TileProgram& program);
  /// Loops of `span` beyond the program's are ignored.
  void run(const Context& context, const Span& span, int thread) const;
  /// Whether a span must hold the last loop whole.
  bool needs_whole_rows() const { return whole_rows_; }

 private:
  struct Line {
    const Instruction* instruction = nullptr;
    std::vector<int> arguments;       ///< The instruction's, unless its kernel also does the work of earlier lines.
    bool skipped = false;             ///< Another line does its work.
    const Strided* memory = nullptr;  ///< What it loads or stores; for a function, where its result goes directly.
    int64_t column_stride = 0;
    int64_t slot = 0;  ///< Of its result in the tile space.
    MapKernel map = nullptr;
    RowKernel reduce = nullptr;
    NarrowKernel to_bytes = nullptr;  ///< For a function that gives bytes, after `map` if there is one.
    bool is_uniform = false;          ///< It loads one number for the whole program.
    bool is_read = false;             ///< By a line that is not skipped.

    void skip() {
      skipped = true;
      arguments.clear();
    }
  };
  struct Tile {
    const Context& context;
    float* space;
    Point corner;
    int row_loop;  ///< -1 if there is one loop.
    int64_t rows;
    int64_t columns;

    int64_t row_stride(const Line& line) const { return row_loop < 0 ? 0 : line.memory->strides[row_loop]; }
    uint8_t* bytes(const Line& line) const {
      return reinterpret_cast<uint8_t*>(context.buffers[line.memory->buffer]) + offset_of(*line.memory, corner);
    }
  };

  void choose_tile();
  int64_t most_columns() const;
  int row_loop_for(const Span& span) const;
  Line line_for(size_t number, const Plan& plan) const;
  void join_pair(int number);
  void join_quantization(const Stage& stage);
  void skip_widening(int number);
  void skip_narrowing(int number);
  void assign_slots();
  void run_tile(const Tile& tile, Rows* results) const;
  /// Writes `result` in place: copying a value that was just returned stalls the processor.
  void load(const Line& line, const Tile& tile, Rows& result) const;
  Rows apply(const Line& line, const Tile& tile, Rows* arguments) const;
  Rows apply_to_bytes(const Line& line, const Tile& tile, Rows* arguments) const;
  void store(const Line& line, const Tile& tile, const Rows& result) const;

  const TileProgram& program_;
  const Kernels& kernels_;
  std::vector<Line> lines_;
  int column_loop_;
  int transposed_loop_ = -1;  ///< The loop along which an operand is contiguous, if that is not the last.
  int64_t tile_rows_ = 1;
  int64_t tile_columns_ = 1;
  int64_t bytes_slot_ = 0;  ///< For bytes on their way back to floats.
  bool whole_rows_ = false;
};

}  // namespace regio::cpu
