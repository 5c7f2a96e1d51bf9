// The readers of a reshape, transpose, slice or broadcast read its source.
//
//   v[i, j] = x[j, i + 2]
//   y[i, j] = exp(v[i, j])      ->      y[i, j] = exp(x[j, i + 2])
#include <algorithm>
#include <map>

#include "geometry/passes/passes.hpp"
#include "geometry/passes/rewrite/editing.hpp"

namespace regio {
namespace {

/// A loop that must become two, the inner one of this extent.
struct LoopCut {
  Loop loop;
  int64_t inner = 0;
};

/// The first loop of `coordinate` that runs across two of the axis's digits, if one can be cut between them.
std::optional<LoopCut> straddling_loop(const Index& coordinate, const Index& digits) {
  for (const Index::Term& digit : digits.terms()) {
    for (const auto& [loop, factor] : coordinate.terms()) {
      if (factor <= 0 || digit.factor <= factor || digit.factor % factor != 0) continue;
      const int64_t inner = digit.factor / factor;
      if (loop.extent > inner && loop.extent % inner == 0) return LoopCut{loop, inner};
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
void read_through(const Copy& view, Reader& reader, const Pick& pick, bool may_cut) {
  Reader trial = reader;
  Access& access = pick(trial);
  std::map<Loop, Index> solution;
  for (size_t axis = 0; axis < access.at.size(); ++axis) {
    while (const std::optional<LoopCut> cut = straddling_loop(access.at[axis], view.target.at[axis])) {
      if (!may_cut) return;
      const Index both = merge({index(cut->loop.extent / cut->inner), index(cut->inner)});
      for_each_index(trial, [&](Index& each) { each = each.substituted(cut->loop, both); });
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

/// For each value, the copy that shows another under its coordinates, or null.
using Views = std::vector<const Copy*>;

void compose_raster(Raster& raster, const Views& views) {
  for (Copy& copy : raster.copies) {
    const Copy* view = views[copy.source.value];
    if (view == nullptr || !copy.source.lookups.empty()) continue;
    const auto source_of = [](Copy& each) -> Access& { return each.source; };
    read_through(*view, copy, source_of, true);
  }
}

// Reading through a view replaces the command's body, so these two take the command.

void compose_map(Command& command, const Views& views) {
  for (size_t i = 0; i < command.as<Map>()->operands.size(); ++i) {
    const auto operand_of = [&](Command& each) -> Access& { return each.as<Map>()->operands[i]; };
    if (const Copy* view = views[operand_of(command).value]) read_through(*view, command, operand_of, true);
  }
}

void compose_factor(const Copy& view, Command& command, size_t factor, bool may_cut) {
  read_through(
      view, command, [&](Command& each) -> Access& { return each.as<Reduce>()->factors[factor]; }, may_cut);
}

void compose_reduce(Command& command, const Views& views) {
  // A window's kernels need its loops whole. Heads and their features look like one once they share an axis.
  const bool may_cut = !has_window(*command.as<Reduce>());
  for (size_t i = 0; i < command.as<Reduce>()->factors.size(); ++i) {
    if (const Copy* view = views[command.as<Reduce>()->factors[i].value]) compose_factor(*view, command, i, may_cut);
  }
}

void compose_commands(std::vector<Command>& commands, Views& views) {
  for (Command& command : commands) {
    match(
        command.body,
        [&](Raster& raster) {
          compose_raster(raster, views);
          views[raster.copies.front().target.value] = view_of(command);
        },
        [&](Map&) { compose_map(command, views); }, [&](Reduce&) { compose_reduce(command, views); },
        [](Host&) {},  // it takes whole tensors
        [&](Scan& scan) { compose_commands(scan.body, views); });
  }
}

}  // namespace

void read_factor_through(const Copy& view, Command& command, size_t factor) {
  compose_factor(view, command, factor, !has_window(*command.as<Reduce>()));
}

void compose_views(Program& program) {
  Views views(program.values.size());
  compose_commands(program.commands, views);
}

}  // namespace regio
