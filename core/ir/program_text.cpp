// Programs as text, for `inspect --lowered` and for finding equal commands.
#include "core/ir/program.hpp"
#include "core/one_line.hpp"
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

std::string body_text(const Raster& raster) {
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

std::string body_text(const Reduce& reduce) {
  std::string result = text("reduce {} = {}({}){}{}", access_text(reduce.target), name_of(reduce.combine),
                            accesses_text(reduce.factors, " * "), loops_text(" for", loops_of(reduce.target.at)),
                            loops_text(" over", reduce.over));
  if (!reduce.zero_points.empty()) result += " counting from " + accesses_text(reduce.zero_points, " and ");
  for (const Guard& guard : reduce.guards) {
    result += text(" if {}<={}<{}", guard.low, to_string(guard.index), guard.high);
  }
  if (reduce.live) result += text(" within %{}", reduce.live.bounds);
  if (reduce.winner != kNoValue) result += text(", winner %{} = {}", reduce.winner, to_string(reduce.position));
  return result;
}

std::string body_text(const Map& map) {
  return (arity(map.op) == 1 ? "unary " : "binary ") + access_text(map.target) + " = " + name_of(map.op) + "(" +
         accesses_text(map.operands, ", ") + ")" + loops_text(" for", loops_of(map.target.at));
}

std::string body_text(const Host& host) {
  std::string result = "host";
  for (const ValueId output : host.outputs) result += text(" %{}", output);
  result += " = " + host.name;
  for (const ValueId input : host.inputs) result += text(" %{}", input);
  return result;
}

std::string body_text(const Scan& scan) {
  std::string lines;
  for (const Scan::State& state : scan.states)
    lines += text("\nstate %{} = %{}, then %{}, at last %{}", state.current, state.initial, state.next, state.last);
  for (const Scan::Stack& input : scan.inputs) lines += text("\nentry %{} = %{}[t]", input.entry, input.whole);
  for (const Command& command : scan.body) lines += "\n" + describe(command);
  for (const Scan::Stack& output : scan.outputs) lines += text("\nstack %{}[t] = %{}", output.whole, output.entry);
  std::string result = text("scan {}for t<{}", scan.reversed ? "backwards " : "", scan.length);
  for (const char letter : lines) result += letter == '\n' ? "\n    " : std::string(1, letter);
  return result;
}

/// Nothing for a row-major value, or one that has no layout yet.
std::string layout_text(const ValueInfo& value) {
  return is_row_major(value.shape, value.layout) ? "" : " in order " + to_string(value.layout);
}

}  // namespace

std::string describe(const Command& command) {
  return std::visit([](const auto& body) { return body_text(body); }, command.body);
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
    result += layout_text(value) + (value.name.empty() ? "" : " ") + one_line(value.name) + "\n";
  }
  const Command* previous = nullptr;
  for (const Command& command : program.commands) {
    if (previous == nullptr || previous->origin != command.origin || previous->phase != command.phase) {
      result += text("# {} {}\n", kPhases[static_cast<int>(command.phase)], one_line(program.origins[command.origin]));
    }
    const std::vector<ValueId> writes = writes_of(command);
    result +=
        describe(command) + (command.as<Scan>() == nullptr ? layout_text(program.values[writes.front()]) : "") + "\n";
    previous = &command;
  }
  for (const ValueId output : program.outputs) result += text("output %{}\n", output);
  for (const Update& update : program.updates) result += text("update %{} = %{}\n", update.variable, update.value);
  return result;
}

}  // namespace regio
