#include "backend_cpu/product/epilogue.hpp"

#include <cmath>

namespace regio::cpu {

Epilogue::Epilogue(const ReduceStep& step, const Setting& setting, std::optional<LoopSet> rows) : step_(step) {
  if (step.epilogue) {
    rest_ = *step.epilogue;
    if (rows && step.combine == Combine::Sum && !step.target_escapes) fuse(*rows);
    if (!rest_.code.empty()) {
      tiles_.emplace(rest_, setting);
      if (flatten_rest()) flat_tiles_.emplace(flat_rest_, setting);
    }
  }
  choose_fetched(setting.plan);
}

/// Takes the stages of a Finish, in their order, from the start of the chain.
void Epilogue::fuse(LoopSet rows) {
  Chain chain(step_);
  const auto number = [&](int line) { return chain.number(line); };
  const auto columns = [&](int line) {
    const Strided* operand = chain.loaded(line);
    const bool fits = operand != nullptr && operand->strides.back() == 1 && (loops_moving(*operand) & rows) == 0;
    return fits ? operand : nullptr;
  };
  const auto elements = [&](int line) {
    const Strided* operand = chain.loaded(line);
    return operand != nullptr && lies_as_target(*operand) ? operand : nullptr;
  };
  const auto same_gate = [&](int line) { return chain.loaded(line) == fused_.gate ? fused_.gate : nullptr; };
  // Advances if the next stage is `op`, and each operand has its pattern. Gives the operands, or nulls.
  const auto take = [&](Op op, const auto&... patterns) {
    using Operands = std::array<const Strided*, sizeof...(patterns)>;
    if (!chain.next_is(op)) return Operands{};
    auto line = chain.next()->operands.begin();
    const Operands operands{patterns(*line++)...};
    if (std::ranges::count(operands, nullptr) > 0) return Operands{};
    chain.advance();
    return operands;
  };

  fused_.scale = take(Op::Mul, number)[0];
  fused_.bias = take(Op::Add, columns)[0];
  fused_.addend = take(Op::Add, elements)[0];
  fused_.swishes = chain.next_is(Op::HardSwish);
  fused_.clamps = chain.next_is(Op::Relu);
  if (fused_.swishes || fused_.clamps) {
    chain.advance();
  } else {
    const auto [low, high] = take(Op::Clamp, number, number);
    fused_.low = low;
    fused_.high = high;
    fused_.clamps = low != nullptr;
  }
  const auto [gate_low, gate] = take(Op::KeepIfLess, number, elements);
  fused_.gate_low = gate_low;
  fused_.gate = gate;
  if (gate != nullptr) fused_.gate_high = take(Op::KeepIfLess, same_gate, number)[1];

  fused_.result = chain.destination() != nullptr ? chain.destination() : &step_.target;
  rest_ = chain.rest(step_.target);
}

bool Epilogue::lies_as_target(const Strided& operand) const {
  return std::equal(step_.target.strides.begin(), step_.target.strides.begin() + step_.target_loops,
                    operand.strides.begin());
}

bool Epilogue::flatten_rest() {
  if (!has_dense_target(step_)) return false;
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
  if (!last_taps || fused_.result == nullptr) return finish;
  const auto start = [&](const Strided* operand) {
    return operand == nullptr ? nullptr : context.floats(operand->buffer) + operand->offset;
  };
  if (fused_.scale != nullptr) finish.scale = *start(fused_.scale);
  if (fused_.bias != nullptr) finish.bias = bias_at(context, corner);
  finish.addend = start(fused_.addend);
  finish.swishes = fused_.swishes;
  finish.clamps = fused_.clamps;
  finish.low = fused_.low != nullptr ? *start(fused_.low) : 0;
  finish.high = fused_.high != nullptr ? *start(fused_.high) : HUGE_VALF;
  finish.gate = start(fused_.gate);
  finish.gate_low = fused_.gate_low != nullptr ? *start(fused_.gate_low) : 0;
  finish.gate_has_high = fused_.gate_high != nullptr;
  finish.gate_high = finish.gate_has_high ? *start(fused_.gate_high) : 0;
  finish.result = context.floats(fused_.result->buffer);
  return finish;
}

}  // namespace regio::cpu
