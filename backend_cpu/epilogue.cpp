#include "backend_cpu/epilogue.hpp"

#include <cmath>

namespace regio::cpu {

/// Reads a tile program as the stages of a Finish, in their order.
class Epilogue::Matcher {
 public:
  Matcher(const ReduceStep& step, const TileProgram& program, LoopSet rows)
      : step_(step), program_(program), rows_(rows) {}

  std::optional<Chain> match() {
    const std::vector<Instruction>& code = program_.code;
    for (size_t number = 0; number + 1 < code.size(); ++number) {
      const Instruction& line = code[number];
      if (line.type != DType::Float32) return std::nullopt;
      if (line.kind == Instruction::Kind::Load && program_.operands[line.operand].buffer != step_.target.buffer)
        continue;
      if (line.kind == Instruction::Kind::Load ? current_ >= 0 : line.kind != Instruction::Kind::Apply || !take(line))
        return std::nullopt;
      current_ = static_cast<int>(number);
    }
    chain_.result = &program_.operands[code.back().operand];
    return chain_;
  }

 private:
  enum class Stage : uint8_t { Start, Bias, Addend, Clamp, GateLow, GateHigh };
  enum class Pattern : uint8_t { Scalar, Column, Elements };

  /// The operand that an argument loads, if it has the pattern.
  const Strided* loaded(int argument, Pattern pattern) const {
    const Instruction& line = program_.code[argument];
    if (line.kind != Instruction::Kind::Load) return nullptr;
    const Strided& operand = program_.operands[line.operand];
    bool fits = operand.buffer != step_.target.buffer;
    for (int loop = 0; loop < step_.target_loops; ++loop) {
      const int64_t stride = operand.strides[loop];
      if (pattern == Pattern::Scalar) fits &= stride == 0;
      if (pattern == Pattern::Elements) fits &= stride == step_.target.strides[loop];
      if (pattern == Pattern::Column)
        fits &= loop + 1 == step_.target_loops ? stride == 1 : stride == 0 || (rows_ & loop_bit(loop)) == 0;
    }
    return fits ? &operand : nullptr;
  }

  bool enter(Stage stage, const Strided*& slot, const Strided* operand) {
    if (stage <= stage_ || operand == nullptr) return false;
    stage_ = stage;
    slot = operand;
    return true;
  }

  bool take(const Instruction& line) {
    const std::vector<int>& arguments = line.arguments;
    if (line.op == Op::Add && (arguments[0] == current_ || arguments[1] == current_)) {
      const int other = arguments[arguments[0] == current_ ? 1 : 0];
      return enter(Stage::Bias, chain_.bias, loaded(other, Pattern::Column)) ||
             enter(Stage::Addend, chain_.addend, loaded(other, Pattern::Elements));
    }
    if (arguments[0] != current_) return false;
    if (line.op == Op::Relu && stage_ < Stage::Clamp) {
      stage_ = Stage::Clamp;
      return chain_.clamps = true;
    }
    if (line.op == Op::Clamp) {
      chain_.low = loaded(arguments[1], Pattern::Scalar);
      return chain_.clamps =
                 chain_.low != nullptr && enter(Stage::Clamp, chain_.high, loaded(arguments[2], Pattern::Scalar));
    }
    if (line.op != Op::KeepIfLess) return line.op == Op::Cast;
    if (stage_ == Stage::GateLow) {
      return loaded(arguments[1], Pattern::Elements) == chain_.gate &&
             enter(Stage::GateHigh, chain_.gate_high, loaded(arguments[2], Pattern::Scalar));
    }
    chain_.gate_low = loaded(arguments[1], Pattern::Scalar);
    return chain_.gate_low != nullptr && enter(Stage::GateLow, chain_.gate, loaded(arguments[2], Pattern::Elements));
  }

  const ReduceStep& step_;
  const TileProgram& program_;
  LoopSet rows_;
  Chain chain_;
  Stage stage_ = Stage::Start;
  int current_ = -1;
};

Epilogue::Epilogue(const ReduceStep& step, const Setting& setting, std::optional<LoopSet> rows) : step_(step) {
  if (!step.epilogue) return;
  // The plain sums are then never stored, so nothing else may need them: the result must be placed over them.
  const Buffer& sums = setting.plan.buffers[step.target.buffer];
  const Buffer& result = setting.plan.buffers[step.epilogue->operands.back().buffer];
  const bool replaces_sums =
      sums.storage == Storage::Arena && result.storage == Storage::Arena && sums.place == result.place;
  const bool in_registers = rows && step.combine == Combine::Sum && replaces_sums;
  if (const std::optional<Chain> chain = in_registers ? Matcher(step, *step.epilogue, *rows).match() : std::nullopt) {
    chain_ = *chain;
  } else {
    tiles_.emplace(*step.epilogue, setting.kernels);
  }
}

Finish Epilogue::finish(const Context& context, const Point& corner, bool first_taps, bool last_taps) const {
  float* sums = context.floats(step_.target.buffer);
  Finish finish{.earlier = first_taps ? nullptr : sums, .result = sums};
  if (!last_taps || chain_.result == nullptr) return finish;
  const auto start = [&](const Strided* operand) {
    return operand == nullptr ? nullptr : context.floats(operand->buffer) + operand->offset;
  };
  if (chain_.bias != nullptr) finish.bias = context.floats(chain_.bias->buffer) + offset_of(*chain_.bias, corner);
  finish.addend = start(chain_.addend);
  finish.clamps = chain_.clamps;
  finish.low = chain_.low != nullptr ? *start(chain_.low) : 0;
  finish.high = chain_.high != nullptr ? *start(chain_.high) : HUGE_VALF;
  finish.gate = start(chain_.gate);
  finish.gate_low = chain_.gate_low != nullptr ? *start(chain_.gate_low) : 0;
  finish.gate_has_high = chain_.gate_high != nullptr;
  finish.gate_high = finish.gate_has_high ? *start(chain_.gate_high) : 0;
  finish.result = context.floats(chain_.result->buffer);
  return finish;
}

}  // namespace regio::cpu
