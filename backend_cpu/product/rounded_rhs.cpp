#include "backend_cpu/product/rounded_rhs.hpp"

namespace regio::cpu {
namespace {

int64_t words_for(int64_t taps) { return round_up(taps, 2 * kStepWords) / 2; }

}  // namespace

TakenTaps::TakenTaps(const GemmLoops& loops, const Span& span) : first_loop(loops.step.target_loops), box(span) {
  // All rows count, so that no scale depends on how threads share them.
  Span product = span;
  for (int loop = 0; loop < span.loops; ++loop) {
    if (loop >= first_loop) std::swap(box.begin[loop], box.end[loop]);
    if ((loops.rows & loop_bit(loop)) == 0) continue;
    product.begin[loop] = 0;
    product.end[loop] = loops.whole.end[loop];
  }
  Span piece;
  for (const Box& cell : loops.step.cells) {
    if (!piece.intersect(product, cell, span.loops)) continue;
    for (int loop = first_loop; loop < span.loops; ++loop) {
      box.begin[loop] = std::min(box.begin[loop], piece.begin[loop]);
      box.end[loop] = std::max(box.end[loop], piece.end[loop]);
    }
  }
  for (int loop = span.loops; loop-- > first_loop; count *= box.length(loop)) places[loop] = count;
  word_count = words_for(count);
}

Taps TakenTaps::list(const Span& piece, const int64_t* strides, TapList& list) const {
  int64_t origin = 0;
  for (int loop = first_loop; loop < box.loops; ++loop) origin += box.begin[loop] * places[loop];
  return list.list_from({0, -origin}, piece, first_loop, strides, places.data());
}

void TakenTaps::list_each(const Span& piece, const int64_t* strides, int64_t* offsets) const {
  TapList segments;
  const Taps taps = list(piece, strides, segments);
  const int64_t first_unset = taps.count * taps.run == count ? count : 0;
  std::fill(offsets + first_unset, offsets + 2 * word_count, kNoTap);
  for (const Segment segment : std::span(taps.segments, taps.count)) {
    for (int64_t tap = 0; tap < taps.run; ++tap) offsets[segment.b + tap] = segment.a + tap * taps.a_step;
  }
}

RoundedRhs::RoundedRhs(const GemmLoops& loops, const Setting& setting)
    : loops_(loops),
      kernels_(*setting.kernels.rounded),
      width_(kernels_.tile_vectors * setting.kernels.lanes),
      floats_(loops, setting, width_, Rhs::Reads::Once),
      blocks_(tap_blocks_of(loops, kRoundedTaps).fit(loops.batch, 1)),
      panel_floats_((1 + words_for(blocks_[0].points(loops.taps))) * width_) {
  if (floats_.source() != Rhs::Source::Prepacked) return;
  const SharedWeight packing = floats_.packing_of(setting.plan.buffers[loops.step.factors.back().buffer]);
  // The cells say which taps count towards a scale.
  std::string name = kernels_.name;
  for (int64_t block = 0; block < blocks_.count(); ++block) {
    const Span box = TakenTaps(loops, blocks_[block]).box;
    for (int loop = loops.step.target_loops; loop < box.loops; ++loop)
      name += text(" {}:{}", box.begin[loop], box.end[loop]);
  }
  const auto round = [&](const WeightStore& store) { return round_whole(store.borrow(*packing)); };
  prepacked_ = setting.weights.borrow(*derived_weight({packing}, name, round));
}

template <class FloatsOf>
void RoundedRhs::round_block(const Span& span, const TakenTaps& taps, float* panels, const FloatsOf& floats_of) const {
  const int column_loop = loops_.column_loop();
  int64_t offsets[kRoundedTaps];
  Span part = span;
  for (int64_t first = span.begin[column_loop]; first < span.end[column_loop]; first += width_) {
    part.begin[column_loop] = first;
    part.end[column_loop] = std::min(first + width_, span.end[column_loop]);
    const Panels floats = floats_of(part);
    if (first == span.begin[column_loop]) taps.list_each(taps.box, floats.strides.data(), offsets);
    kernels_.round_panel(
        {floats.data - floats.origin, offsets, taps.word_count, part.length(column_loop), panels + width_, panels});
    panels += panel_floats_;
  }
}

Tensor RoundedRhs::round_whole(const Tensor& float_packing) const {
  const int64_t block_floats = ceil_div(loops_.whole.points(loops_.columns), width_) * panel_floats_;
  Tensor packing(DType::Float32, {checked_mul(blocks_.count(), block_floats)});
  for (int64_t block = 0; block < blocks_.count(); ++block) {
    const Span span = blocks_[block];
    round_block(span, TakenTaps(loops_, span), &packing.values<float>()[block * block_floats],
                [&](const Span& part) { return floats_.panels_in(float_packing, part); });
  }
  return packing;
}

const float* RoundedRhs::prepacked_at(const Span& span) const {
  const int64_t panels = ceil_div(loops_.whole.points(loops_.columns), width_);
  const int64_t panel = blocks_.number_at(span.begin) * panels + span.begin[loops_.column_loop()] / width_;
  return reinterpret_cast<const float*>(prepacked_.data()) + panel * panel_floats_;
}

Panels RoundedRhs::panels_for(const GemmPass& pass, const TakenTaps& taps, float* space) const {
  if (is_prepacked()) return {prepacked_at(pass.span), 0, panel_floats_};
  round_block(pass.span, taps, space,
              [&](const Span& part) { return floats_.panels_for(*pass.context, part, pass.thread); });
  return {space, 0, panel_floats_};
}

Lookahead RoundedRhs::lookahead_for(const Context& context, const Span& span) const {
  if (!is_prepacked()) return floats_.lookahead_for(context, span);
  return lookahead_of(prepacked_at(span), ceil_div(span.points(loops_.columns), width_) * panel_floats_, 0, 1);
}

}  // namespace regio::cpu
