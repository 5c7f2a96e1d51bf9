#include "backend_cpu/product/epilogue.hpp"

#include <cmath>

namespace regio::cpu {

/// Reads a tile program as the stages of a Finish, in their order.
class Epilogue::Matcher {
 public:
  Matcher(const ReduceStep& step, const TileProgram& program, LoopSet rows)
      : step_(step), program_(program), rows_(rows) {}

  /// Takes as many lines as it can. `rest` becomes the program that remains, which is empty if none does.
  Chain match(TileProgram& rest) {
    const std::vector<Instruction>& code = program_.code;
    Chain best;
    for (size_t number = 0; number < code.size() && code[number].type == DType::Float32; ++number) {
      const Instruction& line = code[number];
      if (line.kind == Instruction::Kind::Load && program_.operands[line.operand].buffer != step_.target.buffer)
        continue;
      if (line.kind == Instruction::Kind::Load ? current_ >= 0 : line.kind != Instruction::Kind::Apply || !take(line))
        break;
      if (is_read_after(current_, number)) break;
      current_ = static_cast<int>(number);
      if (line.kind == Instruction::Kind::Load) continue;
      // A result that is not stored waits in the target's memory, which the next store may take over.
      const auto store = std::find_if(code.begin() + number, code.end(),
                                      [](const Instruction& each) { return each.kind == Instruction::Kind::Store; });
      const bool stored = store == code.begin() + number + 1;
      if (!stored && is_read_after(current_, store - code.begin())) continue;
      best = chain_;
      best.result = stored ? &program_.operands[code[number + 1].operand] : &step_.target;
      rest = rest_from(*best.result, number + (stored ? 2 : 1));
    }
    return best;
  }

 private:
  enum class Stage : uint8_t { Start, Scale, Bias, Addend, Clamp, GateLow, GateHigh };
  enum class Pattern : uint8_t { Scalar, Column, Elements };

  bool is_read_after(int result, size_t number) const {
    return std::ranges::any_of(std::span(program_.code).subspan(number + 1),
                               [&](const Instruction& line) { return std::ranges::count(line.arguments, result) > 0; });
  }

  /// The lines from `first` on, after loads of the chain's result and of the earlier operands that they read.
  TileProgram rest_from(Strided result, size_t first) const {
    TileProgram rest{program_.sizes, program_.operands};
    result.strides.resize(rest.sizes.size());
    rest.operands.push_back(std::move(result));
    std::vector<int> renumbered(program_.code.size());
    for (size_t number = 0; number < program_.code.size(); ++number) {
      if (number < first && !is_read_after(static_cast<int>(number), first - 1)) continue;
      Instruction line = program_.code[number];
      if (static_cast<int>(number) == current_) line = {.operand = static_cast<int>(program_.operands.size())};
      for (int& argument : line.arguments) argument = renumbered[argument];
      renumbered[number] = static_cast<int>(rest.code.size());
      rest.code.push_back(std::move(line));
    }
    return rest;
  }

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
    if ((line.op == Op::Add || line.op == Op::Mul) && (arguments[0] == current_ || arguments[1] == current_)) {
      const int other = arguments[arguments[0] == current_ ? 1 : 0];
      if (line.op == Op::Mul) return enter(Stage::Scale, chain_.scale, loaded(other, Pattern::Scalar));
      return enter(Stage::Bias, chain_.bias, loaded(other, Pattern::Column)) ||
             enter(Stage::Addend, chain_.addend, loaded(other, Pattern::Elements));
    }
    if (arguments[0] != current_) return false;
    if ((line.op == Op::Relu || line.op == Op::HardSwish) && stage_ < Stage::Clamp) {
      stage_ = Stage::Clamp;
      (line.op == Op::Relu ? chain_.clamps : chain_.swishes) = true;
      return true;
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
  if (step.epilogue) {
    rest_ = *step.epilogue;
    if (rows && step.combine == Combine::Sum && !step.target_escapes)
      chain_ = Matcher(step, *step.epilogue, *rows).match(rest_);
    if (!rest_.code.empty()) {
      tiles_.emplace(rest_, setting);
      if (flatten_rest()) flat_tiles_.emplace(flat_rest_, setting);
    }
  }
  choose_fetched(setting.plan);
}

bool Epilogue::lies_as_target(const Strided& operand) const {
  return std::equal(step_.target.strides.begin(), step_.target.strides.begin() + step_.target_loops,
                    operand.strides.begin());
}

bool Epilogue::flatten_rest() {
  flat_rest_ = {{element_count(rest_.sizes)}, rest_.operands, rest_.code};
  for (Strided& operand : flat_rest_.operands) operand.strides = {lies_as_target(operand) ? 1 : 0};
  return std::ranges::all_of(rest_.code, [&](const Instruction& line) {
    if (line.operand < 0 || lies_as_target(rest_.operands[line.operand])) return true;
    return std::ranges::count(rest_.operands[line.operand].strides, 0) == step_.target_loops;
  });
}

void Epilogue::run(const Context& context, const Span& span, int thread) const {
  constexpr int64_t kShortestStretch = 768;
  if (!tiles_) return;
  int loop = step_.target_loops - 1;
  while (loop > 0 && span.length(loop) == step_.sizes[loop]) --loop;
  const int64_t length = span.points(loop_range(loop, step_.target_loops));
  if (!flat_tiles_ || length < kShortestStretch) return tiles_->run(context, span, thread);
  Span stretch{1};
  Point point = span.begin;
  do {
    stretch.begin[0] = offset_of(step_.target, point);
    stretch.end[0] = stretch.begin[0] + length;
    flat_tiles_->run(context, stretch, thread);
  } while (span.advance(point, loop_range(0, loop)));
}

void Epilogue::choose_fetched(const Plan& plan) {
  constexpr int64_t kCachedFloats = 32 << 10;
  const auto add = [&](const Strided& operand) {
    const Buffer& buffer = plan.buffers[operand.buffer];
    const auto is_same = [&](BufferId other) {
      const bool both_in_arena = buffer.storage == Storage::Arena && plan.buffers[other].storage == Storage::Arena;
      return other == operand.buffer || (both_in_arena && plan.buffers[other].place == buffer.place);
    };
    const bool alike = buffer.type == DType::Float32 && operand.offset == 0 && lies_as_target(operand);
    if (alike && buffer.size > kCachedFloats && fetched_.size() + 1 < std::size(Finish().fetched) &&
        std::ranges::none_of(fetched_, is_same)) {
      fetched_.push_back(operand.buffer);
    }
  };
  add(step_.target);
  if (!step_.epilogue) return;
  for (const Strided& operand : step_.epilogue->operands) add(operand);
}

Finish Epilogue::finish(const Context& context, const Point& corner, bool first_taps, bool last_taps) const {
  float* sums = context.floats(step_.target.buffer);
  Finish finish{.earlier = first_taps ? nullptr : sums, .scale = 1, .result = sums};
  for (size_t i = 0; i < fetched_.size() && (i == 0 || last_taps); ++i) finish.fetched[i] = context.floats(fetched_[i]);
  if (!last_taps || chain_.result == nullptr) return finish;
  const auto start = [&](const Strided* operand) {
    return operand == nullptr ? nullptr : context.floats(operand->buffer) + operand->offset;
  };
  if (chain_.scale != nullptr) finish.scale = *start(chain_.scale);
  if (chain_.bias != nullptr) finish.bias = bias_at(context, corner);
  finish.addend = start(chain_.addend);
  finish.swishes = chain_.swishes;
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
