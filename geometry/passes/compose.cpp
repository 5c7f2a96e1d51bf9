#include <algorithm>
#include <map>

#include "geometry/passes/editing.hpp"
#include "geometry/passes/passes.hpp"

namespace regio {
namespace {

/// A loop that must become two, the inner one of this extent.
struct Split {
  Loop loop;
  int64_t inner = 0;
};

/// The first loop of `coordinate` that runs across two of the axis's digits, if one can be cut between them.
std::optional<Split> straddling_loop(const Index& coordinate, const Index& digits) {
  for (const Index::Term& digit : digits.terms()) {
    for (const auto& [loop, factor] : coordinate.terms()) {
      if (factor <= 0 || digit.factor <= factor || digit.factor % factor != 0) continue;
      const int64_t inner = digit.factor / factor;
      if (loop.extent > inner && loop.extent % inner == 0) return Split{loop, inner};
    }
  }
  return std::nullopt;
}

/// Solves `digits` = `coordinate` for the loops of `digits`. Fails where a digit could carry into the next.
bool solve_digits(const Index& digits, Index coordinate, std::map<Loop, Index>& solution) {
  const Loops loops = loops_of({digits});
  for (const Loop& digit : loops) {
    const int64_t unit = digits.factor_of(digit);
    Index value = coordinate.constant() / unit;
    for (const auto& [loop, factor] : coordinate.terms()) {
      if (factor % unit == 0) value = value + Index(loop) * (factor / unit);
    }
    // A lone digit may leave its range, where a guard of the reader keeps it from being used.
    if (loops.size() > 1 && (value.min() < 0 || value.max() >= digit.extent)) return false;
    coordinate = (coordinate - value * unit).simplified();
    solution[digit] = value;
  }
  return true;
}

/// Makes the access that `pick` selects in `reader` read the source of `view`.
template <class Reader, class Pick>
void read_through(const Copy& view, Reader& reader, const Pick& pick, bool may_split) {
  Reader trial = reader;
  Access& access = pick(trial);
  std::map<Loop, Index> solution;
  for (size_t axis = 0; axis < access.at.size(); ++axis) {
    while (const std::optional<Split> split = straddling_loop(access.at[axis], view.target.at[axis])) {
      if (!may_split) return;
      const Index both = merge({index(split->loop.extent / split->inner), index(split->inner)});
      for_each_index(trial, [&](Index& each) { each = each.substituted(split->loop, both); });
    }
  }
  for (size_t axis = 0; axis < access.at.size(); ++axis) {
    if (!solve_digits(view.target.at[axis], access.at[axis], solution)) return;
  }
  access = view.source;
  for (Index& coordinate : access.at) {
    coordinate = coordinate.mapped([&](const Loop& loop) { return solution.at(loop); }).simplified();
  }
  reader = std::move(trial);
}

}  // namespace

void read_factor_through(const Copy& view, Command& command, size_t factor) {
  read_through(
      view, command, [&](Command& each) -> Access& { return each.as<Reduce>()->factors[factor]; },
      !has_window(*command.as<Reduce>()));  // a window's kernels need its loops whole
}

void compose_views(Program& program) {
  std::vector<const Copy*> views(program.values.size());
  for (Command& command : program.commands) {
    if (auto* raster = command.as<Raster>()) {
      for (Copy& copy : raster->copies) {
        const Copy* view = views[copy.source.value];
        if (view == nullptr || !copy.source.lookups.empty()) continue;
        read_through(
            *view, copy, [](Copy& each) -> Access& { return each.source; }, true);
      }
      views[writes_of(command).front()] = view_of(command);
    } else if (command.as<Map>() != nullptr) {
      for (size_t i = 0; i < command.as<Map>()->operands.size(); ++i) {
        const Copy* view = views[command.as<Map>()->operands[i].value];
        if (view == nullptr) continue;
        read_through(
            *view, command, [&](Command& each) -> Access& { return each.as<Map>()->operands[i]; }, true);
      }
    } else if (command.as<Reduce>() != nullptr) {
      for (size_t i = 0; i < command.as<Reduce>()->factors.size(); ++i) {
        if (const Copy* view = views[command.as<Reduce>()->factors[i].value]) read_factor_through(*view, command, i);
      }
    }
  }
}

}  // namespace regio
