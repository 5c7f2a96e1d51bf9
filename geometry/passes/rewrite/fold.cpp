// What depends on constants alone becomes a constant.
//
//     s = sqrt(variance); f = w / s; y = conv(x, f)    ->    y = conv(x, f), where f is a constant
//
// One that comes from the model's weights is only described here. The weight store makes it when a plan first needs
// it, for all plans. The others, such as masks and positions, are computed at once.
#include <algorithm>
#include <map>
#include <set>

#include "core/text.hpp"
#include "geometry/builder/slice.hpp"
#include "geometry/passes/passes.hpp"
#include "geometry/passes/rewrite/editing.hpp"

namespace regio {
namespace {

/// A constant of this many elements is always worth keeping.
constexpr int64_t kSmallConstant = WeightStore::kSmallCopyBytes / sizeof(float);
/// Later passes look at the contents of the smallest, and sharing them would save nothing.
constexpr int64_t kFewElements = 64;
/// Each shared constant is computed on its own, which would repeat the start of a long chain for each of its links.
constexpr int64_t kMostSharedCommands = 64;

/// How a value comes from constants.
struct Descent {
  int64_t stored = -1;   ///< The stored elements behind it; -1 if it is not folded.
  int64_t commands = 0;  ///< An upper bound on those that lead to it.
  bool from_weights = false;
};

/// Whether the command's text says all that it does.
bool is_primitive(const Command& command) {
  return command.as<Raster>() != nullptr || command.as<Map>() != nullptr || command.as<Reduce>() != nullptr;
}

Descent descent_of_reads(const Command& command, const std::vector<Descent>& descents) {
  Descent joined{0, is_primitive(command) ? 1 : kMostSharedCommands + 1};
  for (const ValueId value : reads_of(command)) {
    const Descent& read = descents[value];
    if (read.stored < 0) return {};
    joined.stored += read.stored;
    joined.commands = std::min(joined.commands + read.commands, kMostSharedCommands + 1);
    joined.from_weights |= read.from_weights;
  }
  return joined;
}

std::vector<Descent> descents_of(const Program& program, const WeightStore& weights) {
  std::vector<Descent> descents(program.values.size());
  for (size_t id = 0; id < descents.size(); ++id) {
    const ValueInfo& value = program.values[id];
    if (value.role != Role::Constant) continue;
    const int64_t size = element_count(value.shape);
    descents[id] = {size, 0, value.weight || !value.name.empty() || size > kSmallConstant};
  }
  for (const Command& command : program.commands) {
    Descent descent = descent_of_reads(command, descents);
    if (descent.stored < 0) continue;
    const int64_t size = element_count(program.values[writes_of(command).front()].shape);
    const bool is_view = view_of(command) != nullptr;
    const bool grows = size > kSmallConstant && size > 2 * descent.stored;
    if (!is_view && (grows || !weights.affords(size * int64_t{sizeof(float)}))) continue;
    descent.stored = is_view ? std::min(descent.stored, size) : size;
    for (const ValueId written : writes_of(command)) descents[written] = descent;
  }
  return descents;
}

/// The commands that lead to `results`, as a program of their own. Its values and loops are numbered in the order in
/// which they appear, so the same derivation reads the same in every plan.
Program derivation_of(const Program& program, const std::vector<int64_t>& producers,
                      const std::vector<ValueId>& results) {
  std::set<int64_t> needed;
  for (std::vector<ValueId> pending = results; !pending.empty();) {
    const int64_t producer = producers[pending.back()];
    pending.pop_back();
    if (producer < 0 || !needed.insert(producer).second) continue;
    for (const ValueId read : reads_of(program.commands[producer])) pending.push_back(read);
  }
  Program part{.origins = {}};
  std::map<ValueId, ValueId> renamed;
  const auto rename = [&](ValueId& id) {
    const auto [entry, is_new] = renamed.emplace(id, static_cast<ValueId>(part.values.size()));
    if (is_new) part.values.emplace_back(program.values[id]).layout_like = kNoValue;
    id = entry->second;
  };
  for (const int64_t number : needed) {
    Command& command = part.commands.emplace_back(program.commands[number]);
    for_each_name(command, rename, rename);
    number_loops(command);
    part.origins.push_back(program.origins[command.origin]);
    set_origin(command, part.origins.size() - 1);
  }
  for (const ValueId result : results) part.outputs.push_back(renamed.at(result));
  return part;
}

/// The one output of a program without inputs, to be computed by `backend` when it is borrowed.
SharedWeight deferred(Program derivation, Backend& backend, bool choose_layouts) {
  std::string description = text("folded %{}", derivation.outputs.front());
  for (const Command& command : derivation.commands) description += "\n" + describe(command);
  std::vector<SharedWeight> operands;
  for (const ValueInfo& value : derivation.values) {
    description += text(" {}{}", to_string(value.type), to_string(value.shape));
    if (value.role == Role::Constant) operands.push_back(weight_of(value));
  }
  return derived_weight(operands, description,
                        [program = std::move(derivation), &backend, choose_layouts](const WeightStore& store) {
                          return run_once(program, backend, choose_layouts, store).front();
                        });
}

}  // namespace

void fold_constants(Program& program, Backend& backend, const CompileOptions& options) {
  if constexpr (kBuildsIntegerProducts) encode_constants(program);
  const std::vector<Descent> descents = descents_of(program, options.weights);
  // A view stays, since its readers will absorb it; what it shows is folded instead.
  std::vector<bool> read_at_run_time(program.values.size());
  for (const ValueId output : program.outputs) read_at_run_time[output] = true;
  for (const Update& update : program.updates) read_at_run_time[update.value] = true;
  std::vector<ValueId> folded;
  std::vector<bool> moved(program.commands.size());
  for (size_t number = program.commands.size(); number-- > 0;) {
    const Command& command = program.commands[number];
    const std::vector<ValueId> writes = writes_of(command);
    const bool stays =
        descents[writes.front()].stored < 0 || (view_of(command) != nullptr && read_at_run_time[writes.front()]);
    moved[number] = !stays;
    for (const ValueId value : stays ? reads_of(command) : writes) {
      if (stays) read_at_run_time[value] = true;
      if (!stays && read_at_run_time[value]) folded.push_back(value);
    }
  }
  if (folded.empty()) return;

  const std::vector<int64_t> producers = producers_of(program);
  std::vector<std::pair<ValueId, SharedWeight>> shared;
  std::vector<ValueId> own;
  for (const ValueId value : folded) {
    const Descent& descent = descents[value];
    const bool is_large = element_count(program.values[value].shape) > kFewElements;
    if (descent.from_weights && is_large && descent.commands <= kMostSharedCommands) {
      shared.emplace_back(value, deferred(derivation_of(program, producers, {value}), backend, options.choose_layouts));
    } else {
      own.push_back(value);
    }
  }
  if (!own.empty()) {
    const std::vector<Tensor> results =
        run_once(derivation_of(program, producers, own), backend, options.choose_layouts, options.weights);
    for (size_t i = 0; i < own.size(); ++i) program.values[own[i]].constant = results[i];
  }
  for (auto& [value, weight] : shared) program.values[value].weight = std::move(weight);
  for (const ValueId value : folded) program.values[value].role = Role::Constant;

  std::vector<Command> rest;
  rest.reserve(program.commands.size());
  for (size_t number = 0; number < program.commands.size(); ++number) {
    if (!moved[number]) rest.push_back(std::move(program.commands[number]));
  }
  program.commands = std::move(rest);
}

}  // namespace regio
