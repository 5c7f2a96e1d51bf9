#include "backend_cpu/tile/tile_interpreter.hpp"

#include <cstring>
#include <utility>

#include "backend_cpu/kernels/decoding/kernels.hpp"
#include "backend_cpu/scalar.hpp"
#include "core/parts.hpp"

namespace regio::cpu {
namespace {

using Kind = Instruction::Kind;

/// A few live tiles of this many floats, and the operands streaming by, fit a 32 KiB first-level cache.
constexpr int64_t kTilePoints = 1536;
constexpr size_t kMostLines = 192;
constexpr size_t kMostArguments = 5;

/// Stands for the scale of a quantisation that divides by none.
constexpr int kOneLine = kMostLines;
constexpr float kOnes[kByteLanes] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};

constexpr bool is_bfloat16(DType type) { return kMixedPart.is_built && type == DType::BFloat16; }

/// Rows that follow each other without a gap are one long row.
bool is_gapless(std::span<const Rows> operands, int64_t out_stride, int64_t columns) {
  const auto follows = [&](const Rows& operand) { return operand.stride == columns * operand.step; };
  return out_stride == columns && std::ranges::all_of(operands, follows);
}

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

/// Whether the function before a store puts its result in memory itself.
bool is_written_by_function(const Instruction& store, const TileProgram& program, const Plan& plan) {
  const Variable* variable = plan.buffers[program.operands[store.operand].buffer].variable.get();
  const bool is_sparse = variable != nullptr && variable->is_sparse();
  return !store.per_row && ((store.type == DType::Float32 && !is_sparse) || is_byte(store.type));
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
  for (int64_t j = 0; j < count; ++j) out[j] = static_cast<float>(from[j * stride]);
}

void read_floats(const std::byte* data, DType type, int64_t offset, int64_t stride, float* out, int64_t count) {
  if (type == DType::Float32) return gather_floats<float>(data + offset * 4, stride, out, count);
  if (type == DType::Bool || type == DType::UInt8) return gather_floats<uint8_t>(data + offset, stride, out, count);
  if (type == DType::Int8) return gather_floats<int8_t>(data + offset, stride, out, count);
  if (type == DType::Int32) return gather_floats<int32_t>(data + offset * 4, stride, out, count);
  convert(type, data + offset * element_bytes(type), stride, DType::Float32, out, 1, count);
}

/// Leaves alone the pages of a sparse variable that do not change. A whole tile would straddle more of them.
void copy_changes(const float* from, float* to, int64_t count) {
  constexpr int64_t kPiece = 128;
  for (int64_t j = 0; j < count; j += kPiece) {
    const size_t size_bytes = std::min(kPiece, count - j) * sizeof(float);
    if (std::memcmp(to + j, from + j, size_bytes) != 0) std::memcpy(to + j, from + j, size_bytes);
  }
}

class TileRunner final : public StepRunner {
 public:
  TileRunner(const TileProgram& program, const Setting& setting)
      : interpreter_(program, setting), tasks_(Span::of(program.sizes)) {
    const int64_t points = element_count(program.sizes);
    const int64_t row = program.sizes.back();
    const int64_t share = ceil_div(points, setting.tasks_for(points * std::ssize(program.code) / 4));
    const bool cuts_rows = share < row && !interpreter_.needs_whole_rows();
    tasks_.fit(~LoopSet{0}, cuts_rows ? share : std::max(share, row), cuts_rows ? kLineFloats : 1);
    task_count_ = tasks_.count();
  }

  void run(const Context& context) const override {
    context.pool.for_each(task_count_,
                          [&](int64_t task, int thread) { interpreter_.run(context, tasks_[task], thread); });
  }

  std::string name() const override { return "tiles"; }

 private:
  TileInterpreter interpreter_;
  Blocks tasks_;
  int64_t task_count_ = 0;
};

}  // namespace

bool TileInterpreter::accepts(const TileProgram& program) {
  return std::ranges::all_of(program.code, [&](const Instruction& line) {
    return line.kind != Kind::Apply || shares_tiles(line.op, program.code[line.arguments.back()].type, line.type);
  });
}

TileInterpreter::TileInterpreter(const TileProgram& program, const Setting& setting)
    : program_(program), kernels_(setting.kernels), column_loop_(static_cast<int>(program.sizes.size()) - 1) {
  ensure(program.code.size() <= kMostLines, "a tile program is short");
  choose_tile();
  for (size_t number = 0; number < program.code.size(); ++number) lines_.push_back(line_for(number, setting.plan));
  const auto count = static_cast<int>(lines_.size());
  for (int number = 0; number < count; ++number) {
    if (const std::optional<Stage> stage = quantization_at(program, number)) join_quantization(*stage);
  }
  for (int number = 0; number < count; ++number) {
    skip_widening(number);
    skip_narrowing(number);
    join_pair(number);
  }
  assign_slots();
}

void TileInterpreter::choose_tile() {
  whole_rows_ = std::ranges::any_of(program_.code, &Instruction::per_row);
  for (const Strided& operand : program_.operands) {
    const auto unit = std::ranges::find(operand.strides, 1);
    const bool is_transposed = std::abs(operand.strides.back()) > 1 && unit != operand.strides.end();
    const auto loop = static_cast<int>(unit - operand.strides.begin());
    if (is_transposed && program_.sizes[loop] > 2) transposed_loop_ = loop;  // two rows are too few for a tile
  }
  tile_columns_ = program_.sizes.back();
  if (!whole_rows_) tile_columns_ = std::min(tile_columns_, most_columns());
  if (column_loop_ > 0) tile_rows_ = std::max<int64_t>(kTilePoints / std::max(tile_columns_, kernels_.lanes), 1);
}

/// A transposed operand wants tiles with runs of whole cache lines in both directions.
int64_t TileInterpreter::most_columns() const {
  if (transposed_loop_ < 0) return kTilePoints;
  const int64_t rows = round_up(program_.sizes[transposed_loop_], kLineFloats);
  return std::max<int64_t>(kTilePoints / rows / kLineFloats, 2) * kLineFloats;
}

TileInterpreter::Line TileInterpreter::line_for(size_t number, const Plan& plan) const {
  const Instruction& instruction = program_.code[number];
  Line line{&instruction, instruction.arguments};
  int operand = instruction.operand;
  if (instruction.kind == Kind::ReduceRow) {
    line.reduce = row_kernel_for(kernels_, instruction.combine, instruction.arguments.size());
  } else if (instruction.kind == Kind::Apply) {
    const bool casts = instruction.op == Op::Cast;
    line.map =
        casts && instruction.type == DType::Bool ? kernels_.not_zero : kernels_.map[static_cast<int>(instruction.op)];
    if (is_byte(instruction.type)) {
      line.to_bytes = kernels_.bytes->narrow;
      if (casts) line.map = nullptr;
    }
    if (is_stored(program_, static_cast<int>(number)) &&
        is_written_by_function(program_.code[number + 1], program_, plan))
      operand = program_.code[number + 1].operand;
  } else if (instruction.kind == Kind::Store && is_written_by_function(instruction, program_, plan)) {
    line.skip();
  }
  if (operand >= 0) {
    line.memory = &program_.operands[operand];
    line.column_stride = line.memory->strides.back();
    line.is_uniform = instruction.kind == Kind::Load && loops_moving(*line.memory) == 0;
  }
  return line;
}

/// Lets the next function do the work of this line too, if only loads come between and a kernel has the pair.
void TileInterpreter::join_pair(int number) {
  const auto is_plain = [&](const Line& line) {
    const Instruction& function = *line.instruction;
    const bool is_on_floats = function.kind == Kind::Apply && function.type == DType::Float32 && !function.per_row;
    return is_on_floats && !line.skipped && line.map == kernels_.map[static_cast<int>(function.op)];
  };
  int after = number + 1;
  while (after < std::ssize(lines_) && lines_[after].instruction->kind == Kind::Load) ++after;
  const std::optional<Stage> stage = stage_after(program_, number);
  if (!stage || stage->lines.back() != after) return;
  Line& first = lines_[number];
  Line& second = lines_[after];
  const auto i = std::ranges::find(kFirstOfPair, first.instruction->op) - kFirstOfPair;
  const auto j = std::ranges::find(kSecondOfPair, stage->op) - kSecondOfPair;
  if (!is_plain(first) || !is_plain(second) || i == kFirstOfPairCount || j == kSecondOfPairCount) return;
  second.map = kernels_.pairs[i][j];
  std::erase(second.arguments, number);
  second.arguments.insert(second.arguments.begin(), first.arguments.begin(), first.arguments.end());
  first.skip();
}

/// Lets the cast that ends a quantisation do all of it, and the division before it.
void TileInterpreter::join_quantization(const Stage& stage) {
  const int last = stage.lines.back();
  const int scaled = program_.code[stage.lines.front()].arguments.front();
  const Instruction& source = program_.code[scaled];
  const bool is_quotient = source.kind == Kind::Apply && source.op == Op::Div && !source.per_row;
  const bool divides = is_quotient && stage_after(program_, scaled).has_value();
  const int first = divides ? scaled : stage.lines.front();
  // A store on the way might overwrite what the first line reads.
  const auto between = std::span(program_.code).subspan(first, last - first);
  if (std::ranges::count(between, Kind::Store, &Instruction::kind) > 0) return;
  std::vector<int> arguments = divides ? source.arguments : std::vector{scaled, kOneLine};
  arguments.insert(arguments.end(), stage.operands.begin(), stage.operands.end());
  lines_[first].skip();
  for (const int line : std::span(stage.lines).first(stage.lines.size() - 1)) lines_[line].skip();
  lines_[last].to_bytes = kernels_.bytes->quantize;
  lines_[last].arguments = std::move(arguments);
}

/// Other types are floats in the tile already, so the readers of a cast to floats can read its operand.
void TileInterpreter::skip_widening(int number) {
  Line& cast = lines_[number];
  const Instruction& instruction = *cast.instruction;
  if (instruction.kind != Kind::Apply || instruction.op != Op::Cast || instruction.type != DType::Float32) return;
  const int operand = instruction.arguments.front();
  if (program_.code[operand].type == DType::Float32 || is_stored(program_, number)) return;
  for (Line& reader : lines_) std::ranges::replace(reader.arguments, number, operand);
  cast.skip();
}

/// A store rounds to bfloat16 itself, so a cast that nothing else reads need not, if its operand has whole rows.
void TileInterpreter::skip_narrowing(int number) {
  Line& cast = lines_[number];
  if (cast.instruction->kind != Kind::Apply || !is_bfloat16(cast.instruction->type)) return;
  const Line& operand = lines_[cast.arguments.front()];
  const bool is_broadcast =
      operand.instruction->kind == Kind::Load ? operand.column_stride == 0 : operand.instruction->per_row;
  if (is_broadcast || !is_stored(program_, number) || is_read_after(program_, number, number + 1)) return;
  lines_[number + 1].arguments = std::exchange(cast.arguments, {});
  cast.skipped = true;
}

void TileInterpreter::assign_slots() {
  const int64_t slot_floats = round_up(tile_rows_ * std::max(tile_columns_, kernels_.lanes), 16);
  std::vector<size_t> last_use(lines_.size());
  for (size_t number = 0; number < lines_.size(); ++number) {
    for (const int argument : lines_[number].arguments) {
      if (argument == kOneLine) continue;
      last_use[argument] = number;
      lines_[argument].is_read = true;
    }
  }
  int64_t first_slot = 0;
  for (Line& line : lines_) {
    if (line.is_uniform) line.slot = std::exchange(first_slot, first_slot + kLineFloats);
  }
  std::vector<size_t> busy_until;
  for (size_t number = 0; number < lines_.size(); ++number) {
    Line& line = lines_[number];
    const bool are_floats = line.memory != nullptr && line.instruction->type == DType::Float32;
    const bool stays_in_memory = are_floats && (line.instruction->kind != Kind::Load || line.column_stride == 1);
    if (stays_in_memory || line.is_uniform || line.skipped || line.instruction->kind == Kind::Store) continue;
    auto free = std::ranges::find_if(busy_until, [&](size_t until) { return until < number; });
    if (free == busy_until.end()) free = busy_until.insert(free, 0);
    *free = last_use[number];
    line.slot = first_slot + (free - busy_until.begin()) * slot_floats;
  }
  bytes_slot_ = first_slot + std::ssize(busy_until) * slot_floats;
  ensure(bytes_slot_ + slot_floats <= kTileFloats, "a tile program's registers fit their space");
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
  Rows results[kMostLines + 1];
  results[kOneLine] = {kOnes, 0, 0};
  for (const Line& line : lines_) {
    if (line.is_uniform) load(line, tile, results[&line - lines_.data()]);
  }
  do {
    for (int64_t row = first_row; row < end_row; row += tile_rows_) {
      if (row_loop >= 0) corner[row_loop] = row;
      tile.rows = std::min(tile_rows_, end_row - row);
      for (int64_t column = span.begin[column_loop_]; column < span.end[column_loop_]; column += tile_columns_) {
        corner[column_loop_] = column;
        tile.columns = std::min(tile_columns_, span.end[column_loop_] - column);
        run_tile(tile, results);
      }
    }
  } while (span.advance(corner, outer));
}

void TileInterpreter::run_tile(const Tile& tile, Rows* results) const {
  for (const Line& line : lines_) {
    if (line.skipped || line.is_uniform) continue;
    Rows& result = results[&line - lines_.data()];
    Rows arguments[kMostArguments];
    Rows* argument = arguments;
    for (const int number : line.arguments) *argument++ = results[number];
    switch (line.instruction->kind) {
      case Kind::Load:
        load(line, tile, result);
        break;
      case Kind::Apply:
        result = line.to_bytes != nullptr ? apply_to_bytes(line, tile, arguments) : apply(line, tile, arguments);
        break;
      case Kind::ReduceRow:
        line.reduce(tile.space + line.slot, arguments, tile.rows, tile.columns);
        result = {tile.space + line.slot, kernels_.lanes, 0};
        break;
      case Kind::Store:
        store(line, tile, arguments[0]);
    }
  }
}

void TileInterpreter::load(const Line& line, const Tile& tile, Rows& result) const {
  const DType type = line.instruction->type;
  const int64_t offset = offset_of(*line.memory, tile.corner);
  const std::byte* data = tile.context.buffers[line.memory->buffer];
  const float* floats = tile.context.floats(line.memory->buffer);
  if (type == DType::Float32 && line.column_stride == 1) {
    result = {floats + offset, tile.row_stride(line), 1};
    return;
  }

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
  } else if (line.column_stride == 1 && element_bytes(type) == 1) {
    const ByteRows bytes{tile.bytes(line), tile.row_stride(line)};
    const bool is_one_row = bytes.stride == width;
    kernels_.bytes->widen(out, width, bytes, type == DType::Int8, is_one_row ? 1 : rows,
                          is_one_row ? rows * width : width);
  } else if (line.column_stride == 1 && is_bfloat16(type)) {
    const int64_t together = tile.row_stride(line) == width ? rows : 1;
    for (int64_t row = 0; row < rows; row += together)
      kernels_.widening->from_bfloat16(data, offset + row * tile.row_stride(line), together * width, out + row * width);
  } else {
    for (int64_t row = 0; row < rows; ++row) {
      read_floats(data, type, offset + row * tile.row_stride(line), line.column_stride, out + row * width, width);
    }
  }
  result = {out, tile.row_stride(line) == 0 ? 0 : width, line.column_stride == 0 ? 0 : 1};
}

Rows TileInterpreter::apply(const Line& line, const Tile& tile, Rows* arguments) const {
  const Instruction& instruction = *line.instruction;
  int64_t rows = tile.rows;
  int64_t columns = instruction.per_row ? kernels_.lanes : tile.columns;
  const bool in_memory = line.memory != nullptr && instruction.type == DType::Float32;
  float* out = in_memory ? tile.context.floats(line.memory->buffer) + offset_of(*line.memory, tile.corner)
                         : tile.space + line.slot;
  const Rows result{out, in_memory ? tile.row_stride(line) : columns, instruction.per_row ? 0 : 1};
  if (is_gapless({arguments, line.arguments.size()}, result.stride, columns)) columns *= std::exchange(rows, 1);
  if (line.map != nullptr) {
    line.map(out, result.stride, arguments, rows, columns);
  } else {
    apply_by_element(instruction.op, out, result.stride, arguments, rows, columns);
  }
  if (is_bfloat16(instruction.type)) {
    auto* rounded = reinterpret_cast<std::byte*>(tile.space + bytes_slot_);
    kernels_.widening->to_bfloat16(out, rows * columns, rounded);
    kernels_.widening->from_bfloat16(rounded, 0, rows * columns, out);
  }
  return result;
}

/// The result passes through bytes even if it is not stored, since that wraps it around as its type does.
Rows TileInterpreter::apply_to_bytes(const Line& line, const Tile& tile, Rows* arguments) const {
  const bool per_row = line.instruction->per_row;
  const int64_t width = per_row ? kernels_.lanes : tile.columns;
  size_t argument_count = line.arguments.size();
  if (line.map != nullptr) {
    arguments[0] = apply(line, tile, arguments);
    argument_count = 1;
  }
  const ByteRows bytes = line.memory != nullptr ? ByteRows{tile.bytes(line), tile.row_stride(line)}
                                                : ByteRows{reinterpret_cast<uint8_t*>(tile.space + bytes_slot_), width};
  const bool is_one_row = is_gapless({arguments, argument_count}, bytes.stride, width);
  const int64_t rows = is_one_row ? 1 : tile.rows;
  const int64_t columns = is_one_row ? tile.rows * width : width;
  line.to_bytes(bytes, arguments, rows, columns);
  float* out = tile.space + line.slot;
  if (line.is_read) kernels_.bytes->widen(out, width, bytes, line.instruction->type == DType::Int8, rows, columns);
  return {out, width, per_row ? 0 : 1};
}

void TileInterpreter::store(const Line& line, const Tile& tile, const Rows& result) const {
  const int64_t columns = line.instruction->per_row ? 1 : tile.columns;
  if (is_byte(line.instruction->type))
    return kernels_.bytes->narrow({tile.bytes(line), tile.row_stride(line)}, &result, tile.rows, columns);
  const int64_t offset = offset_of(*line.memory, tile.corner);
  if (is_bfloat16(line.instruction->type)) {
    const int64_t together = is_gapless({&result, 1}, tile.row_stride(line), columns) ? tile.rows : 1;
    for (int64_t row = 0; row < tile.rows; row += together) {
      std::byte* to = tile.context.buffers[line.memory->buffer] + 2 * (offset + row * tile.row_stride(line));
      kernels_.widening->to_bfloat16(result.data + row * result.stride, together * columns, to);
    }
    return;
  }
  for (int64_t row = 0; row < tile.rows; ++row) {
    const float* from = result.data + row * result.stride;
    const int64_t at = offset + row * tile.row_stride(line);
    if (line.instruction->type == DType::Float32) {
      float* to = tile.context.floats(line.memory->buffer) + at;
      if (columns == 1) {
        *to = *from;
      } else {
        copy_changes(from, to, columns);
      }
    } else {
      auto* to = reinterpret_cast<uint8_t*>(tile.context.buffers[line.memory->buffer]) + at;
      convert_run(from, to, columns, [](float value) { return static_cast<uint8_t>(value != 0); });
    }
  }
}

std::unique_ptr<StepRunner> tile_runner(const TileProgram& program, const Setting& setting) {
  return TileInterpreter::accepts(program) ? std::make_unique<TileRunner>(program, setting) : nullptr;
}

}  // namespace regio::cpu
