#include "core/ir/program.hpp"

#include <unordered_set>

namespace regio {
namespace {

void visit_tables(Access& access, const std::function<void(ValueId&)>& visit) {
  for (Lookup& lookup : access.lookups) visit(lookup.table);
}

void visit_indices(Access& access, const std::function<void(Index&)>& visit) {
  for (Index& coordinate : access.at) visit(coordinate);
  for (Lookup& lookup : access.lookups) {
    for (Index& coordinate : lookup.at) visit(coordinate);
  }
}

void visit_indices(Reduce& reduce, const std::function<void(Index&)>& visit) {
  visit_indices(reduce.target, visit);
  Loops over;
  for (const Loop& loop : reduce.over) {
    Index replaced = loop;
    visit(replaced);
    collect_loops(replaced, over);
  }
  reduce.over = over;
  for (Access& factor : reduce.factors) visit_indices(factor, visit);
  for (Access& zero_point : reduce.zero_points) visit_indices(zero_point, visit);
  for (Guard& guard : reduce.guards) visit(guard.index);
  visit(reduce.position);
}

/// All names of a scan but those that it writes.
void visit_turn(Scan& scan, const std::function<void(ValueId&)>& use, const std::function<void(ValueId&)>& define) {
  for (Scan::State& state : scan.states) use(state.initial);
  for (Scan::Stack& input : scan.inputs) use(input.whole);
  for (Scan::State& state : scan.states) define(state.current);
  for (Scan::Stack& input : scan.inputs) define(input.entry);
  for (Command& command : scan.body) for_each_name(command, use, define);
  for (Scan::State& state : scan.states) use(state.next);
  for (Scan::Stack& output : scan.outputs) use(output.entry);
}

void visit_outer_reads(Scan& scan, const std::function<void(ValueId&)>& visit) {
  std::unordered_set<ValueId> own;
  const auto use = [&](ValueId& value) {
    if (!own.contains(value)) visit(value);
  };
  visit_turn(scan, use, [&](ValueId value) { own.insert(value); });
}

}  // namespace

void for_each_read(Command& command, const std::function<void(ValueId&)>& visit) {
  match(
      command.body,
      [&](Raster& raster) {
        for (Copy& copy : raster.copies) {
          visit(copy.source.value);
          visit_tables(copy.source, visit);
          visit_tables(copy.target, visit);
          if (copy.condition) visit(copy.condition->operand.value);
        }
      },
      [&](Map& map) {
        for (Access& operand : map.operands) visit(operand.value);
      },
      [&](Reduce& reduce) {
        for (Access& factor : reduce.factors) visit(factor.value);
        for (Access& zero_point : reduce.zero_points) visit(zero_point.value);
        if (reduce.live) visit(reduce.live.bounds);
      },
      [&](Host& host) {
        for (ValueId& input : host.inputs) visit(input);
      },
      [&](Scan& scan) { visit_outer_reads(scan, visit); });
}

void for_each_write(Command& command, const std::function<void(ValueId&)>& visit) {
  match(
      command.body,
      [&](Raster& raster) {
        ValueId target = raster.copies.front().target.value;
        visit(target);
        if (target == raster.copies.front().target.value) return;
        for (Copy& copy : raster.copies) copy.target.value = target;
      },
      [&](Map& map) { visit(map.target.value); },
      [&](Reduce& reduce) {
        visit(reduce.target.value);
        if (reduce.winner != kNoValue) visit(reduce.winner);
      },
      [&](Host& host) {
        for (ValueId& output : host.outputs) visit(output);
      },
      [&](Scan& scan) {
        for (Scan::State& state : scan.states) visit(state.last);
        for (Scan::Stack& output : scan.outputs) visit(output.whole);
      });
}

void for_each_name(Command& command, const std::function<void(ValueId&)>& use,
                   const std::function<void(ValueId&)>& define) {
  if (auto* scan = command.as<Scan>()) {
    visit_turn(*scan, use, define);
  } else {
    for_each_read(command, use);
  }
  for_each_write(command, define);
}

std::vector<ValueId> parameters_of(const Scan& scan) {
  std::vector<ValueId> parameters;
  parameters.reserve(scan.states.size() + scan.inputs.size());
  for (const Scan::State& state : scan.states) parameters.push_back(state.current);
  for (const Scan::Stack& input : scan.inputs) parameters.push_back(input.entry);
  return parameters;
}

std::vector<ValueId> results_of(const Scan& scan) {
  std::vector<ValueId> results;
  results.reserve(scan.states.size() + scan.outputs.size());
  for (const Scan::State& state : scan.states) results.push_back(state.next);
  for (const Scan::Stack& output : scan.outputs) results.push_back(output.entry);
  return results;
}

// The visitors below only read, which makes the casts safe.

std::vector<ValueId> reads_of(const Command& command) {
  std::vector<ValueId> reads;
  reads.reserve(3);
  for_each_read(const_cast<Command&>(command), [&](ValueId value) { reads.push_back(value); });
  return reads;
}

std::vector<ValueId> writes_of(const Command& command) {
  std::vector<ValueId> writes;
  for_each_write(const_cast<Command&>(command), [&](ValueId value) { writes.push_back(value); });
  return writes;
}

Loops loops_of(const Copy& copy) {
  Loops loops;
  for_each_index(const_cast<Copy&>(copy), [&](const Index& index) { collect_loops(index, loops); });
  return loops;
}

void for_each_index(Copy& copy, const std::function<void(Index&)>& visit) {
  visit_indices(copy.target, visit);
  visit_indices(copy.source, visit);
  if (!copy.condition) return;
  visit_indices(copy.condition->operand, visit);
  visit(copy.condition->equals);
}

void for_each_index(Command& command, const std::function<void(Index&)>& visit) {
  match(
      command.body,
      [&](Raster& raster) {
        for (Copy& copy : raster.copies) for_each_index(copy, visit);
      },
      [&](Map& map) {
        visit_indices(map.target, visit);
        for (Access& operand : map.operands) visit_indices(operand, visit);
      },
      [&](Reduce& reduce) { visit_indices(reduce, visit); }, [](Host&) {}, [](Scan&) {});
}

const Copy* view_of(const Command& command) {
  const auto* raster = command.as<Raster>();
  if (raster == nullptr || raster->copies.size() != 1 || raster->starts_at_zero || !raster->disjoint) return nullptr;
  const Copy& copy = raster->copies.front();
  const bool plain = copy.source.lookups.empty() && covers(copy.target.at, extents_of(copy.target.at));
  return plain ? &copy : nullptr;
}

}  // namespace regio
