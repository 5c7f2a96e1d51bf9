#include "core/program.hpp"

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

}  // namespace

void for_each_read(Command& command, const std::function<void(ValueId&)>& visit) {
  if (auto* raster = command.as<Raster>()) {
    for (Copy& copy : raster->copies) {
      visit(copy.source.value);
      visit_tables(copy.source, visit);
      visit_tables(copy.target, visit);
      if (copy.condition) visit(copy.condition->operand.value);
    }
  } else if (auto* map = command.as<Map>()) {
    for (Access& operand : map->operands) visit(operand.value);
  } else if (auto* reduce = command.as<Reduce>()) {
    for (Access& factor : reduce->factors) visit(factor.value);
  } else {
    for (ValueId& input : command.as<Host>()->inputs) visit(input);
  }
}

void for_each_write(Command& command, const std::function<void(ValueId&)>& visit) {
  if (auto* raster = command.as<Raster>()) {
    ValueId target = raster->copies.front().target.value;
    visit(target);
    if (target == raster->copies.front().target.value) return;
    for (Copy& copy : raster->copies) copy.target.value = target;
  } else if (auto* map = command.as<Map>()) {
    visit(map->target.value);
  } else if (auto* reduce = command.as<Reduce>()) {
    visit(reduce->target.value);
    if (reduce->winner != kNoValue) visit(reduce->winner);
  } else {
    for (ValueId& output : command.as<Host>()->outputs) visit(output);
  }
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
  if (auto* raster = command.as<Raster>()) {
    for (Copy& copy : raster->copies) for_each_index(copy, visit);
  } else if (auto* map = command.as<Map>()) {
    visit_indices(map->target, visit);
    for (Access& operand : map->operands) visit_indices(operand, visit);
  } else if (auto* reduce = command.as<Reduce>()) {
    visit_indices(reduce->target, visit);
    Loops over;
    for (const Loop& loop : reduce->over) {
      Index replaced = loop;
      visit(replaced);
      collect_loops(replaced, over);
    }
    reduce->over = over;
    for (Access& factor : reduce->factors) visit_indices(factor, visit);
    for (Guard& guard : reduce->guards) visit(guard.index);
    visit(reduce->position);
  }
}

const Copy* view_of(const Command& command) {
  const auto* raster = command.as<Raster>();
  if (raster == nullptr || raster->copies.size() != 1 || raster->starts_at_zero || !raster->disjoint) return nullptr;
  const Copy& copy = raster->copies.front();
  const bool plain = copy.source.lookups.empty() && covers(copy.target.at, extents_of(copy.target.at));
  return plain ? &copy : nullptr;
}

}  // namespace regio
