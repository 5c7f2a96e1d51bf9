// A classifier reads one token of its last layer, so the others need not be computed, and their gradients are zero.
//
// Each value has a box outside which it is zero, found forwards, and a box that its readers need, found backwards. A
// command that both leave half of its points at most computes only those, into a smaller value.
#include <algorithm>

#include "geometry/passes/editing.hpp"
#include "geometry/passes/loop_ranges.hpp"
#include "geometry/passes/passes.hpp"

namespace regio {
namespace {

constexpr double kLargestShare = 0.5;

bool is_worth_narrowing(const LoopRanges& ranges) { return ranges.share() > 0 && ranges.share() <= kLargestShare; }

bool holds(const Box& outer, const Box& inner) {
  const Box both = hull(outer, inner);
  return both.begin == outer.begin && both.end == outer.end;
}

/// The reads that have coordinates: all but those of host steps and index tables.
std::vector<Access*> accesses_of(Command& command) {
  std::vector<Access*> accesses;
  if (auto* raster = command.as<Raster>()) {
    for (Copy& copy : raster->copies) {
      accesses.push_back(&copy.source);
      if (copy.condition) accesses.push_back(&copy.condition->operand);
    }
  } else if (command.as<Host>() == nullptr) {
    auto* map = command.as<Map>();
    for (Access& access : map != nullptr ? map->operands : command.as<Reduce>()->factors) accesses.push_back(&access);
  }
  return accesses;
}

void shift(Access& access, const Box& part) {
  for (size_t axis = 0; axis < access.at.size(); ++axis) access.at[axis] = access.at[axis] - part.begin[axis];
}

class Narrower {
 public:
  explicit Narrower(Program& program)
      : program_(program),
        support_(program.values.size()),
        demand_(support_.size()),
        parts_(support_.size()),
        narrowed_(support_.size(), kNoValue) {}

  void run() {
    // Only gradients: elsewhere a zero times an infinity must give NaN.
    for (const Command& command : program_.commands) {
      if (command.phase == Phase::Backward && command.as<Host>() == nullptr)
        support_[writes_of(command).front()] = support_of(command);
    }
    for (const ValueId output : program_.outputs) demand_[output] = whole(output);
    for (const Update& update : program_.updates) demand_[update.value] = whole(update.value);
    for (size_t number = program_.commands.size(); number-- > 0;) {
      restrict(program_.commands[number]);
      note_demands(program_.commands[number]);
    }
    if (std::ranges::any_of(parts_, &std::optional<Box>::has_value)) use_parts();
  }

 private:
  Box whole(ValueId value) const { return whole_box(program_.values[value].shape); }

  /// The elements that an access may touch.
  Box reach_of(const Access& access, const LoopRanges& ranges = {}) const {
    const Box all = whole(access.value);
    return access.lookups.empty() ? intersection(ranges.image(access.at), all) : all;
  }

  bool is_zero(const Access& access) const {
    const ValueInfo& info = program_.values[access.value];
    return info.role == Role::Constant && info.constant.size() == 1 && info.constant.to_vector<double>().front() == 0;
  }

  /// The points at which no factor is known to be zero.
  LoopRanges where_not_zero(std::span<const Access> factors) const {
    LoopRanges ranges;
    for (const Access& factor : factors) {
      if (const std::optional<Box>& support = support_[factor.value]; support && factor.lookups.empty())
        ranges.confine(factor.at, *support);
    }
    return ranges;
  }

  std::optional<Box> support_of(const Command& command) const {
    std::optional<Box> support;
    const auto add_term = [&](const Access& target, std::span<const Access> factors) {
      const LoopRanges ranges = where_not_zero(factors);
      if (ranges.share() > 0) support = hull(support.value_or(reach_of(target, ranges)), reach_of(target, ranges));
    };
    if (const auto* raster = command.as<Raster>()) {
      for (const Copy& copy : raster->copies) add_term(copy.target, {&copy.source, 1});
    } else if (const auto* reduce = command.as<Reduce>()) {
      if (reduce->combine == Combine::Sum) add_term(reduce->target, reduce->factors);
    } else if (const Map& map = *command.as<Map>(); map.op == Op::Add || map.op == Op::Sub || map.op == Op::Select) {
      for (const Access& term : std::span(map.operands).last(2)) {
        if (!is_zero(term)) add_term(map.target, {&term, 1});
      }
    } else if (map.op == Op::Mul) {
      add_term(map.target, map.operands);
    } else if (map.op == Op::Cast || map.op == Op::Neg || map.op == Op::Div || map.op == Op::KeepIfLess) {
      add_term(map.target, {map.operands.data(), 1});
    }
    return support && !holds(*support, whole(writes_of(command).front())) ? support : std::nullopt;
  }

  /// Leaves the command the points that matter. Its target then has the coordinates of its part.
  void restrict(Command& command) {
    if (command.as<Host>() != nullptr) return;
    const std::vector<ValueId> writes = writes_of(command);
    const Box all = whole(writes.front());
    Box wanted = demand_[writes.front()].value_or(all);
    if (writes.size() > 1) wanted = hull(wanted, demand_[writes.back()].value_or(all));
    wanted = intersection(wanted, support_[writes.front()].value_or(all));
    if (auto* raster = command.as<Raster>()) return restrict_raster(*raster, wanted);

    auto* reduce = command.as<Reduce>();
    Access& target = reduce != nullptr ? reduce->target : command.as<Map>()->target;
    LoopRanges ranges;
    ranges.confine(target.at, wanted);
    if (reduce != nullptr && reduce->combine == Combine::Sum)
      ranges.adopt(where_not_zero(reduce->factors), reduce->over);
    if (!is_worth_narrowing(ranges)) return;
    const Box part = ranges.image(target.at);
    for_each_index(command, [&](Index& index) { index = ranges.restricted(index); });
    if (holds(part, all)) return;
    shift(target, part);
    for (const ValueId written : writes) parts_[written] = part;
  }

  void restrict_raster(Raster& raster, const Box& part) {
    const ValueId target = raster.copies.front().target.value;
    if (2 * element_count(lengths_of(part)) > element_count(program_.values[target].shape)) return;
    std::vector<Copy> copies;
    for (Copy copy : raster.copies) {
      if (!copy.target.lookups.empty()) return;
      LoopRanges ranges;
      ranges.confine(copy.target.at, part);
      if (ranges.share() == 0) continue;
      if (!holds(part, ranges.image(copy.target.at))) return;
      for_each_index(copy, [&](Index& index) { index = ranges.restricted(index); });
      shift(copy.target, part);
      copies.push_back(std::move(copy));
    }
    if (copies.empty()) return;
    raster.copies = std::move(copies);
    parts_[target] = part;
  }

  void note_demands(Command& command) {
    std::vector<ValueId> unbounded = reads_of(command);
    auto next = unbounded.begin();
    for (const Access* access : accesses_of(command)) {
      const Box reach = reach_of(*access);
      demand_[access->value] = hull(demand_[access->value].value_or(reach), reach);
      *(next = std::find(next, unbounded.end(), access->value)) = kNoValue;
    }
    for (const ValueId read : unbounded) {
      if (read != kNoValue) demand_[read] = whole(read);
    }
  }

  /// A reader that keeps inside a part reads that. For the others, zeros fill the part up to the value that it was.
  void use_parts() {
    std::vector<Command> commands;
    commands.reserve(program_.commands.size());
    for (Command& command : program_.commands) {
      for (Access* access : accesses_of(command)) {
        const std::optional<Box>& part = parts_[access->value];
        if (!part || !holds(*part, reach_of(*access))) continue;
        shift(*access, *part);
        access->value = narrowed_[access->value];
      }
      std::vector<Command> fillings;
      for_each_write(command, [&](ValueId& written) {
        if (const std::optional<Box>& part = parts_[written]) {
          fillings.push_back({filling_of(written, *part), command.origin, command.phase});
          written = narrowed_[written];
        }
      });
      commands.push_back(std::move(command));
      commands.insert(commands.end(), fillings.begin(), fillings.end());
    }
    program_.commands = std::move(commands);
  }

  /// Adds the value that holds the part.
  Raster filling_of(ValueId value, const Box& part) {
    const ValueId model = program_.values[value].layout_like;
    const ValueId small = narrowed_[value] = add_value(program_, program_.values[value].type, lengths_of(part), {});
    program_.values[small].layout_like = model != kNoValue && narrowed_[model] != kNoValue ? narrowed_[model] : model;
    const Indices inside = varying_indices(lengths_of(part));
    Indices placed = inside;
    for (size_t axis = 0; axis < placed.size(); ++axis) placed[axis] = placed[axis] + part.begin[axis];
    return {{Copy{Access{small, inside}, Access{value, placed}}}, true, true};
  }

  Program& program_;
  std::vector<std::optional<Box>> support_;  ///< Absent where it is whole.
  std::vector<std::optional<Box>> demand_;
  std::vector<std::optional<Box>> parts_;  ///< What is computed, where that is not all.
  std::vector<ValueId> narrowed_;          ///< The value that holds the part.
};

}  // namespace

void narrow(Program& program) { Narrower(program).run(); }

}  // namespace regio
