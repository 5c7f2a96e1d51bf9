// A classifier reads one token of its last layer, so the others need not be computed, and their gradients are zero.
//
//   h[t, c] = exp(x[t, c]) for t < 128            h[0, c] = exp(x[5, c])
//   y[c] = h[5, c]                        ->      y[c] = h[0, c]
//
// Each value has a box outside which it is zero, found forwards, and a box that its readers need, found backwards. A
// command that both leave half of its points at most computes only those, into a smaller value.
#include <algorithm>

#include "geometry/passes/passes.hpp"
#include "geometry/passes/rewrite/editing.hpp"
#include "geometry/passes/rewrite/loop_ranges.hpp"

namespace regio {
namespace {

constexpr double kLargestShare = 0.5;

bool is_worth_narrowing(const LoopRanges& ranges) { return ranges.share() > 0 && ranges.share() <= kLargestShare; }

bool holds(const Box& outer, const Box& inner) {
  const Box both = hull(outer, inner);
  return both.begin == outer.begin && both.end == outer.end;
}

/// The reads that have coordinates: all but those of host steps, scans and index tables.
std::vector<Access*> accesses_of(Command& command) {
  std::vector<Access*> accesses;
  match(
      command.body,
      [&](Raster& raster) {
        for (Copy& copy : raster.copies) {
          accesses.push_back(&copy.source);
          if (copy.condition) accesses.push_back(&copy.condition->operand);
        }
      },
      [&](Map& map) {
        for (Access& operand : map.operands) accesses.push_back(&operand);
      },
      [&](Reduce& reduce) {
        for (Access& factor : reduce.factors) accesses.push_back(&factor);
      },
      [](Host&) {}, [](Scan&) {});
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
      if (command.phase == Phase::Backward) support_[writes_of(command).front()] = support_of(command);
    }
    for (const ValueId result : results_of(program_)) demand_[result] = whole(result);
    for (size_t number = program_.commands.size(); number-- > 0;) {
      restrict(program_.commands[number]);
      note_demands(program_.commands[number]);
    }
    if (std::ranges::any_of(parts_, [](const std::optional<Box>& part) { return part.has_value(); })) use_parts();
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

  /// The map as a sum of products that are zero wherever one of their factors is; no terms if it is no such sum.
  std::vector<std::span<const Access>> terms_of(const Map& map) const {
    const std::span<const Access> operands = map.operands;
    if (map.op == Op::Mul) return {operands};
    if (map.op == Op::Cast || map.op == Op::Neg || map.op == Op::Div || map.op == Op::KeepIfLess)
      return {operands.first(1)};
    if (map.op != Op::Add && map.op != Op::Sub && map.op != Op::Select) return {};
    std::vector<std::span<const Access>> terms;
    for (const Access& term : operands.last(2)) {
      if (!is_zero(term)) terms.emplace_back(&term, 1);
    }
    return terms;
  }

  std::optional<Box> support_of(const Command& command) const {
    std::optional<Box> support;
    const auto add_term = [&](const Access& target, std::span<const Access> factors) {
      const LoopRanges ranges = where_not_zero(factors);
      if (ranges.share() > 0) support = hull(support.value_or(reach_of(target, ranges)), reach_of(target, ranges));
    };
    match(
        command.body,
        [&](const Raster& raster) {
          for (const Copy& copy : raster.copies) add_term(copy.target, {&copy.source, 1});
        },
        [&](const Map& map) {
          for (const std::span<const Access> term : terms_of(map)) add_term(map.target, term);
        },
        [&](const Reduce& reduce) {
          if (reduce.combine == Combine::Sum) add_term(reduce.target, reduce.factors);
        },
        [](const Host&) {}, [](const Scan&) {});
    return support && !holds(*support, whole(writes_of(command).front())) ? support : std::nullopt;
  }

  /// The part of a value that is read and may be other than zero.
  Box wanted_of(ValueId value) const {
    return intersection(demand_[value].value_or(whole(value)), support_[value].value_or(whole(value)));
  }

  /// Leaves the command the points that matter. Its target then has the coordinates of its part.
  void restrict(Command& command) {
    match(
        command.body, [&](Raster& raster) { restrict_raster(raster, wanted_of(raster.copies.front().target.value)); },
        [&](Map& map) {
          LoopRanges ranges;
          ranges.confine(map.target.at, wanted_of(map.target.value));
          restrict_loops(command, map.target, ranges);
        },
        [&](Reduce& reduce) {
          Box wanted = wanted_of(reduce.target.value);
          if (reduce.winner != kNoValue) wanted = hull(wanted, wanted_of(reduce.winner));
          LoopRanges ranges;
          ranges.confine(reduce.target.at, wanted);
          if (reduce.combine == Combine::Sum) ranges.adopt(where_not_zero(reduce.factors), reduce.over);
          restrict_loops(command, reduce.target, ranges);
        },
        [](Host&) {}, [](Scan&) {});
  }

  void restrict_loops(Command& command, Access& target, const LoopRanges& ranges) {
    if (!is_worth_narrowing(ranges)) return;
    const Box part = ranges.image(target.at);
    for_each_index(command, [&](Index& index) { index = ranges.restricted(index); });
    if (holds(part, whole(target.value))) return;
    shift(target, part);
    for (const ValueId written : writes_of(command)) parts_[written] = part;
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
