// Walks the commands backwards. Each sinks into the step of its first reader if that can take it; otherwise it
// starts a step in its own place.
//
//   p = sum(x * w);  q = p + b;  y = relu(q)      ->      one product, whose epilogue adds and applies relu
#include <algorithm>

#include "core/text.hpp"
#include "geometry/passes/passes.hpp"
#include "geometry/passes/rewrite/editing.hpp"
#include "geometry/passes/schedule/flatten.hpp"
#include "geometry/passes/schedule/group.hpp"

namespace regio {
namespace {

/// The steps that read a value, each known by the number of its last command.
struct Readers {
  size_t first = SIZE_MAX;
  size_t last = 0;
};

bool sinks_into(Group& group, const Program& program, const Command& command, const std::optional<Member>& member) {
  if (member) return group.absorb(*member);
  const auto* reduce = command.as<Reduce>();
  return reduce != nullptr && reduce->winner == kNoValue &&
         program.values[reduce->target.value].type == DType::Float32 && group.absorb(reduce_step(program, *reduce));
}

bool is_rounding(const std::optional<Member>& member) {
  return kMixedPart.is_built && member && member->shares_tiles && member->instruction.type == DType::BFloat16;
}

class Scheduler {
 public:
  Scheduler(const Program& program, bool fuse, const Target& target)
      : program_(program), fuse_(fuse), target_(target) {}

  std::vector<Step> steps_of(const std::vector<Command>& commands, const std::vector<ValueId>& results) const {
    const size_t end = commands.size();
    std::vector<Readers> readers(program_.values.size());
    for (const ValueId result : results) readers[result] = {end, end};

    std::map<size_t, Group> groups;
    std::vector<size_t> place(end);
    std::vector<int32_t> origin(end);
    size_t next_product = end;
    for (size_t number = end; number-- > 0;) {
      const Command& command = commands[number];
      const std::optional<Member> member = member_of(program_, command, target_.longest_row);
      const size_t first_reader = readers[writes_of(command).front()].first;
      const bool is_for_later = first_reader < end && commands[first_reader].phase != command.phase;
      // A rounded copy for a later phase goes along with its source, whose chain it would otherwise cut.
      const bool goes_along = is_for_later && is_rounding(member);
      const auto reader = groups.find(goes_along ? readers[member->operands.front().value].first : first_reader);
      const bool may_sink = fuse_ && reader != groups.end() && commands[reader->first].phase == command.phase;
      const bool costs_room =
          may_sink && !member && next_product < reader->first && holds_more_by_waiting(command, readers, reader->first);
      const bool sinks =
          may_sink && !costs_room &&
          (goes_along ? reader->second.adopt(*member) : sinks_into(reader->second, program_, command, member));
      place[number] = sinks ? reader->first : number;
      if (const auto* reduce = command.as<Reduce>(); reduce != nullptr && reduce->factors.size() == 2)
        next_product = std::min(next_product, place[number]);
      if (!sinks && member) groups.emplace(number, Group(*member, target_.longest_row));
      if (!sinks || !member) origin[place[number]] = command.origin;
      for (const ValueId read : reads_of(command)) {
        readers[read] = {std::min(readers[read].first, place[number]), std::max(readers[read].last, place[number])};
      }
    }

    std::vector<Step> steps;
    for (size_t number = 0; number < end; ++number) {
      if (place[number] != number) continue;
      const auto group = groups.find(number);
      const auto escapes = [&](ValueId value) {
        return readers[value].last != number || readers[value].first != number;
      };
      steps.push_back(group == groups.end() ? lone_step(commands[number]) : group->second.step(program_, escapes));
      // Within a scan, its own origin stands for all.
      if (&commands == &program_.commands) steps.back().origin = program_.origins[origin[number]];
    }
    if (kBuildsAttention && &commands == &program_.commands) mark_live_sums(place, steps);
    return steps;
  }

 private:
  /// A step sums over a live range if all its reductions promise that one. `place` says where each command went.
  void mark_live_sums(const std::vector<size_t>& place, std::vector<Step>& steps) const {
    std::map<size_t, LiveRange> promised;
    for (size_t number = 0; number < place.size(); ++number) {
      const auto* reduce = program_.commands[number].as<Reduce>();
      if (reduce == nullptr) continue;
      const bool is_uncut = reduce->over.size() == 1 && reduce->over[0].extent == reduce->live.extent;
      const LiveRange own = is_uncut && reduce->guards.empty() ? reduce->live : LiveRange();
      LiveRange& shared = promised.emplace(place[number], own).first->second;
      if (shared != own) shared = {};
    }
    auto step = steps.begin();
    for (size_t number = 0; number < place.size(); ++number) {
      if (place[number] != number) continue;
      step->live = promised[number];
      step->sums_live = static_cast<bool>(step->live);
      ++step;
    }
  }

  /// Whether the operands that would live until `place` for this command alone far outweigh its result.
  bool holds_more_by_waiting(const Command& command, const std::vector<Readers>& readers, size_t place) const {
    int64_t held = 0;
    for (const ValueId read : reads_of(command))
      held += program_.values[read].role == Role::Computed && readers[read].last < place ? size_of(read) : 0;
    return held > 4 * size_of(writes_of(command).front());
  }

  int64_t size_of(ValueId value) const { return element_count(program_.values[value].shape); }

  Step lone_step(const Command& command) const {
    return match(
        command.body, [&](const Raster& raster) { return Step{raster_step(program_, raster)}; },
        [](const Map&) -> Step { fail(ErrorKind::Internal, "internal error: a map lies outside every group"); },
        [&](const Reduce& reduce) {
          ReduceStep step = reduce_step(program_, reduce);
          merge_loops(step);
          return Step{std::move(step)};
        },
        [&](const Host& host) { return Step{host_step(program_, host)}; },
        [&](const Scan& scan) { return Step{scan_step(scan)}; });
  }

  ScanStep scan_step(const Scan& scan) const {
    ScanStep step{scan.length, scan.reversed};
    for (const Scan::State& state : scan.states) step.states.push_back({state, size_of(state.current)});
    for (const Scan::Stack& input : scan.inputs) step.stacks.push_back({input, size_of(input.entry), false});
    for (const Scan::Stack& output : scan.outputs) step.stacks.push_back({output, size_of(output.entry), true});
    step.steps = steps_of(scan.body, results_of(scan));
    return step;
  }

  const Program& program_;
  bool fuse_;
  const Target& target_;
};

}  // namespace

std::vector<Step> schedule(const Program& program, bool fuse, const Target& target) {
  return Scheduler(program, fuse, target).steps_of(program.commands, results_of(program));
}

}  // namespace regio
