#include "backend_cpu/integer/requantizer.hpp"

#include <cstring>

namespace regio::cpu {

Requantizer::Requantizer(const ReduceStep& step, const Setting& setting, LoopSet rows)
    : step_(step),
      kernels_(setting.kernels),
      rows_(rows),
      gives_integers_(setting.plan.buffers[step.target.buffer].type == DType::Int32),
      plain_({step.sizes.begin(), step.sizes.begin() + step.target_loops}, step.target, rows, kernels_),
      first_(plain_),
      result_(&step.target),
      with_rest_(take_stages(setting)),
      rest_(with_rest_, setting, std::nullopt),
      whole_(step, setting, std::nullopt) {}

ReduceStep Requantizer::take_stages(const Setting& setting) {
  ReduceStep with_rest = step_;
  if (!step_.epilogue || step_.target_escapes) return with_rest;
  Chain chain(step_);
  first_.take(chain, setting);
  if (first_.quantizes()) {
    Chain further = chain;
    FoldedStages stages = plain_;
    stages.take(further, setting);
    // Bytes are dequantised by a tile program, whose zero point gives exactly 0.
    if (stages.quantizes()) {
      second_ = std::move(stages);
      chain = further;
    }
    are_codes_signed_ = chain.type() == DType::Int8;
    stores_bytes_ = chain.destination() != nullptr;
    chain.take_widening();
  }
  if (chain.destination() != nullptr) result_ = chain.destination();
  with_rest.epilogue = chain.rest(step_.target);
  return with_rest;
}

void Requantizer::prepare(const Context& context, const Span& span, Space& space) const {
  space.is_folded =
      first_.fold(context, span, space.passes[0]) && (!second_ || second_->fold(context, span, space.passes[1]));
  if (!space.is_folded) plain_.fold(context, span, space.passes[0]);
}

Requantization Requantizer::first_pass(const Context& context, const Span& block, int64_t width, Space& space) const {
  Requantization pass = plain_.pass_over(context, block, space.passes[0]);
  pass.sums = space.sums;
  pass.sums_stride = width;
  pass.in_registers = space.is_folded && quantizes();
  if (!pass.in_registers) {
    pass.result = plain_.rows_of(context, space.is_folded ? *result_ : step_.target, block, sizeof(float));
  } else {
    pass.result = stores_bytes_ && !second_ ? plain_.rows_of(context, *result_, block) : ByteRows{space.codes, width};
  }
  return pass;
}

void Requantizer::finish(const Context& context, const Span& block, const Requantization& first, Space& space,
                         int thread) const {
  if (gives_integers_) {
    for (int64_t row = 0; row < first.rows; ++row) {
      std::memcpy(first.result.data + row * first.result.stride * sizeof(int32_t), first.sums + row * first.sums_stride,
                  first.columns * sizeof(int32_t));
    }
  } else if (space.is_folded && quantizes()) {
    if (!first.in_registers) kernels_.integers->sums_to_bytes(first);
    finish_codes(context, block, {space.codes, first.sums_stride}, space);
  } else {
    kernels_.integers->sums_to_floats(first);
  }
  (space.is_folded ? rest_ : whole_).run(context, block, thread);
}

void Requantizer::finish_codes(const Context& context, const Span& block, ByteRows codes, const Space& space) const {
  if (second_) {
    Requantization pass = second_->pass_over(context, block, space.passes[1]);
    pass.bytes.rows = codes;
    pass.result = stores_bytes_ ? plain_.rows_of(context, *result_, block) : codes;
    kernels_.integers->bytes_to_bytes(pass);
  }
  if (stores_bytes_) return;
  const ByteRows floats = plain_.rows_of(context, *result_, block, sizeof(float));
  kernels_.bytes->widen(reinterpret_cast<float*>(floats.data), floats.stride, codes, are_codes_signed_,
                        block.points(rows_), block.length(step_.target_loops - 1));
}

}  // namespace regio::cpu
