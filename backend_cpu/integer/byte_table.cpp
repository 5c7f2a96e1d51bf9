#include "backend_cpu/integer/byte_table.hpp"

#include <numeric>

#include "core/convert.hpp"

namespace regio::cpu {
namespace {

/// A line's result for each bit pattern of the byte. Empty if it depends on anything else.
using Outcomes = std::vector<float>;

std::vector<uint8_t> narrowed(const Outcomes& numbers, const Kernels& kernels) {
  std::vector<uint8_t> bytes(kCodeCount);
  const Rows operand{numbers.data(), 0, 1};
  kernels.bytes->narrow({bytes.data(), 0}, &operand, 1, kCodeCount);
  return bytes;
}

Outcomes widened(std::vector<uint8_t> bytes, DType type, const Kernels& kernels) {
  Outcomes numbers(kCodeCount);
  kernels.bytes->widen(numbers.data(), 0, {bytes.data(), 0}, type == DType::Int8, 1, kCodeCount);
  return numbers;
}

/// By the kernels of tile programs, so the table has the bits that those would give.
Outcomes outcomes_of(const Instruction& line, const std::vector<Outcomes>& earlier, const Kernels& kernels) {
  const bool is_held_as_float = line.type == DType::Float32 || line.type == DType::Bool || is_byte(line.type);
  if (line.kind != Instruction::Kind::Apply || !is_held_as_float) return {};
  const bool tests_for_zero = line.op == Op::Cast && line.type == DType::Bool;
  const MapKernel map = tests_for_zero ? kernels.not_zero : kernels.map[static_cast<int>(line.op)];
  if (map == nullptr) return {};
  std::vector<Rows> operands;
  for (const int argument : line.arguments) {
    if (earlier[argument].empty()) return {};
    operands.push_back({earlier[argument].data(), 0, 1});
  }
  Outcomes numbers(kCodeCount);
  map(numbers.data(), 0, operands.data(), 1, kCodeCount);
  return is_byte(line.type) ? widened(narrowed(numbers, kernels), line.type, kernels) : numbers;
}

}  // namespace

std::optional<float> constant_of(const TileProgram& program, int line, const Setting& setting) {
  const Instruction& load = program.code[line];
  if (load.kind != Instruction::Kind::Load) return std::nullopt;
  const Strided& operand = program.operands[load.operand];
  const Buffer& buffer = setting.plan.buffers[operand.buffer];
  if (buffer.storage != Storage::Constant || loops_moving(operand) != 0) return std::nullopt;
  const Tensor constant = setting.weights.borrow(*buffer.weight);
  float number = 0;
  convert(load.type, constant.data() + operand.offset * element_bytes(load.type), 1, DType::Float32, &number, 1, 1);
  return number;
}

std::vector<uint8_t> take_table(Chain& chain, const Setting& setting) {
  const FlushDenormals as_when_steps_run;
  const TileProgram& program = chain.program();
  const int first = chain.line();
  std::vector<uint8_t> patterns(kCodeCount);
  std::iota(patterns.begin(), patterns.end(), 0);

  std::vector<Outcomes> outcomes;
  for (int line = 0; line < std::ssize(program.code); ++line) {
    if (line == first) {
      outcomes.push_back(widened(patterns, chain.type(), setting.kernels));
    } else if (const std::optional<float> number = constant_of(program, line, setting)) {
      outcomes.emplace_back(kCodeCount, *number);
    } else {
      outcomes.push_back(outcomes_of(program.code[line], outcomes, setting.kernels));
    }
  }
  for (int line = static_cast<int>(outcomes.size()) - 1; line > first; --line) {
    const bool gives_bytes = !outcomes[line].empty() && is_byte(program.code[line].type);
    if (gives_bytes && chain.skip_to(line)) return narrowed(outcomes[line], setting.kernels);
  }
  return {};
}

}  // namespace regio::cpu
