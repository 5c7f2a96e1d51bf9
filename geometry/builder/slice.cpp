#include "geometry/builder/slice.hpp"

#include <map>
#include <set>

namespace regio {
namespace {

/// A gradient states a scan again, to stack what it needs of each turn. One run serves for both.
std::vector<Command> with_scans_joined(const Program& program, const std::set<int64_t>& numbers) {
  std::vector<Command> commands;
  commands.reserve(numbers.size());
  std::map<std::vector<ValueId>, size_t> scans;
  for (const int64_t number : numbers) {
    if (const auto* scan = program.commands[number].as<Scan>()) {
      const auto [first, is_new] = scans.emplace(parameters_of(*scan), commands.size());
      if (!is_new) {
        std::vector<Scan::Stack>& outputs = commands[first->second].as<Scan>()->outputs;
        outputs.insert(outputs.end(), scan->outputs.begin(), scan->outputs.end());
        continue;
      }
    }
    commands.push_back(program.commands[number]);
  }
  return commands;
}

}  // namespace

void set_origin(Command& command, size_t origin) {
  command.origin = static_cast<int32_t>(origin);
  if (Scan* scan = command.as<Scan>()) {
    for (Command& inner : scan->body) set_origin(inner, origin);
  }
}

ProgramSlice slice_of(const Builder& builder, const std::vector<ValueId>& roots,
                      const std::function<bool(ValueId)>& is_known) {
  const Program& whole = builder.program();
  ProgramSlice slice;
  std::unordered_map<ValueId, ValueId> renamed;
  const auto adopt = [&](ValueId id) {
    slice.program.values.push_back(whole.values[id]);
    return renamed[id] = static_cast<ValueId>(slice.program.values.size() - 1);
  };

  std::set<int64_t> needed;
  for (std::vector<ValueId> pending(roots.rbegin(), roots.rend()); !pending.empty();) {
    const ValueId id = pending.back();
    pending.pop_back();
    const int64_t producer = builder.producer(id);
    if (producer < 0 || is_known(id)) {
      if (!renamed.contains(id)) slice.leaves.emplace_back(id, adopt(id));
    } else if (needed.insert(producer).second) {
      for (const ValueId read : reads_of(whole.commands[producer])) pending.push_back(read);
    }
  }

  slice.program.commands = with_scans_joined(whole, needed);
  slice.program.values.reserve(slice.program.values.size() + needed.size());
  int32_t origin = 0;
  for (Command& command : slice.program.commands) {
    // In the builder, a scan and its gradient share names. Here each definition gets a new one.
    for_each_name(
        command, [&](ValueId& id) { id = renamed.at(id); }, [&](ValueId& id) { id = adopt(id); });
    if (command.origin != origin) slice.program.origins.push_back(whole.origins[command.origin]);
    origin = command.origin;
    set_origin(command, slice.program.origins.size() - 1);
  }
  for (ValueInfo& value : slice.program.values) {
    const auto model = renamed.find(value.layout_like);
    value.layout_like = model == renamed.end() ? kNoValue : model->second;
  }
  for (const ValueId root : roots) slice.roots.push_back(renamed.at(root));
  return slice;
}

}  // namespace regio
