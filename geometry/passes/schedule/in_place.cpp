#include "geometry/passes/schedule/in_place.hpp"

#include <algorithm>

namespace regio {

const TileProgram* tile_program_of(const Step& step) {
  if (const auto* reduce = std::get_if<ReduceStep>(&step.body)) return reduce->epilogue ? &*reduce->epilogue : nullptr;
  return std::get_if<TileProgram>(&step.body);
}

bool may_overwrite(const Step& step, BufferId result, BufferId old) {
  const TileProgram* tiles = tile_program_of(step);
  if (tiles == nullptr) return false;
  if (const auto* reduce = std::get_if<ReduceStep>(&step.body)) {
    if (std::ranges::any_of(reduce->factors, [&](const Strided& factor) { return factor.buffer == old; })) return false;
  }
  const auto touches = [&](const Instruction& line, Instruction::Kind kind, BufferId buffer) {
    return line.kind == kind && tiles->operands[line.operand].buffer == buffer;
  };
  const auto store = std::ranges::find_if(
      tiles->code, [&](const Instruction& line) { return touches(line, Instruction::Kind::Store, result); });
  if (store == tiles->code.end()) return false;
  const Strided& written = tiles->operands[store->operand];
  for (auto line = tiles->code.begin(); line != tiles->code.end(); ++line) {
    if (touches(*line, Instruction::Kind::Store, old)) return false;
    for (const int argument : line->arguments) {
      if (!touches(tiles->code[argument], Instruction::Kind::Load, old)) continue;
      const Strided& read = tiles->operands[tiles->code[argument].operand];
      if (line > store || read.offset != written.offset || read.strides != written.strides) return false;
    }
  }
  return true;
}

}  // namespace regio
