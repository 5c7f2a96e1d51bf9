#include "tools/libregio/recipe/probe/probe.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"
#include "core/parts.hpp"
#include "tools/libregio/recipe/probe/weight_uses.hpp"
#include "tools/libregio/session/feeds.hpp"

namespace regio {
namespace {

/// Threads and bands share a batch out by examples.
constexpr int64_t kFewestEfficientRows = 4;
/// Micro-batches of so many cost one thread nothing, and two threads a tenth of a step of 5 ms (Zen 5).
constexpr int64_t kFewestEfficientResults = 1 << 19;

/// Each micro-batch packs the weights and adds to their gradients' sums, which then live beside its activations. Both
/// pay once the layers' results are about as large as the weights.
int64_t efficient_rows_of(const Program& program, int64_t rows) {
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
  const int64_t enough = std::max(weight_size, kFewestEfficientResults);
  return result_size == 0 ? 0 : std::max(ceil_div(enough * rows, result_size), kFewestEfficientRows);
}

int64_t sum_flops(const Program& program, const std::vector<Command>& commands) {
  int64_t flops = 0;
  for (const Command& command : commands) {
    if (const Scan* scan = command.as<Scan>()) flops += scan->length * sum_flops(program, scan->body);
    if (const Reduce* reduce = command.as<Reduce>()) {
      flops += std::ssize(reduce->factors) * element_count(program.values[reduce->target.value].shape) *
               element_count(extents_of(reduce->over));
    }
  }
  return flops;
}

/// The name before a last quantisation and its undoing.
std::string before_rounding(const GraphIndex& index, std::string name) {
  for (const Node* node = index.producer(name); first_role_is(node, {OperandRole::Rounded});) {
    const Node* quantising = index.producer(input_of(*node, 0));
    if (!first_role_is(quantising, {OperandRole::Rounded})) break;
    name = input_of(*quantising, 0);
    node = index.producer(name);
  }
  return name;
}

ModelFacts facts_of(Trace& trace, const ProbeRequest& request, int64_t rows) {
  const Graph& graph = trace.shared.graph();
  const BatchLayout& layout = trace.shared.batch_layout();
  const GraphIndex index(graph);
  std::vector<std::string> names = request.values;
  std::map<std::string, size_t> unrounded;  // for each output, its place among the names
  for (const std::string& name : request.values) {
    if (!request.reads_outputs || !index.is_output(name)) continue;
    unrounded[name] = names.size();
    names.push_back(before_rounding(index, name));
  }
  trace.context.mode = request.mode;
  trace.context.skips_hidden_keys = false;  // which would look like examples that mix, and shapes that follow the data
  const Values values = trace.lower(names);
  const Program& program = trace.builder.program();

  ModelFacts facts{rows};
  std::vector<ValueId> results;
  for (size_t k = 0; k < names.size(); ++k) {
    facts.values[names[k]] = {values[k].dtype(), values[k].shape()};
    results.push_back(values[k].id());
  }
  for (const auto& [name, count] : trace.context.draws) facts.drawn.insert(name);
  if (kSolvingPart.is_built) facts.example_flops = sum_flops(program, program.commands) / rows;
  facts.has_data_dependent_shapes = !trace.builder.assumed_inputs().empty();
  if (kCustomPart.is_built && !trace.shared.custom_rules().empty()) facts.roles = roles_in_program(program);

  std::map<ValueId, int64_t> batch_axes;
  for (const auto& [name, axis] : layout.input_axes) {
    const auto input = trace.bindings.find(name);
    if (input == trace.bindings.end() || program.values[input->second.id()].role != Role::Input) continue;
    if (layout.axis_of(name, input->second.rank())) batch_axes[input->second.id()] = axis.value_or(0);
  }
  if (rows > 1) {
    const Mixing found = find_mixing(program, batch_axes, results);
    const bool takes_any = layout.fixed_size == 0 && rows == request.rows;
    if (takes_any || found.kind == Mixing::Range) facts.mixing = found;
    const bool is_separate = facts.mixing.kind == Mixing::None && !facts.has_data_dependent_shapes;
    if (is_separate) facts.efficient_rows = efficient_rows_of(program, rows);
  }
  for (const auto& [name, place] : unrounded) {
    OutputMeaning& meaning = facts.outputs[name] = meaning_of(values[place], trace);
    meaning.value = meaning.kind == OutputMeaning::Kind::Scores ? name : names[place];
  }
  return facts;
}

}  // namespace

ModelFacts probe(const Session& session, const Tensors& inputs, const ProbeRequest& request) {
  const BatchLayout& layout = session.batch_layout();
  const int64_t given = layout.rows_of(inputs);
  std::vector<int64_t> sizes{request.rows, given, 1};
  if (layout.fixed_size > 0) sizes = {layout.fixed_size};
  sizes.erase(std::unique(sizes.begin(), sizes.end()), sizes.end());
  std::exception_ptr refusal;  // of the caller's own batch, which is the one to report
  for (const int64_t rows : sizes) {
    try {
      ModelFacts facts;
      session.trace(MicroBatch{0, std::min(given, rows), rows}.of_inputs(layout, inputs),
                    [&](Trace& trace) { facts = facts_of(trace, request, rows); });
      return facts;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Invalid) throw;
      if (!refusal || rows == given) refusal = std::current_exception();
    }
  }
  std::rethrow_exception(refusal);
}

const ModelFacts& Probe::facts(const Tensors& inputs, const std::vector<std::string>& values) {
  const int64_t rows = std::min<int64_t>(session_.batch_layout().rows_of(inputs), 2);
  const auto is_known = [&](const std::string& name) {
    return facts_.values.contains(name) || name.starts_with(kArrayPrefix);
  };
  if (rows > rows_ || !std::ranges::all_of(values, is_known)) {
    facts_ = probe(session_, inputs, {values, rows});
    rows_ = rows;
  }
  return facts_;
}

}  // namespace regio
