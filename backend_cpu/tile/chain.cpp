#include "backend_cpu/tile/chain.hpp"

#include "backend_cpu/span.hpp"

namespace regio::cpu {
namespace {

/// The function that alone reads `line`, and reads it once, as its first operand or as either of a sum or a product.
std::optional<Stage> function_after(const TileProgram& program, int line) {
  std::optional<Stage> stage;
  for (int later = line + 1; later < std::ssize(program.code); ++later) {
    const Instruction& reader = program.code[later];
    std::vector<int> others = reader.arguments;
    const size_t reads = std::erase(others, line);
    if (reads == 0) continue;
    const bool is_function = reader.kind == Instruction::Kind::Apply && !reader.per_row;
    const bool comes_first = reader.arguments.front() == line || reader.op == Op::Add || reader.op == Op::Mul;
    if (stage || reads > 1 || !is_function || !comes_first) return std::nullopt;
    stage = Stage{reader.op, std::move(others), {later}};
  }
  return stage;
}

int first_store_of(const TileProgram& program) {
  const auto store = std::ranges::find(program.code, Instruction::Kind::Store, &Instruction::kind);
  return static_cast<int>(store - program.code.begin());
}

/// For each line, whether a store depends on it once the result of `given` is known.
std::vector<uint8_t> lines_needed_beside(const TileProgram& program, int given) {
  std::vector<uint8_t> needed(program.code.size());
  for (int number = static_cast<int>(program.code.size()); number-- > 0;) {
    if (program.code[number].kind == Instruction::Kind::Store) needed[number] = 1;
    if (needed[number] == 0 || number == given) continue;
    for (const int argument : program.code[number].arguments) needed[argument] = 1;
  }
  return needed;
}

int line_of_sums(const ReduceStep& step) {
  const TileProgram& program = step.epilogue.value();
  const auto loads_sums = [&](const Instruction& line) {
    return line.kind == Instruction::Kind::Load && program.operands[line.operand].buffer == step.target.buffer;
  };
  return static_cast<int>(std::ranges::find_if(program.code, loads_sums) - program.code.begin());
}

}  // namespace

bool is_stored(const TileProgram& program, int line) {
  return line + 1 < std::ssize(program.code) && program.code[line + 1].kind == Instruction::Kind::Store;
}

bool is_read_after(const TileProgram& program, int line, int last) {
  return std::any_of(program.code.begin() + last + 1, program.code.end(),
                     [&](const Instruction& reader) { return std::ranges::count(reader.arguments, line) > 0; });
}

std::optional<Stage> quantization_at(const TileProgram& program, int line) {
  const Instruction& first = program.code[line];
  if (first.kind != Instruction::Kind::Apply || first.op != Op::Round || first.per_row) return std::nullopt;
  Stage whole{Op::Round, {}, {line}};
  for (const Op op : {Op::Add, Op::Clamp, Op::Cast}) {
    const std::optional<Stage> part = function_after(program, whole.lines.back());
    if (!part || part->op != op) return std::nullopt;
    whole.lines.push_back(part->lines.back());
    for (const int operand : part->operands) whole.operands.push_back(operand);
  }
  if (!is_byte(program.code[whole.lines.back()].type)) return std::nullopt;
  return whole;
}

std::optional<Stage> stage_after(const TileProgram& program, int line) {
  std::optional<Stage> function = function_after(program, line);
  std::optional<Stage> quantization = function ? quantization_at(program, function->lines.back()) : std::nullopt;
  return std::move(quantization ? quantization : function);
}

Chain::Chain(const ReduceStep& step) : Chain(step.epilogue.value(), line_of_sums(step)) {}

void Chain::move_to(int line) {
  line_ = line;
  next_ = stage_after(*program_, line);
  if (next_ && !can_end_at(next_->lines.back())) next_.reset();
  if (next_is(Op::Cast) && program_->code[next()->lines.back()].type == type()) advance();
}

bool Chain::skip_to(int line) {
  if (!can_end_at(line) || lines_needed_beside(*program_, line)[line_] != 0) return false;
  move_to(line);
  return true;
}

const Strided* Chain::loaded(int line, DType type) const {
  const Instruction& load = program_->code[line];
  return load.kind == Instruction::Kind::Load && load.type == type ? &program_->operands[load.operand] : nullptr;
}

const Strided* Chain::number(int line) const {
  const Strided* operand = loaded(line);
  return operand != nullptr && loops_moving(*operand) == 0 ? operand : nullptr;
}

// A store may take over the memory of whatever has been read before it. The next two keep that true.

const Strided* Chain::destination_of(int line) const {
  if (first_store_of(*program_) != line + 1) return nullptr;
  const std::vector<uint8_t> needed = lines_needed_beside(*program_, line);
  for (int earlier = 0; earlier < line; ++earlier) {
    const bool has_yet_to_read = needed[earlier] != 0 && program_->code[earlier].kind != Instruction::Kind::Load;
    if (has_yet_to_read) return nullptr;
  }
  return &program_->operands[program_->code[line + 1].operand];
}

bool Chain::can_end_at(int line) const {
  if (destination_of(line) != nullptr) return true;
  // The value waits in the memory of the sums, which the first store may take.
  const int first_store = first_store_of(*program_);
  return line < first_store && !is_read_after(*program_, line, first_store);
}

TileProgram Chain::rest(const Strided& waiting) const {
  const Strided* stored = destination();
  TileProgram rest{program_->sizes, program_->operands};
  rest.operands.push_back(stored != nullptr ? *stored : waiting);
  rest.operands.back().strides.resize(rest.sizes.size());
  const auto append = [&](Instruction line) {
    rest.code.push_back(std::move(line));
    return static_cast<int>(rest.code.size()) - 1;
  };
  const std::vector<uint8_t> needed = lines_needed_beside(*program_, line_);
  std::vector<int> renumbered(needed.size());
  for (int number = 0; number < std::ssize(needed); ++number) {
    const bool is_done = needed[number] == 0 || (stored != nullptr && number == line_ + 1);
    if (is_done) continue;
    Instruction line = program_->code[number];
    for (int& argument : line.arguments) argument = renumbered[argument];
    if (number == line_) {
      line = {.type = stored != nullptr ? type() : DType::Float32,
              .operand = static_cast<int>(program_->operands.size())};
      // A store follows a function, and bytes that wait as floats become bytes again.
      const bool needs_cast = stored == nullptr && (is_stored(*program_, line_) || type() != DType::Float32);
      if (needs_cast) line = {.kind = Instruction::Kind::Apply, .type = type(), .arguments = {append(line)}};
    }
    renumbered[number] = append(std::move(line));
  }
  if (first_store_of(rest) == std::ssize(rest.code)) rest.code.clear();
  return rest;
}

}  // namespace regio::cpu
