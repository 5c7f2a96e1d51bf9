#include <algorithm>

#include "geometry/passes/editing.hpp"
#include "geometry/passes/passes.hpp"

namespace regio {
namespace {

/// A constant of this many elements is always worth keeping.
constexpr int64_t kSmallConstant = 16384;

/// For each value, how many stored elements stand behind it if it can be folded, or else -1.
std::vector<int64_t> foldable_sizes(const Program& program, bool may_grow) {
  std::vector<int64_t> stored;
  for (const ValueInfo& value : program.values)
    stored.push_back(value.role == Role::Constant ? value.constant.size() : -1);
  for (const Command& command : program.commands) {
    int64_t read = 0;
    for (const ValueId value : reads_of(command)) read = read < 0 || stored[value] < 0 ? -1 : read + stored[value];
    if (read < 0) continue;
    const int64_t size = element_count(program.values[writes_of(command).front()].shape);
    const bool is_view = view_of(command) != nullptr;
    if (!is_view && size > kSmallConstant && (!may_grow || size > 2 * read)) continue;
    for (const ValueId written : writes_of(command)) stored[written] = is_view ? std::min(read, size) : size;
  }
  return stored;
}

}  // namespace

void fold_constants(Program& program, Backend& backend, const CompileOptions& options) {
  const std::vector<int64_t> stored = foldable_sizes(program, options.expand_constants);
  // A view stays, since its readers will absorb it; what it shows is folded instead.
  std::vector<bool> read_at_run_time(program.values.size());
  for (const ValueId output : program.outputs) read_at_run_time[output] = true;
  for (const Update& update : program.updates) read_at_run_time[update.value] = true;
  std::vector<ValueId> folded;
  std::vector<bool> moved(program.commands.size());
  for (size_t number = program.commands.size(); number-- > 0;) {
    const Command& command = program.commands[number];
    const std::vector<ValueId> writes = writes_of(command);
    const bool stays = stored[writes.front()] < 0 || (view_of(command) != nullptr && read_at_run_time[writes.front()]);
    moved[number] = !stays;
    for (const ValueId value : stays ? reads_of(command) : writes) {
      if (stays) read_at_run_time[value] = true;
      if (!stays && read_at_run_time[value]) folded.push_back(value);
    }
  }
  if (folded.empty()) return;

  Program constant_part{.values = program.values, .origins = program.origins, .outputs = folded};
  for (ValueInfo& value : constant_part.values) value.variable = nullptr;
  std::vector<Command> rest;
  rest.reserve(program.commands.size());
  for (size_t number = 0; number < program.commands.size(); ++number) {
    Command& command = program.commands[number];
    if (stored[writes_of(command).front()] >= 0) constant_part.commands.push_back(command);
    if (!moved[number]) rest.push_back(std::move(command));
  }
  program.commands = std::move(rest);
  const std::vector<Tensor> results = run_once(std::move(constant_part), backend, options.choose_layouts);
  for (size_t i = 0; i < folded.size(); ++i) {
    program.values[folded[i]].role = Role::Constant;
    program.values[folded[i]].constant = results[i];
  }
  for (size_t id = 0; id < program.values.size() && options.release_pages; ++id) {
    const ValueInfo& value = program.values[id];
    if (value.role == Role::Constant && !value.name.empty() && !read_at_run_time[id])
      options.release_pages(value.constant);
  }
}

}  // namespace regio
