#include "geometry/builder/slice.hpp"

#include <set>

namespace regio {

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

  slice.program.commands.reserve(needed.size());
  slice.program.values.reserve(slice.program.values.size() + needed.size());
  int32_t origin = 0;
  for (const int64_t number : needed) {
    Command command = whole.commands[number];
    for_each_read(command, [&](ValueId& id) { id = renamed.at(id); });
    for_each_write(command, [&](ValueId& id) { id = adopt(id); });
    if (command.origin != origin) slice.program.origins.push_back(whole.origins[command.origin]);
    origin = command.origin;
    command.origin = static_cast<int32_t>(slice.program.origins.size() - 1);
    slice.program.commands.push_back(std::move(command));
  }
  for (ValueInfo& value : slice.program.values) {
    const auto model = renamed.find(value.layout_like);
    value.layout_like = model == renamed.end() ? kNoValue : model->second;
  }
  for (const ValueId root : roots) slice.roots.push_back(renamed.at(root));
  return slice;
}

}  // namespace regio
