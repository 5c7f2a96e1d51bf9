// Walks the commands backwards. Each sinks into the step of its first reader if that can take it; otherwise it
// starts a step in its own place.
#include <algorithm>

#include "geometry/passes/flatten.hpp"
#include "geometry/passes/group.hpp"
#include "geometry/passes/passes.hpp"

namespace regio {
namespace {

/// The steps that read a value, each known by the number of its last command.
struct Readers {
  size_t first = SIZE_MAX;
  size_t last = 0;
};

Step lone_step(const Program& program, const Command& command) {
  if (const auto* raster = command.as<Raster>()) return {raster_step(program, *raster)};
  if (const auto* host = command.as<Host>()) return {host_step(program, *host)};
  ReduceStep step = reduce_step(program, *command.as<Reduce>());
  merge_loops(step);
  return {std::move(step)};
}

bool sinks_into(Group& group, const Program& program, const Command& command, const std::optional<Member>& member) {
  if (member) return group.absorb(*member);
  const auto* reduce = command.as<Reduce>();
  return reduce != nullptr && reduce->winner == kNoValue &&
         program.values[reduce->target.value].type == DType::Float32 && group.absorb(reduce_step(program, *reduce));
}

}  // namespace

std::vector<Step> schedule(const Program& program, bool fuse) {
  const size_t end = program.commands.size();
  std::vector<Readers> readers(program.values.size());
  for (const ValueId output : program.outputs) readers[output] = {end, end};
  for (const Update& update : program.updates) readers[update.value] = {end, end};

  std::map<size_t, Group> groups;
  std::vector<size_t> place(end);
  std::vector<int32_t> origin(end);
  for (size_t number = end; number-- > 0;) {
    const Command& command = program.commands[number];
    const std::optional<Member> member = member_of(program, command);
    const auto reader = groups.find(readers[writes_of(command).front()].first);
    const bool sinks = fuse && reader != groups.end() && program.commands[reader->first].phase == command.phase &&
                       sinks_into(reader->second, program, command, member);
    place[number] = sinks ? reader->first : number;
    if (!sinks && member) groups.emplace(number, Group(*member));
    if (!sinks || !member) origin[place[number]] = command.origin;
    for (const ValueId read : reads_of(command)) {
      readers[read] = {std::min(readers[read].first, place[number]), std::max(readers[read].last, place[number])};
    }
  }

  std::vector<Step> steps;
  for (size_t number = 0; number < end; ++number) {
    if (place[number] != number) continue;
    const auto group = groups.find(number);
    const auto escapes = [&](ValueId value) { return readers[value].last != number || readers[value].first != number; };
    steps.push_back(group == groups.end() ? lone_step(program, program.commands[number])
                                          : group->second.step(program, escapes));
    steps.back().origin = program.origins[origin[number]];
  }
  return steps;
}

}  // namespace regio
