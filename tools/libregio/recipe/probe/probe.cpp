#include "tools/libregio/recipe/probe/probe.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"

namespace regio {
namespace {

constexpr int64_t kProbeRows = 2;
/// Threads and bands share a batch out by examples.
constexpr int64_t kFewestEfficientRows = 4;
constexpr int64_t kFewestEfficientResults = 2 << 20;

/// Each micro-batch packs the weights and adds to their gradients' sums, which then live beside its activations. Both
/// pay once the layers' results are about as large as the weights.
int64_t efficient_rows_of(const Program& program) {
  const std::vector<bool> weights = weight_values(program);
  std::vector<bool> has_gradient(program.values.size());
  int64_t weight_size = 0;
  for (size_t id = 0; id < program.values.size(); ++id) {
    const ValueInfo& value = program.values[id];
    has_gradient[id] = value.role == Role::Variable;
    if (weights[id] && value.role != Role::Computed) weight_size += element_count(value.shape);
  }
  int64_t result_size = 0;
  for (const Command& command : program.commands) {
    if (command.as<Scan>() != nullptr) return 0;  // each turn's products have only the batch for their rows
    if (std::ranges::none_of(reads_of(command), [&](ValueId read) -> bool { return has_gradient[read]; })) continue;
    for (const ValueId written : writes_of(command)) {
      has_gradient[written] = true;
      if (multiplies_by_weight(command, weights)) result_size += element_count(program.values[written].shape);
    }
  }
  const int64_t enough = std::max(weight_size / 4 * 3, kFewestEfficientResults);
  return result_size == 0 ? 0 : std::max(ceil_div(enough * kProbeRows, result_size), kFewestEfficientRows);
}

}  // namespace

ExampleFlow example_flow(const Session& session, const Tensors& inputs, const std::vector<std::string>& values) {
  const BatchLayout& layout = session.batch_layout();
  ExampleFlow flow{Mixing{Mixing::Possible}};
  if (layout.fixed_size > 0) return flow;
  try {
    session.trace(MicroBatch{0, 1, kProbeRows}.of_inputs(layout, inputs), [&](Trace& trace) {
      std::vector<ValueId> results;
      for (const Value& value : trace.lower(values)) results.push_back(value.id());
      std::map<ValueId, int64_t> batch_axes;
      for (const auto& [name, input] : inputs) {
        if (const auto axis = layout.axis_of(name, input.rank())) batch_axes[trace.bindings.at(name).id()] = *axis;
      }
      flow.mixing = find_mixing(trace.builder.program(), batch_axes, results);
      const bool is_separate = flow.mixing.kind == Mixing::None && trace.builder.assumed_inputs().empty();
      if (is_separate) flow.efficient_rows = efficient_rows_of(trace.builder.program());
    });
  } catch (const Error& error) {  // a batch size may be baked into a shape
    if (error.kind() == ErrorKind::Cancelled || error.kind() == ErrorKind::Internal) throw;
  }
  return flow;
}

}  // namespace regio
