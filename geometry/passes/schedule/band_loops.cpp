#include "geometry/passes/schedule/band_loops.hpp"

#include <algorithm>
#include <map>

namespace regio {
namespace {

bool is_cut_by_cells(const Step& step, int64_t loop) {
  const auto* reduce = std::get_if<ReduceStep>(&step.body);
  return reduce != nullptr && !is_whole_in_cells(*reduce, loop);
}

/// The last loop of the results is where kernels find their vectors and rows.
bool may_split_last(const Step& step) {
  const auto* tiles = std::get_if<TileProgram>(&step.body);
  return tiles != nullptr && !step.live && std::ranges::none_of(tiles->code, &Instruction::per_row);
}

/// A band moves each buffer as a whole, and forwards.
bool moves_buffers_alike(const Step& step, const Axes& loops) {
  std::map<BufferId, const Strided*> first;
  bool alike = true;
  for_each_operand(step, [&](const Strided& operand, const Shape&, bool) {
    const Strided& other = *first.emplace(operand.buffer, &operand).first->second;
    for (const int64_t loop : loops)
      alike &= operand.strides[loop] == other.strides[loop] && operand.strides[loop] >= 0;
  });
  return alike;
}

bool stays_below(const Strided& operand, const Box& box, const Axes& left_out, int64_t end) {
  Strides strides = operand.strides;
  for (const int64_t loop : left_out) strides[loop] = 0;
  return !has_points(box) || bounds_in(box, operand.offset, strides).lie_in(0, end);
}

}  // namespace

std::span<const int64_t> result_loops(const Step& step) {
  using Sizes = std::span<const int64_t>;
  return match(
      step.body, [](const TileProgram& tiles) { return Sizes(tiles.sizes); },
      [](const ReduceStep& reduce) { return Sizes(reduce.sizes).first(reduce.target_loops); },
      [](const RasterStep&) { return Sizes(); }, [](const HostStep&) { return Sizes(); },
      [](const BandStep&) { return Sizes(); }, [](const ScanStep&) { return Sizes(); });
}

std::optional<Axes> band_loops_of(Step& step, BufferId buffer, int64_t size, int64_t count) {
  if (size % count != 0) return std::nullopt;
  Strides strides;
  for_each_operand(step, [&](const Strided& operand, const Shape&, bool) {
    if (operand.buffer == buffer) strides = operand.strides;
  });
  const int64_t part = size / count;
  std::map<int64_t, int64_t, std::greater<>> by_stride;
  for (int loop = 0; loop < std::ssize(result_loops(step)); ++loop) {
    const int64_t extent = result_loops(step)[loop];
    const int64_t stride = strides[loop];
    if (extent == 1 || stride * extent <= part) continue;
    const bool is_last = loop + 1 == std::ssize(result_loops(step));
    const bool moves_within_band = stride < part;
    const bool leaves_vectors = !is_last || (moves_within_band && may_split_last(step));
    if (is_cut_by_cells(step, loop) || !leaves_vectors) return std::nullopt;
    if (moves_within_band) {
      if (part % stride != 0 || extent % (part / stride) != 0 || strides.size() >= kMaxLoops) return std::nullopt;
      split_loop(step, loop, part / stride);
      strides.insert(strides.begin() + loop, part);
    }
    by_stride[strides[loop]] = loop;
  }
  Axes loops;
  int64_t bands = 1;
  for (const auto& [stride, loop] : by_stride) bands *= result_loops(step)[loops.emplace_back(loop)];
  return bands == count && moves_buffers_alike(step, loops) ? std::optional(loops) : std::nullopt;
}

bool keeps_to_band(const Step& step, const Axes& loops, BufferId buffer, int64_t size) {
  const auto* reduce = std::get_if<ReduceStep>(&step.body);
  bool keeps = true;
  for_each_operand(step, [&](const Strided& operand, const Shape& sizes, bool) {
    if (operand.buffer != buffer) return;
    int64_t part = size;
    for (const int64_t loop : loops) {
      keeps &= part == operand.strides[loop] * sizes[loop];
      part = operand.strides[loop];
    }
    if (reduce != nullptr && std::ssize(sizes) > reduce->target_loops) {  // else it belongs to the epilogue
      for (const Box& cell : reduce->cells) keeps &= stays_below(operand, cell, loops, part);
    } else {
      keeps &= stays_below(operand, whole_box(sizes), loops, part);
    }
  });
  return keeps;
}

}  // namespace regio
