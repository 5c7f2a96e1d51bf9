// Programs as text, for `inspect --lowered` and for finding equal commands.
#include "core/program.hpp"
#include "core/text.hpp"

namespace regio {
namespace {

std::string element_text(ValueId value, const Indices& at, const std::vector<Lookup>& lookups = {}) {
  std::string result = "%" + std::to_string(value) + "[";
  for (size_t axis = 0; axis < at.size(); ++axis) {
    if (axis > 0) result += ", ";
    result += to_string(at[axis]);
    for (const Lookup& lookup : lookups) {
      if (lookup.axis == static_cast<int64_t>(axis)) result += "+" + element_text(lookup.table, lookup.at);
    }
  }
  result += ']';
  return result;
}

std::string access_text(const Access& access) { return element_text(access.value, access.at, access.lookups); }

std::string accesses_text(const std::vector<Access>& list, const char* separator) {
  std::string result;
  for (const Access& access : list) result += (result.empty() ? "" : separator) + access_text(access);
  return result;
}

std::string loops_text(const char* word, const Loops& loops) {
  std::string result = loops.empty() ? "" : word;
  for (const Loop& loop : loops)
    result.append(" i").append(std::to_string(loop.id)).append(1, '<').append(std::to_string(loop.extent));
  return result;
}

std::string raster_text(const Raster& raster) {
  static constexpr const char* kSigns[] = {" = ", " += ", " *= ", " max= ", " min= "};
  std::string result = raster.starts_at_zero ? "raster from zeros" : "raster";
  for (const Copy& copy : raster.copies) {
    result += raster.copies.size() == 1 ? " " : "\n    region ";
    result += access_text(copy.target) + kSigns[static_cast<int>(copy.combine)] + access_text(copy.source);
    if (copy.condition) {
      result += " where " + access_text(copy.condition->operand) + " == " + to_string(copy.condition->equals);
    }
    result += loops_text(" for", loops_of(copy));
  }
  return result;
}

std::string reduce_text(const Reduce& reduce) {
  std::string result = text("reduce {} = {}({}){}{}", access_text(reduce.target), name_of(reduce.combine),
                            accesses_text(reduce.factors, " * "), loops_text(" for", loops_of(reduce.target.at)),
                            loops_text(" over", reduce.over));
  for (const Guard& guard : reduce.guards) {
    result += text(" if {}<={}<{}", guard.low, to_string(guard.index), guard.high);
  }
  if (reduce.winner != kNoValue) result += text(", winner %{} = {}", reduce.winner, to_string(reduce.position));
  return result;
}

}  // namespace

std::string describe(const Command& command) {
  if (const auto* raster = command.as<Raster>()) return raster_text(*raster);
  if (const auto* reduce = command.as<Reduce>()) return reduce_text(*reduce);
  if (const auto* map = command.as<Map>()) {
    return (arity(map->op) == 1 ? "unary " : "binary ") + access_text(map->target) + " = " + name_of(map->op) + "(" +
           accesses_text(map->operands, ", ") + ")" + loops_text(" for", loops_of(map->target.at));
  }
  std::string result = "host";
  for (const ValueId output : writes_of(command)) result += text(" %{}", output);
  result += " = " + command.as<Host>()->name;
  for (const ValueId input : reads_of(command)) result += text(" %{}", input);
  return result;
}

std::string to_string(const Program& program) {
  static constexpr const char* kRoles[] = {"", "input", "constant", "variable"};
  static constexpr const char* kPhases[] = {"forward", "backward", "update"};
  std::string result;
  for (size_t id = 0; id < program.values.size(); ++id) {
    const ValueInfo& value = program.values[id];
    if (value.role == Role::Computed) continue;
    result +=
        text("{} %{} {}{}", kRoles[static_cast<int>(value.role)], id, to_string(value.type), to_string(value.shape));
    if (value.role == Role::Constant && value.constant.size() == 1) {
      result += text(" = {}", value.constant.to_vector<double>().front());
    }
    result += value.name.empty() ? "\n" : " " + value.name + "\n";
  }
  const Command* previous = nullptr;
  for (const Command& command : program.commands) {
    if (previous == nullptr || previous->origin != command.origin || previous->phase != command.phase) {
      result += text("# {} {}\n", kPhases[static_cast<int>(command.phase)], program.origins[command.origin]);
    }
    result += describe(command) + "\n";
    previous = &command;
  }
  for (const ValueId output : program.outputs) result += text("output %{}\n", output);
  for (const Update& update : program.updates) result += text("update %{} = %{}\n", update.variable, update.value);
  return result;
}

}  // namespace regio
