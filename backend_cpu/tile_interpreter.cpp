#include "backend_cpu/tile_interpreter.hpp"

#include <utility>

#include "backend_cpu/scalar.hpp"

namespace regio::cpu {
namespace {

using Kind = Instruction::Kind;

/// A few live tiles of this many floats, and the operands streaming by, fit a 32 KiB first-level cache.
constexpr int64_t kTilePoints = 1536;
constexpr size_t kMostLines = 192;

void apply_by_element(Op op, float* out, int64_t out_stride, const Rows* operands, int64_t rows, int64_t columns) {
  const auto at = [&](int operand, int64_t row, int64_t column) -> double {
    const Rows& source = operands[std::min(operand, arity(op) - 1)];
    return source.data[row * source.stride + column * source.step];
  };
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t j = 0; j < columns; ++j) {
      out[row * out_stride + j] =
          static_cast<float>(apply_scalar(op, DType::Float32, at(0, row, j), at(1, row, j), 0.0));
    }
  }
}

/// Converts in chunks of a fixed length, which compilers vectorise even when they optimise cautiously.
template <class From, class To, class Convert>
void convert_run(const From* __restrict from, To* __restrict to, int64_t count, Convert convert) {
  constexpr int64_t kChunk = 16;
  for (; count >= kChunk; count -= kChunk, from += kChunk, to += kChunk) {
    for (int64_t j = 0; j < kChunk; ++j) to[j] = convert(from[j]);
  }
  for (int64_t j = 0; j < count; ++j) to[j] = convert(from[j]);
}

template <class T>
void gather_floats(const void* source, int64_t stride, float* out, int64_t count) {
  const auto* from = static_cast<const T*>(source);
  if (stride == 1) return convert_run(from, out, count, [](T value) { return static_cast<float>(value); });
  for (int64_t j = 0; j < count; ++j) out[j] = from[j * stride];
}

void read_floats(const std::byte* data, DType type, int64_t offset, int64_t stride, float* out, int64_t count) {
  if (type == DType::Float32) return gather_floats<float>(data + offset * 4, stride, out, count);
  if (type == DType::Bool || type == DType::UInt8) return gather_floats<uint8_t>(data + offset, stride, out, count);
  if (type == DType::Int8) return gather_floats<int8_t>(data + offset, stride, out, count);
  convert(type, data + offset * element_bytes(type), stride, DType::Float32, out, 1, count);
}

class TileRunner final : public Runner {
 public:
  TileRunner(const TileProgram& program, const Setting& setting)
      : interpreter_(program, setting.kernels), tasks_(Span::of(program.sizes)) {
    const int64_t points = element_count(program.sizes);
    const int64_t share = ceil_div(points, setting.tasks_for(points * std::ssize(program.code) / 4));
    tasks_.fit(~LoopSet{0}, interpreter_.needs_whole_rows() ? std::max(share, program.sizes.back()) : share,
               share < program.sizes.back() ? 16 : 1);
  }

  void run(const Context& context) const override {
    context.pool.for_each(tasks_.count(),
                          [&](int64_t task, int thread) { interpreter_.run(context, tasks_[task], thread); });
  }

 private:
  TileInterpreter interpreter_;
  Blocks tasks_;
};

}  // namespace

bool TileInterpreter::accepts(const TileProgram& program) {
  return std::ranges::all_of(program.code, [&](const Instruction& line) {
    return line.kind != Kind::Apply || shares_tiles(line.op, program.code[line.arguments.back()].type, line.type);
  });
}

TileInterpreter::TileInterpreter(const TileProgram& program, const Kernels& kernels)
    : program_(program), kernels_(kernels), column_loop_(static_cast<int>(program.sizes.size()) - 1) {
  ensure(program.code.size() <= kMostLines, "a tile program is short");
  choose_tile();
  for (size_t number = 0; number < program.code.size(); ++number) join_pair(lines_.emplace_back(line_for(number)));
  assign_slots();
}

void TileInterpreter::choose_tile() {
  whole_rows_ = std::ranges::any_of(program_.code, &Instruction::per_row);
  int64_t most_columns = kTilePoints;
  for (const Strided& operand : program_.operands) {
    const auto unit = std::ranges::find(operand.strides, 1);
    if (std::abs(operand.strides.back()) <= 1 || unit == operand.strides.end()) continue;
    transposed_loop_ = static_cast<int>(unit - operand.strides.begin());  // a transposed operand wants square tiles
    most_columns = std::max<int64_t>(32, kTilePoints / round_up(program_.sizes[transposed_loop_], 16) / 16 * 16);
  }
  tile_columns_ = whole_rows_ ? program_.sizes.back() : std::min(program_.sizes.back(), most_columns);
  if (column_loop_ > 0) tile_rows_ = std::max<int64_t>(kTilePoints / std::max(tile_columns_, kernels_.lanes), 1);
}

TileInterpreter::Line TileInterpreter::line_for(size_t number) const {
  const Instruction& instruction = program_.code[number];
  Line line{&instruction, instruction.arguments};
  int operand = instruction.operand;
  if (instruction.kind == Kind::ReduceRow) {
    line.reduce = kernels_.reduce_rows[instruction.arguments.size() == 2 ? 0 : static_cast<int>(instruction.combine)];
  } else if (instruction.kind == Kind::Apply) {
    const bool to_bool = instruction.op == Op::Cast && instruction.type == DType::Bool;
    line.map = to_bool ? kernels_.not_zero : kernels_.map[static_cast<int>(instruction.op)];
    const Instruction& next = program_.code[number + 1];
    if (next.kind == Kind::Store && next.type == DType::Float32 && !next.per_row) operand = next.operand;
  }
  if (operand >= 0) {
    line.memory = &program_.operands[operand];
    line.column_stride = line.memory->strides.back();
  }
  return line;
}

/// Lets `line` do the work of the function before it, if nothing else reads that.
void TileInterpreter::join_pair(Line& line) {
  const Instruction& second = *line.instruction;
  auto before = std::next(lines_.rbegin());
  while (before != lines_.rend() && before->instruction->kind == Kind::Load) ++before;
  if (second.kind != Kind::Apply || second.per_row || before == lines_.rend()) return;
  const Instruction& first = *before->instruction;
  const auto number = static_cast<int>(&first - program_.code.data());
  int64_t reads = 0;
  for (const Instruction& each : program_.code) reads += std::ranges::count(each.arguments, number);
  const bool leads = second.arguments.front() == number || (second.op != Op::Sub && second.arguments.back() == number);
  const auto i = std::ranges::find(kFirstOfPair, first.op) - kFirstOfPair;
  const auto j = std::ranges::find(kSecondOfPair, second.op) - kSecondOfPair;
  if (first.kind != Kind::Apply || first.per_row || before->arguments.size() != 2 || reads != 1 || !leads) return;
  if (i == kFirstOfPairCount || j == kSecondOfPairCount || before->map != kernels_.map[static_cast<int>(first.op)])
    return;
  line.map = kernels_.pairs[i][j];
  std::erase(line.arguments, number);
  line.arguments.insert(line.arguments.begin(), first.arguments.begin(), first.arguments.end());
  before->arguments.clear();
  before->skipped = true;
}

void TileInterpreter::assign_slots() {
  const int64_t slot_floats = round_up(tile_rows_ * std::max(tile_columns_, kernels_.lanes), 16);
  std::vector<size_t> last_use(lines_.size());
  for (size_t number = 0; number < lines_.size(); ++number) {
    for (const int argument : lines_[number].arguments) last_use[argument] = number;
  }
  std::vector<size_t> busy_until;
  for (size_t number = 0; number < lines_.size(); ++number) {
    Line& line = lines_[number];
    const bool is_load = line.instruction->kind == Kind::Load;
    const bool in_memory =
        is_load ? line.instruction->type == DType::Float32 && line.column_stride == 1 : line.memory != nullptr;
    if (in_memory || line.skipped) continue;
    auto free = std::ranges::find_if(busy_until, [&](size_t until) { return until < number; });
    if (free == busy_until.end()) free = busy_until.insert(free, 0);
    *free = last_use[number];
    line.slot = (free - busy_until.begin()) * slot_floats;
  }
  ensure(std::ssize(busy_until) * slot_floats <= kTileFloats, "a tile program's registers fit their space");
}

/// Rows need not be neighbours in memory, so a very short loop gives way to a longer one further out.
int TileInterpreter::row_loop_for(const Span& span) const {
  if (transposed_loop_ >= 0) return transposed_loop_;
  int best = column_loop_ - 1;
  for (int loop = best; loop >= 0 && span.length(best) < std::min<int64_t>(tile_rows_, 6); --loop) {
    if (span.length(loop) > span.length(best)) best = loop;
  }
  return best;
}

void TileInterpreter::run(const Context& context, const Span& span, int thread) const {
  const int row_loop = row_loop_for(span);
  const LoopSet outer = loop_range(0, column_loop_) & ~(row_loop < 0 ? 0 : loop_bit(row_loop));
  Tile tile{context, context.tile_space(thread), span.begin, row_loop, 1, 0};
  Point& corner = tile.corner;
  const int64_t first_row = row_loop < 0 ? 0 : span.begin[row_loop];
  const int64_t end_row = row_loop < 0 ? 1 : span.end[row_loop];
  do {
    for (int64_t row = first_row; row < end_row; row += tile_rows_) {
      if (row_loop >= 0) corner[row_loop] = row;
      tile.rows = std::min(tile_rows_, end_row - row);
      for (int64_t column = span.begin[column_loop_]; column < span.end[column_loop_]; column += tile_columns_) {
        corner[column_loop_] = column;
        tile.columns = std::min(tile_columns_, span.end[column_loop_] - column);
        run_tile(tile);
      }
    }
  } while (span.advance(corner, outer));
}

void TileInterpreter::run_tile(const Tile& tile) const {
  Rows results[kMostLines];
  Rows* result = results;
  for (const Line& line : lines_) {
    Rows arguments[3] = {};
    Rows* argument = arguments;
    for (const int number : line.arguments) *argument++ = results[number];
    switch (line.instruction->kind) {
      case Kind::Load:
        *result = load(line, tile);
        break;
      case Kind::Apply:
        if (!line.skipped) *result = apply(line, tile, arguments);
        break;
      case Kind::ReduceRow:
        line.reduce(tile.space + line.slot, arguments, tile.rows, tile.columns);
        *result = {tile.space + line.slot, kernels_.lanes, 0};
        break;
      case Kind::Store:
        if (line.instruction->per_row || line.instruction->type != DType::Float32) store(line, tile, arguments[0]);
    }
    ++result;
  }
}

Rows TileInterpreter::load(const Line& line, const Tile& tile) const {
  const DType type = line.instruction->type;
  const int64_t offset = offset_of(*line.memory, tile.corner);
  const std::byte* data = tile.context.buffers[line.memory->buffer];
  const float* floats = tile.context.floats(line.memory->buffer);
  if (type == DType::Float32 && line.column_stride == 1) return {floats + offset, tile.row_stride(line), 1};

  float* out = tile.space + line.slot;
  const int64_t rows = tile.row_stride(line) == 0 ? 1 : tile.rows;
  const int64_t width = line.column_stride == 0 ? kernels_.lanes : tile.columns;
  if (line.column_stride == 0) {
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t at = offset + row * tile.row_stride(line);
      float value = type == DType::Float32 ? floats[at] : 0;
      if (type != DType::Float32) read_floats(data, type, at, 0, &value, 1);
      for (int64_t lane = 0; lane < width; lane += 4) std::fill_n(out + row * width + lane, 4, value);
    }
  } else if (type == DType::Float32 && tile.row_stride(line) == 1 && rows >= 2) {
    kernels_.transpose({floats + offset, line.column_stride, out, width, rows, width});
  } else {
    for (int64_t row = 0; row < rows; ++row) {
      read_floats(data, type, offset + row * tile.row_stride(line), line.column_stride, out + row * width, width);
    }
  }
  return {out, tile.row_stride(line) == 0 ? 0 : width, line.column_stride == 0 ? 0 : 1};
}

Rows TileInterpreter::apply(const Line& line, const Tile& tile, Rows* arguments) const {
  const Instruction& instruction = *line.instruction;
  int64_t rows = tile.rows;
  int64_t columns = instruction.per_row ? kernels_.lanes : tile.columns;
  float* out = line.memory != nullptr ? tile.context.floats(line.memory->buffer) + offset_of(*line.memory, tile.corner)
                                      : tile.space + line.slot;
  const Rows result{out, line.memory != nullptr ? tile.row_stride(line) : columns, instruction.per_row ? 0 : 1};

  // Rows that follow each other without a gap are one long row.
  bool gapless = result.stride == columns;
  for (size_t i = 0; i < line.arguments.size(); ++i) gapless &= arguments[i].stride == columns * arguments[i].step;
  if (gapless) columns *= std::exchange(rows, 1);
  if (line.map != nullptr) {
    line.map(out, result.stride, arguments, rows, columns);
  } else {
    apply_by_element(instruction.op, out, result.stride, arguments, rows, columns);
  }
  return result;
}

void TileInterpreter::store(const Line& line, const Tile& tile, const Rows& result) const {
  const int64_t offset = offset_of(*line.memory, tile.corner);
  const int64_t columns = line.instruction->per_row ? 1 : tile.columns;
  for (int64_t row = 0; row < tile.rows; ++row) {
    const float* from = result.data + row * result.stride;
    const int64_t at = offset + row * tile.row_stride(line);
    if (line.instruction->type == DType::Float32) {
      tile.context.floats(line.memory->buffer)[at] = *from;
    } else {
      auto* to = reinterpret_cast<uint8_t*>(tile.context.buffers[line.memory->buffer]) + at;
      convert_run(from, to, columns, [](float value) { return static_cast<uint8_t>(value != 0); });
    }
  }
}

std::unique_ptr<Runner> tile_runner(const TileProgram& program, const Setting& setting) {
  return TileInterpreter::accepts(program) ? std::make_unique<TileRunner>(program, setting) : nullptr;
}

}  // namespace regio::cpu
