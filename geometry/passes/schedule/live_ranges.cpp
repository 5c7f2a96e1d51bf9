// A token's scores cover all slots of a cache, but the sums over them need only the slots that are filled.
//
//   s[j] = sum(q * k[j])  for all j                    s[j] = sum(q * k[j])  for the live j
//   y = sum(exp(s[j]) * v[j])  over the live j   ->    y = sum(exp(s[j]) * v[j])  over the live j
//
// Walks the steps backwards. A step is confined if all that read its results keep to that range of their rows.
#include <algorithm>

#include "geometry/passes/passes.hpp"
#include "geometry/passes/rewrite/editing.hpp"
#include "geometry/passes/schedule/band_loops.hpp"

namespace regio {
namespace {

/// For each buffer that later steps read: the range of each row that they keep to, or an empty one for all of it.
using Demands = std::vector<std::optional<LiveRange>>;

bool has_line(const Step& step, bool (*test)(const Instruction&)) {
  const auto* tiles = std::get_if<TileProgram>(&step.body);
  return tiles != nullptr && std::ranges::any_of(tiles->code, test);
}

/// The range to which the results that vary along the step's last loop are read. Nothing if none of them is read.
std::optional<LiveRange> demand_on_results(const Step& step, const Demands& demands) {
  const size_t last = result_loops(step).size() - 1;
  std::optional<LiveRange> common;
  for_each_operand(step, [&](const Strided& operand, const Shape&, bool writes) {
    const std::optional<LiveRange>& own = demands[operand.buffer];
    if (writes && own && operand.strides[last] != 0) common = common.value_or(*own) == *own ? *own : LiveRange();
  });
  return common;
}

void confine(Step& step, const Demands& demands) {
  if (result_loops(step).empty()) return;
  const auto* reduce = std::get_if<ReduceStep>(&step.body);
  if (reduce != nullptr && step.live) return;  // its results are whole
  const std::optional<LiveRange> wanted = demand_on_results(step, demands);
  if (has_line(step, [](const Instruction& line) { return line.kind == Instruction::Kind::ReduceRow; })) {
    if (wanted.value_or(step.live) != step.live) step.live = {};
    return;
  }
  if (!wanted || !*wanted || (reduce != nullptr && (!has_all_points(*reduce) || reduce->winner))) return;
  const int last = live_loop_of(step);
  const int64_t length = result_loops(step).back();
  if (length != wanted->extent) {
    const bool has_rows = has_line(step, [](const Instruction& line) { return line.per_row; });
    const size_t loops = reduce != nullptr ? reduce->sizes.size() : result_loops(step).size();
    if (length % wanted->extent != 0 || has_rows || loops >= kMaxLoops) return;
    split_loop(step, last, wanted->extent);
  }
  step.live = *wanted;
}

/// Whether the step's live loop walks whole rows of the operand, and its other loops go from row to row.
bool walks_rows(const Step& step, const Strided& operand, const Shape& sizes) {
  const int live = live_loop_of(step);
  if (live >= std::ssize(sizes) || operand.strides[live] != 1 || operand.offset % step.live.extent != 0) return false;
  for (int loop = 0; loop < std::ssize(sizes); ++loop) {
    if (loop != live && operand.strides[loop] % step.live.extent != 0) return false;
  }
  return true;
}

/// So that any step may read the bounds.
void compute_bounds_first(size_t buffers, std::vector<Step>& steps) {
  std::vector<bool> is_needed(buffers);
  std::vector<bool> goes_first(steps.size());
  for (size_t number = steps.size(); number-- > 0;) {
    const Step& step = steps[number];
    if (step.live) is_needed[step.live.bounds] = true;
    for_each_operand(step, [&](const Strided& operand, const Shape&, bool writes) {
      if (writes && is_needed[operand.buffer]) goes_first[number] = true;
    });
    if (!goes_first[number]) continue;
    for_each_operand(step, [&](const Strided& operand, const Shape&, bool) { is_needed[operand.buffer] = true; });
  }
  std::vector<Step> ordered;
  for (const bool first : {true, false}) {
    for (size_t number = 0; number < steps.size(); ++number) {
      if (goes_first[number] == first) ordered.push_back(std::move(steps[number]));
    }
  }
  steps = std::move(ordered);
}

}  // namespace

void spread_live_ranges(const Program& program, std::vector<Step>& steps) {
  if (std::ranges::none_of(steps, &Step::sums_live)) return;
  compute_bounds_first(program.values.size(), steps);
  Demands demands(program.values.size());
  for (const ValueId result : results_of(program)) demands[result] = LiveRange();
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    confine(*step, demands);
    for_each_operand(*step, [&](const Strided& operand, const Shape& sizes, bool writes) {
      if (writes) return;
      const LiveRange own = step->live && walks_rows(*step, operand, sizes) ? step->live : LiveRange();
      std::optional<LiveRange>& demand = demands[operand.buffer];
      demand = demand.value_or(own) == own ? own : LiveRange();
    });
  }
}

}  // namespace regio
