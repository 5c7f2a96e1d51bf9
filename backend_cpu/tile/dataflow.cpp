#include "backend_cpu/tile/dataflow.hpp"

#include <algorithm>

namespace regio::cpu {

int sole_reader(const TileProgram& program, int line) {
  int reader = kNoLine;
  for (int later = line + 1; later < std::ssize(program.code); ++later) {
    const int64_t reads = std::ranges::count(program.code[later].arguments, line);
    if (reads == 0) continue;
    if (reads > 1 || reader != kNoLine) return kNoLine;
    reader = later;
  }
  return reader;
}

bool is_stored(const TileProgram& program, int line) {
  return line + 1 < std::ssize(program.code) && program.code[line + 1].kind == Instruction::Kind::Store;
}

std::optional<Rounding> rounding_from(const TileProgram& program, int line) {
  const auto applies = [&](int number, Op op) {
    if (number == kNoLine) return false;
    const Instruction& instruction = program.code[number];
    return instruction.kind == Instruction::Kind::Apply && instruction.op == op && !instruction.per_row;
  };
  const auto next = [&](int number, Op op) {
    const int reader = number == kNoLine ? kNoLine : sole_reader(program, number);
    return applies(reader, op) && program.code[reader].arguments.front() == number ? reader : kNoLine;
  };
  if (!applies(line, Op::Round)) return std::nullopt;
  const int add = next(line, Op::Add);
  const int clamp = next(add, Op::Clamp);
  const int cast = next(clamp, Op::Cast);
  if (cast == kNoLine || !is_byte(program.code[cast].type)) return std::nullopt;
  const std::vector<int>& bounds = program.code[clamp].arguments;
  return Rounding{line, add, clamp, cast, program.code[add].arguments[1], bounds[1], bounds[2]};
}

TileProgram without_unused_lines(const TileProgram& program) {
  std::vector<bool> used(program.code.size());
  for (size_t number = program.code.size(); number-- > 0;) {
    if (program.code[number].kind == Instruction::Kind::Store) used[number] = true;
    for (const int argument : program.code[number].arguments) used[argument] = used[argument] || used[number];
  }
  TileProgram kept{program.sizes, program.operands};
  std::vector<int> renumbered(program.code.size());
  for (size_t number = 0; number < program.code.size(); ++number) {
    if (!used[number]) continue;
    renumbered[number] = static_cast<int>(kept.code.size());
    for (int& argument : kept.code.emplace_back(program.code[number]).arguments) argument = renumbered[argument];
  }
  return kept;
}

}  // namespace regio::cpu
