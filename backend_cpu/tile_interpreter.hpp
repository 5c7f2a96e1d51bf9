#pragma once

#include "backend_cpu/runner.hpp"

namespace regio::cpu {

/// Runs a float32 tile program over a span, one cache-sized tile of rows and columns at a time. Each instruction is one
/// kernel call on a whole tile. Contiguous operands are read, and results written, where they lie.
class TileInterpreter {
 public:
  TileInterpreter(const TileProgram& program, const Kernels& kernels);

  static bool accepts(const TileProgram& program);
  /// Loops of `span` beyond the program's are ignored.
  void run(const Context& context, const Span& span, int thread) const;
  /// Whether a span must hold the last loop whole.
  bool needs_whole_rows() const { return whole_rows_; }

 private:
  struct Line {
    const Instruction* instruction = nullptr;
    std::vector<int> arguments;       ///< The instruction's, unless its kernel also does the work of an earlier line.
    bool skipped = false;             ///< A later line does its work.
    const Strided* memory = nullptr;  ///< What it loads or stores; for a function, where its result goes directly.
    int64_t column_stride = 0;
    int64_t slot = 0;  ///< Of its result in the tile space.
    MapKernel map = nullptr;
    RowKernel reduce = nullptr;
  };
  struct Tile {
    const Context& context;
    float* space;
    Point corner;
    int row_loop;  ///< -1 if there is one loop.
    int64_t rows;
    int64_t columns;

    int64_t row_stride(const Line& line) const { return row_loop < 0 ? 0 : line.memory->strides[row_loop]; }
  };

  void choose_tile();
  int row_loop_for(const Span& span) const;
  Line line_for(size_t number) const;
  void join_pair(Line& line);
  void assign_slots();
  void run_tile(const Tile& tile) const;
  Rows load(const Line& line, const Tile& tile) const;
  Rows apply(const Line& line, const Tile& tile, Rows* arguments) const;
  void store(const Line& line, const Tile& tile, const Rows& result) const;

  const TileProgram& program_;
  const Kernels& kernels_;
  std::vector<Line> lines_;
  int column_loop_;
  int transposed_loop_ = -1;  ///< The loop along which an operand is contiguous, if that is not the last.
  int64_t tile_rows_ = 1;
  int64_t tile_columns_ = 1;
  bool whole_rows_ = false;
};

}  // namespace regio::cpu
