#include "geometry/passes/rewrite/editing.hpp"

#include <algorithm>
#include <map>

#include "core/ir/reach.hpp"
#include "geometry/passes/passes.hpp"

namespace regio {

std::vector<int64_t> producers_of(const Program& program) {
  std::vector<int64_t> producers(program.values.size(), -1);
  for (size_t number = 0; number < program.commands.size(); ++number) {
    for (const ValueId written : writes_of(program.commands[number])) producers[written] = static_cast<int64_t>(number);
  }
  return producers;
}

ValueId add_value(Program& program, DType type, const Shape& shape, const Axes& layout) {
  ValueInfo info{.type = type, .shape = shape, .layout = layout};  // first, since the arguments may lie in the program
  program.values.push_back(std::move(info));
  return static_cast<ValueId>(program.values.size() - 1);
}

std::vector<int> reader_counts(const Program& program) {
  std::vector<int> readers(program.values.size());
  for (const ValueId result : results_of(program)) ++readers[result];
  for (const Command& command : program.commands) {
    for (const ValueId read : reads_of(command)) ++readers[read];
  }
  return readers;
}

ValueId add_constant(Program& program, const Tensor& tensor) {
  const ValueId id = add_value(program, tensor.dtype(), tensor.shape(), iota(tensor.rank()));
  program.values[id].role = Role::Constant;
  program.values[id].constant = tensor;
  return id;
}

Indices varying_indices(const Shape& shape) {
  Indices at = indices(shape);
  for (Index& coordinate : at) coordinate = coordinate.simplified();
  return at;
}

Command copy_of(Program& program, ValueId source, const Axes& layout, const Command& site) {
  const Indices i = varying_indices(program.values[source].shape);
  const ValueId target = add_value(program, program.values[source].type, program.values[source].shape, layout);
  return {Map{Op::Cast, {{source, i}}, {target, i}}, site.origin, site.phase};
}

int64_t stride_along(const Program& program, const Access& access, const Loop& loop) {
  const ValueInfo& value = program.values[access.value];
  int64_t along = 0;
  int64_t stride = 1;
  for (auto axis = value.layout.rbegin(); axis != value.layout.rend(); ++axis) {
    along += stride * access.at[*axis].factor_of(loop);
    stride *= value.shape[*axis];
  }
  return along;
}

Loops in_memory_order(const Program& program, const Access& access, Loops loops) {
  std::multimap<int64_t, Loop> ordered;
  for (const Loop& loop : loops) {
    const int64_t stride = std::abs(stride_along(program, access, loop));
    ordered.emplace(stride == 0 ? INT64_MIN : -stride, loop);
  }
  loops.clear();
  for (const auto& entry : ordered) loops.push_back(entry.second);
  return loops;
}

bool uses(const Access& access, const Loop& loop) {
  return std::ranges::any_of(access.at, [&](const Index& coordinate) { return coordinate.factor_of(loop) != 0; });
}

bool is_windowed(const Reduce& reduce, const Loop& loop) {
  const auto slides = [&](const Index& coordinate) {
    const auto along = [&](const Loop& tap) { return coordinate.factor_of(tap) != 0; };
    return along(loop) && std::ranges::any_of(reduce.over, along);
  };
  return std::ranges::any_of(reduce.factors,
                             [&](const Access& factor) { return std::ranges::any_of(factor.at, slides); }) ||
         std::ranges::any_of(reduce.guards, [&](const Guard& guard) { return guard.index.factor_of(loop) != 0; });
}

bool multiplies_floats(const Program& program, const Reduce& reduce) {
  return reduce.factors.size() == 2 && reduce.zero_points.empty() &&
         program.values[reduce.target.value].type == DType::Float32;
}

std::optional<float> number_in(const Program& program, ValueId value) {
  const ValueInfo& info = program.values[value];
  if (info.role != Role::Constant || info.type != DType::Float32 || info.constant.size() != 1) return std::nullopt;
  return info.constant.values<const float>().front();
}

bool has_window(const Reduce& reduce) {
  return !reduce.guards.empty() ||
         std::ranges::any_of(loops_of(reduce.target.at), [&](const Loop& loop) { return is_windowed(reduce, loop); });
}

std::vector<ValueId> results_of(const Program& program) {
  std::vector<ValueId> results = program.outputs;
  for (const Update& update : program.updates) results.push_back(update.value);
  return results;
}

void prune(Program& program) {
  ValueFlags needed(program.values.size());
  for (const ValueId result : results_of(program)) needed[result] = true;
  flag_upstream(program.commands, needed);
  keep_flagged(program.commands, needed);
}

void rewrite_with_bodies(Program& program, void (*pass)(Program&)) {
  pass(program);
  for (Command& command : program.commands) {
    auto* scan = command.as<Scan>();
    if (scan == nullptr) continue;
    Program turn{.values = std::move(program.values), .commands = std::move(scan->body), .outputs = results_of(*scan)};
    rewrite_with_bodies(turn, pass);
    program.values = std::move(turn.values);
    scan->body = std::move(turn.commands);
  }
}

}  // namespace regio
