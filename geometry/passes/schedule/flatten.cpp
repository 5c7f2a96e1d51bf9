#include "geometry/passes/schedule/flatten.hpp"

#include <algorithm>

#include "geometry/builder/clip.hpp"
#include "geometry/passes/rewrite/editing.hpp"

namespace regio {
namespace {

Strided flatten_index(const Index& index, const Loops& loops) {
  Strided flat{-1, index.constant()};
  for (const Loop& loop : loops) flat.strides.push_back(index.factor_of(loop));
  return flat;
}

/// Whether loops `outer` and `outer + 1` are one for each operand that has both.
bool walk_as_one(const std::vector<Strided*>& operands, const Shape& sizes, size_t outer) {
  return std::ranges::all_of(operands, [&](const Strided* operand) {
    const Strides& strides = operand->strides;
    return outer + 1 >= strides.size() || strides[outer] == strides[outer + 1] * sizes[outer + 1];
  });
}

void merge_pair(const std::vector<Strided*>& operands, Shape& sizes, size_t outer) {
  sizes[outer + 1] *= sizes[outer];
  sizes.erase(sizes.begin() + outer);
  for (Strided* operand : operands) {
    if (outer < operand->strides.size()) operand->strides.erase(operand->strides.begin() + outer);
  }
}

Region region_of(const Program& program, const Copy& copy) {
  // Loops that a lookup depends on stay outside the last, which leaves whole rows to copy.
  Loops looked_up;
  for (const Access* access : {&copy.target, &copy.source}) {
    for (const Lookup& lookup : access->lookups) {
      for (const Index& coordinate : lookup.at) collect_loops(coordinate, looked_up);
    }
  }
  const auto with_lookups = [&](const Loops& rest) {
    Loops all = looked_up;
    all.insert(all.end(), rest.begin(), rest.end());
    return all;
  };
  const Loops plain = in_memory_order(program, copy.target, without(loops_of(copy), looked_up));
  // A scatter keeps the order of its positions, since the last of equal ones wins.
  Loops loops = copy.target.lookups.empty() ? in_memory_order(program, copy.target, with_lookups(plain)) : Loops();
  if (loops.empty() || contains(looked_up, loops.back())) loops = with_lookups(plain);
  if (loops.empty()) loops.push_back(new_loop(1));

  Region region{extents_of(loops), flatten(program, copy.source, loops), flatten(program, copy.target, loops),
                copy.combine};
  for (const Access* access : {&copy.target, &copy.source}) {
    const ValueInfo& value = program.values[access->value];
    for (const Lookup& lookup : access->lookups) {
      region.indirections.push_back({flatten(program, {lookup.table, lookup.at}, loops), value.shape[lookup.axis],
                                     strides_of(value.shape, value.layout)[lookup.axis], access == &copy.target});
    }
  }
  region.expected = flatten_index(copy.condition ? copy.condition->equals : Index(), loops);
  std::vector<Strided*> operands{&region.source, &region.target, &region.expected};
  if (copy.condition) operands.push_back(&region.tested.emplace(flatten(program, copy.condition->operand, loops)));
  for (Indirection& indirection : region.indirections) operands.push_back(&indirection.table);
  for (size_t outer = region.sizes.size() - 1; outer-- > 0;) {
    if (walk_as_one(operands, region.sizes, outer)) merge_pair(operands, region.sizes, outer);
  }
  return region;
}

}  // namespace

Strided flatten(const Program& program, const Access& access, const Loops& loops) {
  const ValueInfo& value = program.values[access.value];
  Strided flat{access.value, 0, Strides(loops.size())};
  int64_t stride = 1;
  for (auto axis = value.layout.rbegin(); axis != value.layout.rend(); ++axis) {
    flat.offset += stride * access.at[*axis].constant();
    for (size_t k = 0; k < loops.size(); ++k) flat.strides[k] += stride * access.at[*axis].factor_of(loops[k]);
    stride *= value.shape[*axis];
  }
  return flat;
}

RasterStep raster_step(const Program& program, const Raster& raster) {
  RasterStep step{raster.copies.front().target.value, raster.starts_at_zero};
  for (const Copy& copy : raster.copies) step.regions.push_back(region_of(program, copy));
  return step;
}

ReduceStep reduce_step(const Program& program, const Reduce& reduce) {
  Loops loops = in_memory_order(program, reduce.target, loops_of(reduce.target.at));
  if (loops.empty()) loops.push_back(new_loop(1));
  ReduceStep step{
      .combine = reduce.combine, .target_loops = static_cast<int>(loops.size()), .precision = reduce.precision};

  // The factor that the innermost loop moves goes last: kernels load it as vectors and broadcast the other.
  std::vector<Access> factors = reduce.factors;
  std::vector<Access> zero_points = reduce.zero_points;
  if (!uses(factors.back(), loops.back())) {
    std::ranges::reverse(factors);
    std::ranges::reverse(zero_points);
  }
  const bool order_matters = reduce.winner != kNoValue;
  for (const Loop& loop : order_matters ? reduce.over : in_memory_order(program, factors.front(), reduce.over)) {
    loops.push_back(loop);
  }
  if (reduce.over.empty()) loops.push_back(new_loop(1));

  step.sizes = extents_of(loops);
  step.target = flatten(program, reduce.target, loops);
  for (const Access& factor : factors) step.factors.push_back(flatten(program, factor, loops));
  for (const Access& zero_point : zero_points) step.zero_points.push_back(flatten(program, zero_point, loops));
  step.cells = cells_of(loops, step.target_loops, reduce.guards);
  if (order_matters) step.winner = flatten(program, {reduce.winner, reduce.target.at}, loops);
  step.position = flatten_index(order_matters ? reduce.position : Index(), loops);
  return step;
}

HostStep host_step(const Program& program, const Host& host) {
  HostStep step{host.name, host.function};
  for (const ValueId input : host.inputs) step.inputs.emplace_back(input, program.values[input].shape);
  for (const ValueId output : host.outputs) step.outputs.emplace_back(output, program.values[output].shape);
  return step;
}

void merge_loops(ReduceStep& step) {
  const std::vector<Strided*> operands = operands_of(step);
  const auto is_whole = [&](size_t loop) { return is_whole_in_cells(step, loop); };
  for (size_t outer = step.sizes.size() - 1; outer-- > 0;) {
    const bool in_target = static_cast<int>(outer) < step.target_loops;
    if (static_cast<int>(outer) + 1 == step.target_loops || !is_whole(outer + 1) || (in_target && !is_whole(outer)))
      continue;
    if (!walk_as_one(operands, step.sizes, outer)) continue;
    for (Box& cell : step.cells) {
      for (Shape* bound : {&cell.begin, &cell.end}) {
        (*bound)[outer] *= step.sizes[outer + 1];
        bound->erase(bound->begin() + outer + 1);
      }
    }
    merge_pair(operands, step.sizes, outer);
    step.target_loops -= in_target ? 1 : 0;
  }
  if (step.epilogue) step.epilogue->sizes.assign(step.sizes.begin(), step.sizes.begin() + step.target_loops);
}

}  // namespace regio
